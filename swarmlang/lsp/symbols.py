"""What a name can stand for, and where one is written."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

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
Offer = Symbol | Type | Literal["keyword", "setting", "function", "constant", "module"]
Offers = Mapping[str, Offer]


@dataclass(frozen=True)
class Use:
    """One place where a name is written, its definition included."""

    span: Span
    text: str
    symbols: tuple[Symbol, ...] = ()
    """Several where it stands for several, as `input.x` does in an op that two swarms use."""
    offers: Callable[[], Offers] = dict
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
