"""What the compiler found out on the way, for editors. It is there after errors too."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from swarmlang.compiler.values import Module
from swarmlang.diagnostics import Span
from swarmlang.ir.graph import Op
from swarmlang.ir.types import Type
from swarmlang.syntax import tree


class Sight(NamedTuple):
    """The names that a piece of run-time code can use, in one of the places where it runs."""

    variables: dict[str, Type]
    block: tree.Swarm | tree.Optimize | None


class Made(NamedTuple):
    """A node or an agent in a swarm."""

    swarm: str
    nodes: range
    """The node, or all those in the agent."""
    op: Op
    """What gives its result."""


@dataclass
class Insight:
    modules: dict[str, Module] = field(default_factory=dict)
    """The root file comes first."""
    sights: dict[tree.String, list[Sight]] = field(default_factory=lambda: defaultdict(list))
    nodes: dict[Span, list[Made]] = field(default_factory=lambda: defaultdict(list))
    """By the name that binds them."""
    arrows: dict[Span, list[tuple[str, int]]] = field(default_factory=lambda: defaultdict(list))
    """The links that each arrow makes, as a swarm and an index."""
    block: tree.Swarm | tree.Optimize | None = None
    """The one that is being lowered."""

    def saw(self, code: tree.Code | tree.String, variables: dict[str, Type]) -> None:
        sights = self.sights[code.body if isinstance(code, tree.Code) else code]
        if (sight := Sight(variables, self.block)) not in sights[-1:]:
            sights.append(sight)
