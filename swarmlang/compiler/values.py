"""What compile-time expressions evaluate to, besides numbers, text, lists and records."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from swarmlang.compiler.findings import AlreadyReportedError, CompileError, Findings
from swarmlang.compiler.picks import Chosen, Picks
from swarmlang.diagnostics import Span, plural, suggest
from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import McpServer
from swarmlang.ir.models import ModelSpec
from swarmlang.ir.target import Labels
from swarmlang.ir.types import Type
from swarmlang.semantics.values import shorten
from swarmlang.syntax import tree

UNKNOWN = object()
"""The value of a name whose definition has an error."""
_DECLARE_A_MODEL = 'declare it, as in `model strong = openai("gpt-5.4")`, and give its name'


@dataclass(eq=False)
class Module:
    """One source file. Its names are evaluated on first use, so they can come in any order."""

    file: str
    folder: str
    """Relative to the root file's folder, or to the standard library's."""
    library: bool
    findings: Findings
    picks: Picks
    builtins: dict[str, Any]
    read_labels: Callable[[Labels], tuple[Type, Sequence[str]]]
    declarations: list[tree.Declaration] = field(default_factory=list)
    names: dict[str, Callable[[tree.Name], Any]] = field(default_factory=dict)
    label_files: set[str] = field(default_factory=set)
    """What its calls of `labels` read."""

    def path(self, written: str) -> str:
        """Converts a path in this file to one from the root file's folder, for the IR."""
        return posixpath.normpath(posixpath.join(self.folder, written.replace("\\", "/")))

    def source(self, written: str) -> str:
        """Like `path`, but it leaves a URL as it is."""
        return written if "://" in written else self.path(written)

    def beside(self, written: str) -> str:
        """Converts a path in this file to one that the reader can open."""
        return os.path.normpath(Path(self.file).parent / written.replace("\\", "/"))

    def member(self, name: tree.Name) -> Any:
        if name.text not in self.names:
            hint = suggest(name.text, self.names)
            raise CompileError(name.span, f"{self.file} has no `{name.text}`", hint)
        return self.names[name.text](name)

    def need_swarm(self, name: tree.Name) -> None:
        names = [d.name.text for d in self.declarations if isinstance(d, tree.Swarm | tree.Broken)]
        if name.text not in names:
            hint = suggest(name.text, names, "swarms")
            raise CompileError(name.span, f"there is no swarm `{name.text}` in this file", hint)


@dataclass(eq=False)
class Scope:
    module: Module
    names: dict[str, Any] = field(default_factory=dict)
    within: tuple[tree.Agent | tree.Op, ...] = ()
    """The declarations whose text led here, to tell recursion from one passed to itself."""
    path: str = ""
    """What the names of choices start with here, such as `team[0].`."""

    def child(self, names: dict[str, Any]) -> Scope:
        return Scope(self.module, self.names | names, self.within, self.path)

    def pick(self, value: Any, name: str, models_too: bool = True) -> Any:
        """Resolves `value` to the options being compiled. A choice with no name gets `name`."""
        return self.module.picks.pick(value, self.path + name, models_too)

    def named(self, value: Any, name: str, models_too: bool = True) -> Any:
        """Names the choices in `value`, so that all its uses are decided together."""
        return self.module.picks.named(value, self.path + name, models_too)

    def lookup(self, name: tree.Name) -> Any:
        text, module = name.text, self.module
        if text in self.names:
            if self.names[text] is UNKNOWN:
                raise AlreadyReportedError
            return self.names[text]
        if text in module.names:
            value = module.member(name)
            return value._replace(within=self.within) if isinstance(value, Recipe) else value
        if text in module.builtins:
            return module.builtins[text]
        hint = suggest(text, [*self.names, *module.names, *module.builtins])
        if text in ("input", "label", "output", "value"):
            hint = f"`{text}` exists only at run time, inside `{{{{ }}}}`"
        raise CompileError(name.span, f"unknown name `{text}`", hint)


class GivenValue(NamedTuple):
    """An argument or a setting, with the place that gave it."""

    value: Any
    span: Span
    module: Module


class Recipe(NamedTuple):
    """An op or an agent with some arguments: what a node is made from."""

    declaration: tree.Op | tree.Agent
    module: Module
    types: tuple[Type, ...]
    arguments: dict[str, GivenValue]
    span: Span
    within: tuple[tree.Agent | tree.Op, ...] = ()

    @property
    def name(self) -> str:
        return self.declaration.name.text


@dataclass(frozen=True)
class NodeRef:
    index: int
    name: str
    family: int | None = None
    """Set by `nodes(...)`: nodes of one family get no edges among themselves."""


@dataclass(frozen=True, eq=False)
class AgentRef:
    name: str
    members: dict[str, Any]
    nodes: tuple[NodeRef, ...]
    entries: tuple[NodeRef, ...]
    output: NodeRef


@dataclass(frozen=True)
class PortRef:
    owner: NodeRef | AgentRef
    port: tree.Name


@dataclass(frozen=True)
class ModelRef:
    spec: ModelSpec
    name: str | None = None


@dataclass(frozen=True)
class StageDraft:
    """A stage, with the arguments that only its `optimize` block can lower."""

    stage: Frozen
    signal: GivenValue | None
    model: GivenValue | None


@dataclass(frozen=True)
class SwarmRef:
    name: str
    module: Module


@dataclass(frozen=True)
class Builtin:
    name: str
    call: Callable[[list[GivenValue], dict[str, GivenValue], Span], Any]


_NOUNS: dict[type, str] = {
    dict: "a record",
    tree.Code: "a `{{ }}` expression, which has a value only at run time",
    ModelRef: "a model",
    Chosen: "a choice, which only a swarm's nodes and edges can depend on",
    tree.String: "a template",
    StageDraft: "a stage",
    Module: "an imported file",
    PortRef: "a port",
}


def describe(value: Any) -> str:
    """A value as an error message names it."""
    match value:
        case None:
            return "`none`"
        case bool():
            return f"`{str(value).lower()}`"
        case str():
            return f"the text {shorten(value, 40)}"
        case int() | float():
            return f"the number {value}"
        case list():
            return f"a list of {plural(len(value), 'item')}"
        case Recipe():
            return f"the recipe `{value.name}`"
        case Type():
            return f"the type `{value}`"
        case NodeRef() | AgentRef() | SwarmRef() | Builtin():
            noun = "function" if isinstance(value, Builtin) else type(value).__name__[:-3].lower()
            return f"the {noun} `{value.name}`"
        case McpServer():
            return "`mcp(...)`"
        case Frozen():
            return f"`{getattr(value, 'kind', 'rows')}(...)`"
    return _NOUNS[type(value)]


def as_model(setting: GivenValue, hint: str = _DECLARE_A_MODEL) -> ModelRef:
    if isinstance(setting.value, Chosen):
        hint = "name it with `let m = choose(...)`, and give a node `model = m`"
    if not isinstance(setting.value, ModelRef):
        raise CompileError(setting.span, f"expected a model, found {describe(setting.value)}", hint)
    return setting.value


def recursion(recipe: Recipe, steps: Sequence[tree.Agent | tree.Op]) -> CompileError:
    """Makes the error for a recursive agent or tool. `steps` are the declarations on the way."""
    cycle = [*steps[steps.index(recipe.declaration) :], recipe.declaration]
    path = " -> ".join(step.name.text for step in cycle)
    noun, hint = "agent", "a graph must be finite; repeat steps with `for i in range(n)`"
    if any(isinstance(step, tree.Op) for step in cycle):
        noun, hint = "tool", "a tool can't lead back to itself; `max_turns` lets a model repeat it"
    return CompileError(recipe.span, f"the {noun} `{recipe.name}` is recursive: {path}", hint)


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and records, in order."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def is_data(value: Any) -> bool:
    return all(leaf is None or isinstance(leaf, str | int | float) for leaf in leaves(value))
