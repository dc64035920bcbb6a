"""The diagnostics of an open file, each at a place that an editor can show."""

from dataclasses import replace
from pathlib import Path

from swarmlang.api.loading import check_lock
from swarmlang.compiler.values import Module
from swarmlang.diagnostics import Diagnostic, Span
from swarmlang.lsp.analysis import Analysis, is_library
from swarmlang.lsp.scopes import Scopes, value_of
from swarmlang.syntax import tree


def problems(analysis: Analysis) -> list[Diagnostic]:
    found = [d for d in analysis.compilation.diagnostics if not is_library(d.span.file)]
    # An error in another file stops this one too, so the first is also shown on the import.
    elsewhere: dict[Span, Diagnostic] = {}
    for error in analysis.compilation.diagnostics:
        file = error.span.file
        if file != analysis.file and (error.severity == "error" or is_library(file)):
            place = _import_of(file, analysis.root, analysis.scopes, set()) or Span(analysis.file)
            related = (("it is here", error.span), *error.related)
            message = f"in {Path(file).name}:{error.span.line}: {error.message}"
            elsewhere.setdefault(
                place, replace(error, message=message, span=place, related=related)
            )
    stale = check_lock(Path(analysis.file), analysis.compilation)
    swarms = [d.name for d in analysis.root.declarations if isinstance(d, tree.Swarm)]
    locks = [replace(stale[name.text], span=name.span) for name in swarms if name.text in stale]
    return [*found, *elsewhere.values(), *locks]


def _import_of(file: str, module: Module, scopes: Scopes, seen: set[Module]) -> Span | None:
    """The import of `module` that leads to `file`."""
    for symbol in reversed([*scopes.declared(module).values()]):
        if isinstance(symbol.source, tree.Import):
            imported = value_of(symbol)
            if isinstance(imported, Module) and imported not in seen:
                seen.add(imported)
                if imported.file == file or _import_of(file, imported, scopes, seen):
                    return symbol.source.span
    return None
