"""Defines symbols and their uses, and resolves names in the compiler's scopes.

The scopes are read from the syntax tree, so they also hold in code that is never expanded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from swarmlang.compiler.expansion import about_of
from swarmlang.compiler.findings import AlreadyReportedError, CompileError, LimitError
from swarmlang.compiler.values import Module
from swarmlang.diagnostics import Span
from swarmlang.ir.types import Type
from swarmlang.syntax import tree

Kind = Literal[
    "import", "let", "model", "type", "op", "agent", "swarm", "node", "parameter", "port",
    "input", "label", "variable",
]  # fmt: skip

DECLARED: dict[type, Kind] = {
    tree.Import: "import",
    tree.Let: "let",
    tree.Model: "model",
    tree.Alias: "type",
    tree.Op: "op",
    tree.Agent: "agent",
    tree.Swarm: "swarm",
}

FAILURES = (AlreadyReportedError, CompileError, LimitError)
Block = tree.Op | tree.Agent | tree.Swarm | tree.Optimize | tree.Simulate


@dataclass(frozen=True)
class Symbol:
    """A definition. Its place tells it from all others, in any compilation."""

    span: Span
    text: str = field(compare=False)
    kind: Kind = field(compare=False)
    module: Module = field(compare=False)
    source: tree.Syntax | None = field(default=None, compare=False)
    """What defines it; for a loop's variable, the list that it runs over."""
    scope: Scope = field(default_factory=dict, compare=False)
    """The local names that `source` can use."""
    owner: tree.Syntax | None = field(default=None, compare=False)
    """The op of a parameter or a port."""


Scope = Mapping[str, Symbol]
Completion = Symbol | Type | Literal["keyword", "setting", "function", "constant", "module"]
Completions = Mapping[str, Completion]


@dataclass(frozen=True)
class Use:
    """One place where a name is written, its definition included."""

    span: Span
    text: str
    symbols: tuple[Symbol, ...] = ()
    """Several where it stands for several, as `input.x` does in an op that two swarms use."""
    completions: Callable[[], Completions] = dict
    """The names that could stand here."""
    type: Type | None = None
    """Its type, in run-time code."""


def define(
    name: tree.Name,
    kind: Kind,
    module: Module,
    source: tree.Syntax | None = None,
    scope: Scope | None = None,
    owner: tree.Syntax | None = None,
) -> Symbol:
    return Symbol(name.span, name.text, kind, module, source, scope or {}, owner)


def value_of(symbol: Symbol) -> object:
    """Returns the compiler's value for a declaration, or None."""
    if any(symbol.source is declaration for declaration in symbol.module.declarations):
        with suppress(*FAILURES):
            return symbol.module.member(tree.Name(symbol.span, symbol.text))
    return None


def statements(
    items: list[tree.GraphItem], scope: Scope, module: Module, about: tree.String | None = None
) -> Iterator[Symbol]:
    """Yields the nodes and constants of a graph. Each sees only those above it."""
    for item in items:
        if isinstance(item, tree.Binding | tree.Let) and item.value is not about:
            kind: Kind = "let" if isinstance(item, tree.Let) else "node"
            yield (symbol := define(item.name, kind, module, item, scope))
            scope = {**scope, symbol.text: symbol}


def fields_of(block: tree.Swarm | tree.Optimize, module: Module) -> list[Symbol]:
    kind: Kind = "input" if isinstance(block, tree.Swarm) else "label"
    return [define(f.name, kind, module, f) for f in block.body if isinstance(f, tree.Field)]


def ports_of(block: Block, module: Module) -> list[Symbol]:
    ports = [item for item in block.body if isinstance(item, tree.Port)]
    return [define(port.name, "port", module, port, owner=block) for port in ports]


def header_of(block: Block, module: Module) -> Scope:
    """Returns the scope of a block's type parameters and parameters."""
    scope: dict[str, Symbol] = {}
    if isinstance(block, tree.Op | tree.Agent):
        params: list[tree.TypeParam | tree.Param] = [*block.type_params, *block.params]
        for param in params:
            kind: Kind = "parameter" if isinstance(param, tree.Param) else "type"
            scope[param.name.text] = define(param.name, kind, module, param, dict(scope), block)
    return scope


class Scopes:
    def __init__(self) -> None:
        self.declared = cache(self._declared)
        self._following: set[Symbol] = set()

    def _declared(self, module: Module) -> Scope:
        return {
            d.name.text: define(d.name, DECLARED[type(d)], module, d)
            for d in reversed(module.declarations)  # the first of a name counts
            if type(d) in DECLARED
        }

    def definitions(self, expr: tree.Expr, scope: Scope, module: Module) -> list[Symbol]:
        """Returns the symbols that a name or an attribute stands for."""
        if isinstance(expr, tree.Name):
            found = scope.get(expr.text) or self.declared(module).get(expr.text)
            return [found] if found else []
        if isinstance(expr, tree.Attribute):
            return [s for s in self.members(expr.owner, scope, module) if s.text == expr.name.text]
        return []

    def members(self, owner: tree.Expr, scope: Scope, module: Module) -> list[Symbol]:
        """Lists what can follow a dot: a file's declarations, an op's ports, an agent's nodes."""
        found: list[Symbol] = []
        for origin in self.origins(owner, scope, module):
            if isinstance(
                imported := value_of(origin) if origin.kind == "import" else None, Module
            ):
                found += self.declared(imported).values()
            elif isinstance(origin.source, tree.Op):
                found += ports_of(origin.source, origin.module)
            elif isinstance(origin.source, tree.Agent):
                found += self._inside(origin, origin.source)
        return list(dict.fromkeys(found))

    def _inside(self, origin: Symbol, agent: tree.Agent) -> list[Symbol]:
        if origin in self._following:
            return []
        self._following.add(origin)
        module = origin.module
        body = statements(agent.body, header_of(agent, module), module, about_of(agent))
        nodes = {symbol.text: symbol for symbol in body if symbol.kind == "node"}
        # An edge to an agent may also name a port of a node inside it.
        ports = [
            member
            for node in nodes.values()
            for member in self.members(tree.Name(node.span, node.text), nodes, module)
            if member.kind == "port" and member.text not in nodes
        ]
        self._following.remove(origin)
        return [*nodes.values(), *ports]

    def origins(self, expr: tree.Expr, scope: Scope, module: Module) -> list[Symbol]:
        """Returns the ops, agents and imports that a value is made from."""
        match expr:
            case tree.Name() | tree.Attribute():
                return [
                    o for s in self.definitions(expr, scope, module) for o in self.origins_of(s)
                ]
            case tree.Call(callee=inner) | tree.Index(owner=inner):
                parts = [inner]
            case tree.Binary():
                parts = [expr.left, expr.right]
            case tree.List():
                parts = expr.items
            case tree.Record():
                parts = [field.value for field in expr.fields]
            case tree.Comprehension():
                for name, values in expr.clauses:
                    scope = {**scope, name.text: define(name, "variable", module, values, scope)}
                parts = [expr.item]
            case _:
                parts = []
        return list(dict.fromkeys(o for part in parts for o in self.origins(part, scope, module)))

    def origins_of(self, symbol: Symbol) -> list[Symbol]:
        if symbol.kind in ("op", "agent", "import"):
            return [symbol]
        source = symbol.source
        if isinstance(source, tree.Let | tree.Binding | tree.Param):
            source = source.default if isinstance(source, tree.Param) else source.value
        if symbol in self._following or not isinstance(source, tree.Expr):
            return []
        self._following.add(symbol)
        found = self.origins(source, symbol.scope, symbol.module)
        self._following.remove(symbol)
        return found
