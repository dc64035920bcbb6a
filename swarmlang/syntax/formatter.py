"""Writes a file in the one style. Strings and comments are copied as they are."""

from collections.abc import Iterator
from itertools import pairwise

from swarmlang.diagnostics import SpecError, SwarmError
from swarmlang.syntax.parser import parse
from swarmlang.syntax.pieces import Group, Options, Piece, Word, comments_of, read, words_in
from swarmlang.syntax.tree import meaning

WIDTH = 100
INDENT = "  "
_COMMA = Word(",")


def format_source(text: str, file: str) -> str:
    """`text`, whose line ends are `\\n`, formatted. Raises `SpecError` where it does not parse."""
    declarations, errors = parse(text, file)
    if errors:
        raise SpecError(errors, {file: text})
    formatted = _Printer().file(*read(text, declarations))
    if formatted != text:
        again, errors = parse(formatted, file)
        kept = meaning(again) == meaning(declarations) and comments_of(formatted) == comments_of(
            text
        )
        if errors or not kept:
            message = f"formatting {file} would change what it says, so it is left as it is"
            raise SwarmError(message, "this is a bug in swarmlang")
    return formatted


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0
        self.fresh = True
        """Whether the next word starts a line. That waits, since a comment may end this one."""
        self.at_top = True
        """Whether nothing has followed the opening bracket, so that no blank line may."""

    def file(self, statements: list[list[Piece]], end: Word) -> str:
        firsts = [next(words_in(statement)) for statement in statements] + [end]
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
            elif isinstance(piece, Options):
                self.options(piece)
            elif piece.broken or (piece.parts and not self.fits(piece, pieces[position + 1 :])):
                self.spread(piece)
            else:
                for word in _flat([piece]):
                    self.word(word)

    def options(self, options: Options) -> None:
        self.depth += 1
        self.at_top = True
        for word in options.words:
            self.fresh = True
            self.word(word, "| ")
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
        """Whether the group, and what must follow it on its line, end within the width."""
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
    """The pieces up to the first place where the line can end; with `whole`, where it must."""
    for piece in pieces:
        if isinstance(piece, Options):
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
