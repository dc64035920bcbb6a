"""What the optimizer learns, laid over a swarm that itself stays as it was compiled."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from pydantic import Field, JsonValue

from swarmlang.ir.base import Frozen


class Edge(NamedTuple):
    """One potential edge of a link."""

    link: int
    source: int
    target: int


class ShownCall(Frozen):
    """A call of a tool in a demonstration."""

    tool: str
    arguments: dict[str, JsonValue]
    result: str


class ShownTurn(Frozen):
    """A turn of a chat in a demonstration."""

    role: Literal["user", "assistant"]
    content: str


class Demonstration(Frozen):
    row: str
    """The hash of the public inputs of its row, which is never shown its own answer."""
    history: tuple[ShownTurn, ...] = ()
    """The turns before the user's last, which is the `prompt`."""
    prompt: str
    calls: tuple[ShownCall, ...] = ()
    reply: JsonValue


class Tuning(Frozen):
    """What was learned for one node."""

    instruction: str | None = None
    """Plain text that takes the place of the node's `system`."""
    demonstrations: tuple[Demonstration, ...] = ()
    model: str | None = None
    """One of the models that `choose` offers."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Values for the op's parameters, such as a threshold, in place of the spec's."""


UNTUNED = Tuning()


def tunings_of(tunings: Mapping[str, Tuning], nodes: Iterable[str]) -> dict[str, Tuning]:
    """The tunings of these nodes and of the nodes in their tools, in the order of `nodes`."""
    place = {node: index for index, node in enumerate(nodes)}
    kept = [(place[top], path) for path in tunings if (top := path.partition("/")[0]) in place]
    return {path: tunings[path] for _, path in sorted(kept) if tunings[path] != UNTUNED}


def tunings_inside(tunings: Mapping[str, Tuning], node: str, tool: str) -> dict[str, Tuning]:
    """The tunings of the nodes of one tool, by their names there."""
    prefix = f"{node}/{tool}/"
    return {p.removeprefix(prefix): tuning for p, tuning in tunings.items() if p.startswith(prefix)}


class Overlay(Frozen):
    edges: tuple[Edge, ...] = ()
    """The potential edges that are on."""
    tunings: dict[str, Tuning] = Field(default_factory=dict)
    """By a node's name or, inside a tool, its path."""
    choices: dict[str, JsonValue] = Field(default_factory=dict)
    """Options by the choice's name. One that is left out stays as the swarm has it."""

    @property
    def shown_rows(self) -> set[str]:
        """The hashes of the rows that its demonstrations copy."""
        return {shown.row for tuning in self.tunings.values() for shown in tuning.demonstrations}
