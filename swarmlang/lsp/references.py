"""Finds a symbol's definition and its uses, and renames it in every file or says why it can't."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from swarmlang.compiler.values import Module
from swarmlang.diagnostics import Span, SwarmError
from swarmlang.lsp.analysis import Analysis, BufferReader, Buffers, covers, is_library, path_of
from swarmlang.lsp.symbols import Symbol, Use, value_of
from swarmlang.project.sources import specs_under
from swarmlang.syntax import tree
from swarmlang.syntax.tree import walk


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


class Edit(NamedTuple):
    span: Span
    text: str


def renamable(analysis: Analysis, place: Span) -> Use:
    use = analysis.use_at(place)
    if not use or not use.symbols:
        raise SwarmError("only a name that a spec defines can be renamed, and no record's field")
    for symbol in use.symbols:
        _check_own(symbol)
    return use


def _check_own(symbol: Symbol) -> None:
    library = Path(path_of("<std.any>")).parent
    if is_library(symbol.span.file) or Path(symbol.span.file).parent == library:
        raise SwarmError(f"`{symbol.text}` belongs to the standard library")
    op = symbol.owner if symbol.kind != "type" else None
    for item in op.body if isinstance(op, tree.Op) else ():
        if isinstance(item, tree.Binding) and item.name.text == "python":
            raise SwarmError(f"Python gets `{symbol.text}` by name, so rename it in both by hand")


def related(analysis: Analysis, folders: Iterable[Path]) -> list[Analysis]:
    """Finds the specs, open or in `folders`, that share a file with this one."""
    buffers = analysis.reader.buffers
    shared = {file for file in analysis.sources if not is_library(file)}
    files = [*buffers, *(str(file) for folder in folders for file in specs_under(folder))]
    found = [analysis]
    for file in dict.fromkeys(files):
        with suppress(SwarmError):  # a file that can't be read imports nothing
            may_share = file in shared or ".swarm" in BufferReader(buffers).read(file)
            if file != analysis.file and may_share:
                other = Analysis(file, buffers)
                found += [other] if shared & other.sources.keys() else []
    return found


def references(symbols: Iterable[Symbol], analyses: list[Analysis]) -> list[Use]:
    """Finds the uses of the symbols, and of all that share a use with them."""
    wanted = set(symbols)
    uses = [use for analysis in analyses for use in analysis.uses if use.symbols]
    while True:
        found = [use for use in uses if wanted.intersection(use.symbols)]
        if wanted >= (reached := {symbol for use in found for symbol in use.symbols}):
            return sorted({use.span: use for use in found}.values(), key=lambda use: use.span)
        wanted |= reached


def rename(analyses: list[Analysis], place: Span, new: str) -> list[Edit]:
    """Returns the edits that rename what is at `place` in the first of `analyses`."""
    chosen = renamable(analyses[0], place)
    if not (new.isidentifier() and re.fullmatch(r"\w+", new)):
        raise SwarmError(f"`{new}` is not a name; use letters, digits and `_`")
    uses = references(chosen.symbols, analyses)
    for symbol in {symbol for use in uses for symbol in use.symbols}:
        _check_own(symbol)
    touched = {use.span.file for use in uses}
    analyses = [analysis for analysis in analyses if touched & analysis.sources.keys()]
    for analysis in analyses:
        for error in analysis.compilation.diagnostics:
            # The uses in a part that does not compile may be out of sight.
            if error.severity == "error":
                where = f"{Path(error.span.file).name}:{error.span.line}"
                raise SwarmError(f"mend the error at {where} first: {error.message}")
    edits = [_edit(use, new) for use in uses]
    _check_same_meaning(analyses, edits, f"renaming `{chosen.text}` to `{new}`")
    return edits


def _edit(use: Use, new: str) -> Edit:
    symbol = use.symbols[0]
    if isinstance(statement := symbol.source, tree.Import) and use.span == symbol.span:
        end = statement.span.column + statement.span.length
        if (use.span.line, use.span.column) < (statement.span.line, end):  # named after its file
            return Edit(statement.span._replace(column=end, length=0), f" as {new}")
    return Edit(use.span, new)


def _check_same_meaning(analyses: list[Analysis], edits: list[Edit], action: str) -> None:
    sources = {file: text for analysis in analyses for file, text in analysis.sources.items()}
    buffers = _applied(edits, sources)
    for before in analyses:
        after = Analysis(before.file, buffers)
        for error in after.compilation.diagnostics:
            if error.severity == "error":
                raise SwarmError(f"{action} would break {Path(before.file).name}: {error.message}")
        if _bindings(after) != _bindings(before):
            raise SwarmError(f"{action} would make one name hide another")


def _applied(edits: list[Edit], sources: Buffers) -> Buffers:
    files = {file: text.split("\n") for file, text in sources.items()}
    for (file, line, column, length), text in sorted(edits, reverse=True):
        old = files[file][line - 1]
        files[file][line - 1] = old[: column - 1] + text + old[column - 1 + length :]
    return {file: "\n".join(lines) for file, lines in files.items()}


def _bindings(analysis: Analysis) -> list[list[int]]:
    """Lists what each name stands for, as numbers, to compare a file before and after a rename."""
    numbers: dict[Symbol, int] = {}
    return [[numbers.setdefault(s, len(numbers)) for s in use.symbols] for use in analysis.uses]
