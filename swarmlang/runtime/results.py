"""What a node and a row come to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from swarmlang.contracts import Message, Reply
from swarmlang.diagnostics import RunError
from swarmlang.semantics.values import File, Value
from swarmlang.semantics.wiring import Graph

Received = dict[str, list[Value]]
"""The values that arrived at each port."""


class ToolUse(NamedTuple):
    """One call of a tool by a model."""

    name: str
    arguments: dict[str, Value]
    text: str
    """The result or the error, as the model read it."""
    images: tuple[File, ...] = ()
    exchanges: Sequence["Exchange"] = ()
    """The tool's own model calls."""
    seconds: float = 0
    warnings: tuple[str, ...] = ()


class Exchange(NamedTuple):
    """One draw from a model: its first messages, and a reply for each time it was asked."""

    model: str
    messages: tuple[Message, ...]
    replies: list[Reply]
    valid: bool
    value: Value = None
    turns: Sequence[Sequence[ToolUse]] = ()
    """The tools that it called, turn by turn."""

    @property
    def seconds(self) -> float:
        tools = sum(max(use.seconds for use in turn) for turn in self.turns)
        return tools + sum(reply.seconds for reply in self.replies)

    def nested(self) -> Iterator["Exchange"]:
        """This exchange, and those inside its tools at any depth."""
        yield self
        for turn in self.turns:
            for use in turn:
                for exchange in use.exchanges:
                    yield from exchange.nested()


@dataclass(slots=True)
class NodeResult:
    received: Received
    values: list[Value] = field(default_factory=list)
    skipped: bool = False
    seconds: float = 0
    """What it took when it first ran, cached or not."""
    exchanges: list[Exchange] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Failure(NamedTuple):
    """Why one node failed, and on what."""

    error: str
    received: Received


@dataclass
class Outcome:
    """One row through one graph."""

    graph: Graph
    results: dict[int, NodeResult]
    """In the order in which the nodes finished."""
    output: Value = None
    error: RunError | None = None
    failures: dict[int, Failure] = field(default_factory=dict)
    """By node. `error` is the gravest of them."""

    @cached_property
    def used(self) -> dict[int, NodeResult]:
        """The results of the nodes that lead to the output."""
        needed, pending = set(), [next(iter(self.graph))]
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                for feed in self.graph[node]:
                    pending.append(feed.source)
        return {node: result for node, result in self.results.items() if node in needed}

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for node in sorted(self.used) for exchange in self.used[node].exchanges]

    @cached_property
    def replies(self) -> list[Reply]:
        return [r for outer in self.exchanges for inner in outer.nested() for r in inner.replies]

    @property
    def calls(self) -> int:
        return len(self.replies)

    @property
    def usd(self) -> float | None:
        costs = [reply.usd for reply in self.replies if reply.usd is not None]
        return sum(costs, 0.0) if len(costs) == len(self.replies) else None

    @property
    def tokens(self) -> int:
        return sum((r.input_tokens or 0) + (r.output_tokens or 0) for r in self.replies)

    @property
    def seconds(self) -> float:
        """The critical path: how long the row takes when no call waits for a turn."""
        finished: dict[int, float] = {}
        for node, result in self.used.items():
            start = 0.0
            for feed in self.graph[node]:  # `max` here would be a tenth of what a node costs
                if finished[feed.source] > start:
                    start = finished[feed.source]
            finished[node] = start + result.seconds
        return max(finished.values(), default=0.0)

    @property
    def warnings(self) -> list[str]:
        return [warning for node in sorted(self.used) for warning in self.used[node].warnings]
