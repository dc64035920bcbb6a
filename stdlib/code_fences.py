"""Cuts a reply at its code fences, also where they don't pair up as Markdown wants."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FENCE = re.compile(r"`{3,}|~{3,}")
# What may stand before a fence on its line: an indent, a quotation's marks or a list's.
_MARGIN = re.compile(r"[ \t>]*(?:(?:[-*+]|\d{1,9}[.)]) +)?")
_LANGUAGE = re.compile(r"[\w+#-]*")
_DEEPEST_CLOSING = 3


class Piece(NamedTuple):
    text: str
    language: str | None
    """What its opening fence names, which may be nothing. None where no fence opened it."""
    is_closed: bool
    """Whether it lies between a pair of fences."""


class _Fence(NamedTuple):
    line: int
    marks: str
    before: str
    """The prose or code that it follows on its line."""
    margin: int
    language: str


def pieces_of(message: str) -> Iterator[Piece]:
    """All the text between fences. What lies outside them is code where an opening was left out."""
    lines = re.split(r"\r\n?|\n", message)
    fences = [fence for number, line in enumerate(lines) if (fence := _fence(number, line))]
    start, opened = 0, None
    for index, fence in enumerate(fences):
        following = fences[index + 1] if index + 1 < len(fences) else None
        if opened is None or _ends(opened, fence, following):
            yield _piece([*lines[start : fence.line], fence.before], opened, not fence.language)
            start, opened = fence.line + 1, fence if fence.language or not opened else None
    yield _piece(lines[start:], opened, False)


def _fence(number: int, line: str) -> _Fence | None:
    if not (found := _FENCE.search(line)):
        return None
    before, after = line[: found.start()], line[found.end() :].strip().lower()
    language = _LANGUAGE.match(after)[0]  # type: ignore[index]
    if _MARGIN.fullmatch(before):
        return None if found[0] in after else _Fence(number, found[0], "", len(before), language)
    ends_line = found[0][0] == "`" and after == language
    return _Fence(number, found[0], before, 0, language) if ends_line else None


def _ends(opened: _Fence, fence: _Fence, following: _Fence | None) -> bool:
    """A fence that is shorter or deeper is part of the code, as in a docstring."""
    if not fence.marks.startswith(opened.marks) or fence.margin > opened.margin + _DEEPEST_CLOSING:
        return False
    # So is one at the end of a line of code, if a proper one is still to come.
    return not fence.before or bool(fence.language) or not following or bool(following.language)


def _piece(lines: list[str], opened: _Fence | None, ended: bool) -> Piece:
    if opened and (width := opened.margin):
        lines = [line[:width].lstrip(" \t>") + line[width:] for line in lines]
    text = "\n".join(lines).rstrip().lstrip("\n")
    return Piece(text, opened.language, ended) if opened else Piece(text, None, False)
