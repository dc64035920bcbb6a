"""What the optimizer learns, laid over a swarm that itself stays as it was compiled."""

from typing import NamedTuple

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


class Demonstration(Frozen):
    row: str
    """The hash of the public inputs of its row, which is never shown its own answer."""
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


class Overlay(Frozen):
    edges: tuple[Edge, ...] = ()
    """The potential edges that are on."""
    tunings: dict[str, Tuning] = Field(default_factory=dict)
    """By node name."""

    @property
    def shown_rows(self) -> set[str]:
        """The hashes of the rows that its demonstrations copy."""
        return {shown.row for tuning in self.tunings.values() for shown in tuning.demonstrations}
