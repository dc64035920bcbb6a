"""Go to definition."""

import ast
from contextlib import suppress
from pathlib import Path

from swarmlang.compiler.values import Module
from swarmlang.diagnostics import Span
from swarmlang.lsp.analysis import Analysis, covers
from swarmlang.lsp.scopes import value_of
from swarmlang.syntax import tree
from swarmlang.syntax.walking import walk


def definitions(analysis: Analysis, place: Span) -> list[Span]:
    for symbol in analysis.scopes.declared(analysis.root).values():
        if isinstance(statement := symbol.source, tree.Import) and covers(statement.span, place):
            imported = value_of(symbol)
            return [Span(imported.file, length=0)] if isinstance(imported, Module) else []
    if use := analysis.use_at(place):
        return [symbol.span for symbol in use.symbols]
    for node in walk(analysis.root.declarations):
        if isinstance(node, tree.String) and covers(node.span, place):
            path, _, name = node.value.rpartition(":")
            if path.endswith(".py"):
                return _in_python(analysis.root.beside(path), name)
    return []


def _in_python(file: str, name: str) -> list[Span]:
    with suppress(OSError, SyntaxError, ValueError):
        body = ast.parse(Path(file).read_bytes()).body
        lines = [statement.lineno for statement in body if getattr(statement, "name", "") == name]
        return [Span(file, lines[-1] if lines else 1, length=0)]
    return []
