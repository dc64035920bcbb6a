"""Formats a file in the one style. Strings and comments are copied as they are.

The syntax tree has no comments, parentheses or spellings, so the formatter works on the tokens:
words with their comments, nested by brackets. The tree only says which words are names, since any
keyword can be one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from lark import Token

from swarmlang.diagnostics import SpecError, SwarmError
from swarmlang.syntax import layout, tree
from swarmlang.syntax.parser import parse, tokenize
from swarmlang.syntax.tree import meaning, walk

_VALUES = ("NUMBER", "STRING", "LONG_STRING", "CODE", "QMARK", "RPAR", "RSQB", "RBRACE")
_ARROWS = ("->", "~>")  # the tree holds them as names

WIDTH = 100
INDENT = "  "


class Comment(NamedTuple):
    text: str
    trails: bool
    """Whether code stands before it on its line."""
    after_blank: bool


@dataclass
class Word:
    text: str
    spaced: bool = False
    """Whether a space goes before it."""
    comments: list[Comment] = field(default_factory=list)
    """Those between the word before and this one."""
    after_blank: bool = False
    starts_line: bool = False
    is_name: bool = False
    after_value: bool = False
    """Tells `a - b` from `-b`, and `xs[0]` from `[0]`."""
    opens_block: bool = False

    def set_apart(self) -> None:
        """Puts a blank line before this word and the comments above it."""
        for position, comment in enumerate(self.comments):
            if not comment.trails:
                self.comments[position] = comment._replace(after_blank=True)
                return
        self.after_blank = True


@dataclass
class Group:
    """Parts that go on one line, or else on a line each."""

    kind: Literal["block", "items", "parameters", "clauses"]
    opener: Word
    parts: list[list[Piece]]
    closer: Word
    broken: bool
    """Whether it takes several lines, however short it is."""

    @property
    def has_commas(self) -> bool:
        return self.kind in ("items", "parameters")


@dataclass
class MultilineEnum:
    """An enum that was written on several lines."""

    options: list[list[Word]]
    """Each is a string, perhaps with `about` and another."""


Piece = Word | Group | MultilineEnum
_COMMA = Word(",")


def format_source(text: str, file: str) -> str:
    """Formats `text`, whose line ends are `\\n`. Raises `SpecError` if it does not parse."""
    declarations, errors = parse(text, file)
    if errors:
        raise SpecError(errors, {file: text})
    formatted = _Printer().file(*_statements(text, declarations))
    if formatted != text:
        again, errors = parse(formatted, file)
        kept = meaning(again) == meaning(declarations) and comments_of(formatted) == comments_of(
            text
        )
        if errors or not kept:
            message = f"formatting {file} would change what it says, so it is left as it is"
            raise SwarmError(message, "this is a bug in swarmlang")
    return formatted


def _statements(text: str, declarations: list[tree.Declaration]) -> tuple[list[list[Piece]], Word]:
    """Splits a valid file into statements, and returns them with a word for its last comments."""
    names = {node.span[1:3] for node in walk(declarations) if isinstance(node, tree.Name)}
    statements, end, _ = _Nesting(_words(text, names)).parts("\n", "")
    return statements, end


def comments_of(text: str) -> list[str]:
    return [comment.text for word in _words(text, set()) for comment in word.comments]


def _words(text: str, names: set[tuple[int, int]]) -> list[Word]:
    words: list[Word] = []
    end = 0
    for chunk in layout.split(tokenize(text)):
        before: Word | None = None
        after_value = False
        for token in chunk.tokens:
            if token.type == "_NL":
                words.append(Word("\n"))
                before, after_value = None, False
                continue
            word = _after_gap(_spelling(token), text[end : token.start_pos], first=not end)
            word.is_name = (token.line, token.column) in names and token not in _ARROWS
            word.after_value, word.opens_block = after_value, token.start_pos in chunk.blocks
            word.spaced = before is not None and _needs_space(before, word)
            words.append(before := word)
            after_value, end = word.is_name or token.type in _VALUES, token.end_pos or 0
        words.append(Word("\n"))
    return [*words, _after_gap("", text[end:], first=not end)]


def _spelling(token: Token) -> str:
    if token.type == "CODE" and "\n" not in token and (code := token[2:-2].strip(" \t")):
        return f"{{{{ {code} }}}}"
    return str(token)


def _after_gap(text: str, gap: str, first: bool) -> Word:
    """Makes a word, with the comments and blank lines from the gap before its token."""
    word, lines = Word(text, starts_line="\n" in gap), gap.split("\n")
    for number, line in enumerate(lines):
        if comment := line.strip():
            word.comments.append(Comment(comment, not (number or first), word.after_blank))
            word.after_blank = False
        elif 0 < number < len(lines) - 1:
            word.after_blank = True
    return word


def _needs_space(before: Word, word: Word) -> bool:
    if before.text in ("(", "[", ".") or word.text in (")", "]", ",", ":", ".", "?"):
        return False
    if before.text == "-" and not before.after_value:
        return False
    if word.text in ("(", "["):
        return not word.after_value
    return (before.text, word.text) != ("{", "}")


def _words_in(pieces: list[Piece]) -> Iterator[Word]:
    for piece in pieces:
        if isinstance(piece, Group):
            yield piece.opener
            for part in piece.parts:
                yield from _words_in(part)
            yield piece.closer
        else:
            yield from chain(*piece.options) if isinstance(piece, MultilineEnum) else [piece]


def _is_broken(pieces: list[Piece]) -> bool:
    return any(
        (piece.broken or piece.opener.comments)
        if isinstance(piece, Group)
        else (isinstance(piece, MultilineEnum) or piece.comments)
        for piece in pieces
    )


class _Nesting:
    def __init__(self, words: list[Word]) -> None:
        self.pending = words[::-1]

    def drop(self) -> None:
        """Leaves out a separator, which the printer writes anew, and keeps its comments."""
        dropped, following = self.pending.pop(), self.pending[-1]
        if dropped.after_blank:
            following.set_apart()
        if dropped.comments:
            kept = [comment._replace(trails=False) for comment in following.comments]
            following.comments = dropped.comments + kept

    def parts(self, separator: str, end: str) -> tuple[list[list[Piece]], Word, bool]:
        """Reads the parts up to `end`. Also returns that word, and if a separator came last."""
        parts: list[list[Piece]] = [[]]
        while (text := self.pending[-1].text) != end:
            if text == separator:
                self.drop()
                parts.append([])
            else:
                parts[-1] += self.pieces(parts[-1])
        ends_open = len(parts) > 1 and not parts[-1]
        return [part for part in parts if part], self.pending.pop(), ends_open

    def pieces(self, before: list[Piece]) -> list[Piece]:
        text = self.pending[-1].text
        if text == "|" or (text.startswith('"') and self.pending[-2].text in ("|", "about")):
            return self.options()
        opener = self.pending.pop()
        if text not in layout.CLOSER:
            return [opener]
        parts, closer, ends_open = self.parts(
            "\n" if opener.opens_block else ",", layout.CLOSER[text]
        )
        if text == "[" and opener.after_value:  # an index or a type argument is never split
            inside = [piece for part in parts for piece in (Word(","), *part)]
            return [opener, *inside[1:], closer]
        broken = bool(closer.comments) or any(map(_is_broken, parts))
        if opener.opens_block:
            return [Group("block", opener, parts, closer, broken or bool(parts))]
        if text == "(" and not opener.after_value:
            return [Group("clauses", opener, _clauses(parts[0], ("+", "-")), closer, broken)]
        if len(parts) == 1 and len(clauses := _clauses(parts[0], ("for",))) > 1:
            return [Group("clauses", opener, clauses, closer, broken)]
        first = before[0] if before else None
        declares = isinstance(first, Word) and first.text in ("op", "agent") and not first.is_name
        kind: Literal["items", "parameters"] = "parameters" if declares and text == "(" else "items"
        return [Group(kind, opener, parts, closer, broken or ends_open)]

    def options(self) -> list[Piece]:
        first = self.pending[-1]
        options = [] if first.text == "|" else [self.option()]
        broken = False
        while self.pending[-1].text == "|":
            broken |= self.pending[-1].starts_line or self.pending[-2].starts_line
            self.drop()
            options.append(self.option())
        if broken:
            return [MultilineEnum(options)]
        options[0][0].spaced = first.spaced
        joined: list[Piece] = [w for words in options for w in (Word("|", spaced=True), *words)]
        return joined[1:]

    def option(self) -> list[Word]:
        return [self.pending.pop() for _ in range(3 if self.pending[-2].text == "about" else 1)]


def _clauses(pieces: list[Piece], starts: tuple[str, ...]) -> list[list[Piece]]:
    """Cuts before each of the operators or keywords `starts`."""
    clauses: list[list[Piece]] = [[]]
    for piece in pieces:
        if isinstance(piece, Word) and piece.text in starts and piece.after_value:
            clauses.append([])
        clauses[-1].append(piece)
    return clauses


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0
        self.fresh = True
        """Whether the next word starts a line. That waits, since a comment may end this one."""
        self.at_top = True
        """Whether nothing has followed the opening bracket, so that no blank line may."""

    def file(self, statements: list[list[Piece]], end: Word) -> str:
        firsts = [next(_words_in(statement)) for statement in statements] + [end]
        for statement, (first, following) in zip(statements, pairwise(firsts), strict=True):
            if isinstance(last := statement[-1], Group) and last.kind == "block":
                first.set_apart()
                following.set_apart()
        for statement in statements:
            self.line(statement)
        self.comments(end)
        return "".join(f"{line}\n" for line in self.lines)

    def start_line(self, text: str, after_blank: bool) -> None:
        if after_blank and not self.at_top:
            self.lines.append("")
        self.lines.append(INDENT * self.depth + text)
        self.fresh = self.at_top = False

    def comments(self, word: Word) -> None:
        for comment in word.comments:
            if comment.trails:
                self.lines[-1] += f"  {comment.text}"
            else:
                self.start_line(comment.text, comment.after_blank)
            self.fresh = True

    def word(self, word: Word, prefix: str = "") -> None:
        self.comments(word)
        first, *rest = (prefix + word.text).split("\n")
        if self.fresh:
            self.start_line(first, word.after_blank)
        else:
            self.lines[-1] += " " * word.spaced + first
        self.lines += rest

    def line(self, pieces: list[Piece]) -> None:
        self.fresh = True
        for position, piece in enumerate(pieces):
            if isinstance(piece, Word):
                self.word(piece)
            elif isinstance(piece, MultilineEnum):
                self.options(piece)
            elif piece.broken or (piece.parts and not self.fits(piece, pieces[position + 1 :])):
                self.spread(piece)
            else:
                for word in _flat([piece]):
                    self.word(word)

    def options(self, enum: MultilineEnum) -> None:
        self.depth += 1
        self.at_top = True
        for name, *described in enum.options:
            self.fresh = True
            self.word(name, "| ")
            for word in described:
                self.word(word)
        self.depth -= 1

    def spread(self, group: Group) -> None:
        self.word(group.opener)
        self.depth += 1
        self.at_top = True
        for part in group.parts:
            self.line([*part, _COMMA] if group.has_commas else part)
        self.comments(group.closer)
        self.depth -= 1
        self.start_line(group.closer.text, after_blank=False)

    def fits(self, group: Group, rest: list[Piece]) -> bool:
        """Tells whether the group, and what must follow it on its line, end within the width."""
        fresh = self.fresh or bool(group.opener.comments)
        width = len(INDENT) * self.depth - group.opener.spaced if fresh else len(self.lines[-1])
        # A signature that is too long is split at its parameters, not inside its result.
        for word in _flat([group, *_same_line(rest, whole=group.kind == "parameters")]):
            if word.comments and word is not group.opener:
                break
            first, several, _ = word.text.partition("\n")
            width += word.spaced + len(first)
            if several or width > WIDTH:
                break
        return width <= WIDTH


def _same_line(pieces: list[Piece], whole: bool) -> Iterator[Piece]:
    """Yields the pieces up to where the line can first end or, with `whole`, where it must."""
    for piece in pieces:
        if isinstance(piece, MultilineEnum):
            return
        if isinstance(piece, Group) and (piece.broken or (piece.parts and not whole)):
            yield piece.opener
            return
        yield piece


def _flat(pieces: list[Piece]) -> Iterator[Word]:
    for piece in pieces:
        if isinstance(piece, Group):
            yield piece.opener
            for position, part in enumerate(piece.parts):
                if position and piece.has_commas:
                    yield _COMMA
                yield from _flat(part)
            yield piece.closer
        elif isinstance(piece, Word):
            yield piece
