"""Finds the diagnostics of open files, and keeps the editor's copy of them up to date."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from swarmlang.api.loading import check_lock
from swarmlang.compiler.values import Module
from swarmlang.diagnostics import Diagnostic, Span
from swarmlang.lsp.analysis import Analysis, is_library
from swarmlang.lsp.documents import Documents
from swarmlang.lsp.symbols import Scopes, value_of
from swarmlang.syntax import tree

PAUSE = 0.002
"""Seconds. Keystrokes that queued up during one check are then read before the next starts."""
_SEVERITY = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Publisher:
    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self._analyses: dict[str, Analysis] = {}
        self._problems: dict[str, list[Diagnostic]] = {}
        """By the open file whose check found them."""
        self._shown: dict[str, list[types.Diagnostic]] = {}
        """By URI."""
        self._changed: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None

    def analysis(self, file: str, documents: Documents) -> Analysis:
        if file not in documents.buffers:
            return Analysis(file, documents.buffers)
        if file not in self._analyses:
            self._analyses[file] = Analysis(file, documents.buffers)
        return self._analyses[file]

    @property
    def reads_labels(self) -> bool:
        return any(analysis.compilation.label_files for analysis in self._analyses.values())

    def changed(self, file: str, on_disk: bool = False) -> None:
        """Schedules a new check of the specs that use `file`, or of all if it changed on disk."""
        for root, analysis in [*self._analyses.items()]:
            if on_disk or file in analysis.sources:
                del self._analyses[root]
                self._problems.pop(root, None)
        self._changed.add(file)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(PAUSE, self._publish)

    def _publish(self) -> None:
        documents = Documents(self.server.workspace)
        changed, self._changed = self._changed, set()
        found: dict[str, dict[Diagnostic, None]] = defaultdict(dict)
        for root in documents.buffers:
            if root not in self._problems:
                self._problems[root] = problems(self.analysis(root, documents))
            for problem in self._problems[root]:
                found[problem.span.file][problem] = None
        files = {documents.uri(file): file for file in [*found, *(changed & {*documents.buffers})]}
        for uri in {*files, *self._shown}:
            file = files.get(uri, "")
            shown = [_for_editor(problem, documents) for problem in found[file]]
            if file in changed or shown != self._shown.get(uri):
                update = types.PublishDiagnosticsParams(uri, shown, documents.version(file))
                self.server.text_document_publish_diagnostics(update)
            self._shown[uri] = shown
        self._shown = {uri: shown for uri, shown in self._shown.items() if shown}


def _for_editor(problem: Diagnostic, documents: Documents) -> types.Diagnostic:
    related = [
        types.DiagnosticRelatedInformation(documents.location(span), note)
        for note, span in problem.related
    ]
    return types.Diagnostic(
        documents.range(problem.span),
        problem.message + (f"\nhint: {problem.hint}" if problem.hint else ""),
        _SEVERITY[problem.severity],
        source="swarm",
        related_information=related or None,
    )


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
    locks = [
        replace(one, span=name.span, message=f"{one.span.file}:{one.span.line}: {one.message}")
        for name in swarms
        if (one := stale.get(name.text))
    ]
    return [*found, *elsewhere.values(), *locks]


def _import_of(file: str, module: Module, scopes: Scopes, seen: set[Module]) -> Span | None:
    """Finds the import of `module` that leads to `file`."""
    for symbol in reversed([*scopes.declared(module).values()]):
        if isinstance(symbol.source, tree.Import):
            imported = value_of(symbol)
            if isinstance(imported, Module) and imported not in seen:
                seen.add(imported)
                if imported.file == file or _import_of(file, imported, scopes, seen):
                    return symbol.source.span
    return None
