"""Parses a file again after an edit, reusing the blocks whose text has not changed."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from swarmlang.diagnostics import Diagnostic, Span
from swarmlang.syntax import tree
from swarmlang.syntax.parser import MAX_ERRORS, MAX_SOURCE_CHARACTERS, Parsed, parse, tokenize

# Outside strings and code, `layout.split` always starts a declaration at such a line.
_BLOCK_START = re.compile(
    r"^(?=(?:op|agent|swarm|optimize|simulate) +(?!for\b)[A-Za-z_][A-Za-z_0-9]*\b)", re.M
)


def reparse(text: str, file: str) -> Parsed:
    """The same as `parse`. The trees are shared between calls, so they must not be changed."""
    if len(text) > MAX_SOURCE_CHARACTERS:
        return parse(text, file)
    declarations: list[tree.Declaration] = []
    errors: list[Diagnostic] = []
    start = lines = 0
    for piece in _BLOCK_START.split(text):
        runs_on = _runs_on(piece, file)
        more = _at_line(text[start:] if runs_on else piece, file, lines)
        declarations += more[0]
        errors += more[1]
        if runs_on:
            break
        start, lines = start + len(piece), lines + piece.count("\n")
    return (declarations, errors) if len(errors) < MAX_ERRORS else parse(text, file)


def _runs_on(piece: str, file: str) -> bool:
    """Whether the cut after a piece may lie inside a string, an expression or an enum."""
    if not _alone(piece, file)[1]:
        return False
    tokens = tokenize(piece)
    return "|" in tokens[-2:] or any(t.type in ("OPEN_LONG_STRING", "OPEN_CODE") for t in tokens)


_alone = lru_cache(maxsize=4096)(parse)


@lru_cache(maxsize=2048)
def _at_line(piece: str, file: str, lines_above: int) -> Parsed:
    declarations, errors = _alone(piece, file)
    if not errors:
        with suppress(RecursionError):
            return _moved(declarations, lines_above), []
    return parse("\n" * lines_above + piece, file)


def _moved(node: Any, lines: int) -> Any:
    kind = type(node)
    if kind is Span:
        return Span(node.file, node.line + lines, node.column, node.length)
    if kind is list or kind is tuple:
        return kind([_moved(item, lines) for item in node])
    if isinstance(node, tree.Syntax):
        return kind(*[_moved(part, lines) for part in vars(node).values()])
    return node
