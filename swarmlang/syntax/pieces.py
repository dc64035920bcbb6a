"""A file as the formatter sees it: words with their comments, nested by brackets.

The syntax tree has no comments, parentheses or spellings, so this is built from the tokens. The
tree only says which words are names, since any keyword can be one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lark import Token

from swarmlang.syntax import layout, tree
from swarmlang.syntax.parser import tokenize
from swarmlang.syntax.tree import walk

_VALUES = ("NUMBER", "STRING", "LONG_STRING", "CODE", "QMARK", "RPAR", "RSQB", "RBRACE")
_ARROWS = ("->", "~>")  # the tree holds them as names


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
class Options:
    """An enum that was written on several lines."""

    words: list[Word]


Piece = Word | Group | Options


def read(text: str, declarations: list[tree.Declaration]) -> tuple[list[list[Piece]], Word]:
    """The statements of a file with no syntax error, and a word that holds its last comments."""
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
    """Between two tokens there are only spaces, line breaks and comments."""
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


def words_in(pieces: list[Piece]) -> Iterator[Word]:
    for piece in pieces:
        if isinstance(piece, Group):
            yield piece.opener
            for part in piece.parts:
                yield from words_in(part)
            yield piece.closer
        else:
            yield from piece.words if isinstance(piece, Options) else [piece]


def _is_broken(pieces: list[Piece]) -> bool:
    return any(
        (piece.broken or piece.opener.comments)
        if isinstance(piece, Group)
        else (isinstance(piece, Options) or piece.comments)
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
        """The parts up to `end`, that word, and whether a separator came last."""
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
        if text == "|" or (text.startswith('"') and self.pending[-2].text == "|"):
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
        words = [] if first.text == "|" else [self.pending.pop()]
        broken = False
        while self.pending[-1].text == "|":
            broken |= self.pending[-1].starts_line or self.pending[-2].starts_line
            self.drop()
            words.append(self.pending.pop())
        if broken:
            return [Options(words)]
        words[0].spaced = first.spaced
        joined: list[Piece] = [piece for word in words for piece in (Word("|", spaced=True), word)]
        return joined[1:]


def _clauses(pieces: list[Piece], starts: tuple[str, ...]) -> list[list[Piece]]:
    """Cuts before each of the operators or keywords `starts`."""
    clauses: list[list[Piece]] = [[]]
    for piece in pieces:
        if isinstance(piece, Word) and piece.text in starts and piece.after_value:
            clauses.append([])
        clauses[-1].append(piece)
    return clauses
