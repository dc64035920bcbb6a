"""Loads a file and its imports, and gives each declaration a value when it is first used."""

import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from swarmlang.compiler.builtins import BUILTINS
from swarmlang.compiler.expressions import evaluate, given
from swarmlang.compiler.findings import AlreadyReportedError, CompileError, Distinct, Findings
from swarmlang.compiler.picks import Picks
from swarmlang.compiler.types import resolve
from swarmlang.compiler.values import UNKNOWN, Module, Recipe, Scope, SwarmRef, as_model
from swarmlang.diagnostics import Span, SwarmError, UsageError, suggest
from swarmlang.ir.target import Labels
from swarmlang.ir.types import Type
from swarmlang.syntax import tree
from swarmlang.syntax.parser import Parsed

Parse = Callable[[str, str], Parsed]
"""From a file's text and its name."""


class Reader(Protocol):
    """Reads files for the compiler, which opens none itself. Failures are `SwarmError`s."""

    def read(self, path: str) -> str: ...

    def read_library(self, name: str) -> str:
        """The source of `std.NAME`."""

    def libraries(self) -> list[str]: ...

    def python_names(self, path: str) -> set[str]:
        """The names that a Python file defines, found without running it."""

    def labels(self, labels: Labels, spec: str) -> tuple[Type, Sequence[str]]:
        """The enum that a column makes, and warnings. The path starts from beside `spec`."""


class Loader:
    def __init__(self, reader: Reader, parse: Parse, findings: Findings) -> None:
        self.reader, self.parse, self.findings = reader, parse, findings
        self.picks = Picks(findings)
        self.sources: dict[str, str] = {}
        self.modules: dict[str, Module] = {}
        self._loading: list[str] = []

    def load_root(self, file: str, overrides: Mapping[str, str]) -> Module:
        module = self._module(file, self.reader.read(file), "", library=False)
        settable = {
            d.name.text: d for d in module.declarations if isinstance(d, tree.Let | tree.Model)
        }
        for name, text in overrides.items():
            if name in settable:
                self._override(settable[name], text)
            elif not self.findings.failures:
                message = f"--set {name}: {file} has no `let` or `model` called `{name}`"
                raise UsageError(message, suggest(name, settable))
        return self._declare(module, "")

    def _declarations(self, file: str, text: str) -> list[tree.Declaration]:
        self.sources[file] = text
        declarations, errors = self.parse(text, file)
        for error in errors:
            self.findings.add(error)
        return declarations

    def _module(self, file: str, text: str, folder: str, library: bool) -> Module:
        declarations = self._declarations(file, text)
        read_labels = partial(self.reader.labels, spec=next(iter(self.modules), file))
        self.modules[file] = Module(
            file, folder, library, self.findings, self.picks, BUILTINS, read_labels, declarations
        )
        return self.modules[file]

    def _override(self, declaration: tree.Let | tree.Model, text: str) -> None:
        file = f"--set {declaration.name.text}"
        if isinstance(declaration.value, tree.String) and not text.startswith('"'):
            # A shell has eaten the quotes, and the value that it replaces is text.
            self.sources[file] = text
            declaration.value = tree.String(Span(file), text, Span(file))
            return
        failures = self.findings.failures
        parsed = self._declarations(file, f"let {declaration.name.text} = {text}")
        if self.findings.failures == failures:
            if len(parsed) != 1 or not isinstance(parsed[0], tree.Let):
                raise UsageError(f"{file}: expected one value")
            declaration.value = parsed[0].value

    def _declare(self, module: Module, prefix: str) -> Module:
        self._loading.append(module.file)
        names = Distinct("the name")
        named = [d for d in module.declarations if not isinstance(d, tree.Optimize | tree.Simulate)]
        for declaration in named:
            name, span = declaration.name.text, declaration.name.span
            with self.findings.attempt(span):
                names.add(name, span)
                module.names[name] = self._lazily(declaration, module, prefix)
        for declaration in named:
            with self.findings.attempt(declaration.name.span):
                module.member(declaration.name)
        self._loading.pop()
        return module

    def _lazily(
        self, declaration: tree.Declaration, module: Module, prefix: str
    ) -> Callable[[tree.Name], Any]:
        state: list[Any] = []
        working = object()

        def value(use: tree.Name) -> Any:
            if not state:
                state.append(working)
                result = UNKNOWN
                with self.picks.set_aside(), self.findings.attempt(declaration.name.span):
                    result = self._value(declaration, module, prefix)
                state[0] = result
            if state[0] is working:
                related = (("it is declared here", declaration.name.span),)
                raise CompileError(
                    use.span, f"`{use.text}` is defined in terms of itself", None, related
                )
            if state[0] is UNKNOWN:
                raise AlreadyReportedError
            return state[0]._replace(span=use.span) if isinstance(state[0], Recipe) else state[0]

        return value

    def _value(self, declaration: tree.Declaration, module: Module, prefix: str) -> Any:
        name, scope = declaration.name.text, Scope(module)
        match declaration:
            case tree.Import():
                return self._import(declaration, module, f"{prefix}{name}.")
            case tree.Let():
                return scope.named(evaluate(declaration.value, scope), prefix + name)
            case tree.Alias():
                return resolve(declaration.type, scope)
            case tree.Op() | tree.Agent():
                return Recipe(declaration, module, (), {}, declaration.name.span)
            case tree.Swarm():
                return SwarmRef(name, module)
            case tree.Model():
                hint = 'write openai("name"), local("name") or simulated()'
                return replace(as_model(given(declaration.value, scope), hint), name=prefix + name)
        raise AlreadyReportedError

    def _import(self, declaration: tree.Import, importer: Module, prefix: str) -> Module:
        path, span, library = declaration.path, declaration.span, declaration.library
        if library:
            known = [f"std.{name}" for name in self.reader.libraries()]
            if path not in known:
                hint = suggest(path, known, "libraries") if "." in path else None
                hint = hint or f'to import a file, write import "{path}.swarm" as {path}'
                raise CompileError(span, f"there is no library `{path}`", hint)
            file, folder = f"<{path}>", ""
        else:
            file = importer.beside(path)
            folder = posixpath.dirname(importer.path(path))
        loading = [os.path.normpath(name) for name in self._loading]
        if file in loading:
            cycle = " -> ".join([*loading[loading.index(file) :], file])
            hint = "move what they share to a file of its own"
            raise CompileError(span, f"these files import each other: {cycle}", hint)
        if file in self.modules:
            return self.modules[file]
        try:
            text = self.reader.read_library(path[4:]) if library else self.reader.read(file)
        except SwarmError as error:
            raise CompileError(span, error.message, error.hint) from None
        return self._declare(self._module(file, text, folder, library), prefix)
