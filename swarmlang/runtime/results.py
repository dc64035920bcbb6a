"""What a node and a row come to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from swarmlang.contracts import Message, Reply
from swarmlang.diagnostics import RunError
from swarmlang.semantics.values import Value
from swarmlang.semantics.wiring import Graph

Received = dict[str, list[Value]]
"""The values that arrived at each port."""


class Exchange(NamedTuple):
    """One draw from a model: its first messages, and a reply for each time it was asked."""

    model: str
    messages: tuple[Message, ...]
    replies: list[Reply]
    valid: bool
    value: Value = None


@dataclass(slots=True)
class NodeResult:
    received: Received
    values: list[Value] = field(default_factory=list)
    skipped: bool = False
    seconds: float = 0
    """What it took when it first ran, cached or not."""
    exchanges: list[Exchange] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    """One row through one graph."""

    graph: Graph
    results: dict[int, NodeResult]
    """In the order in which the nodes finished."""
    output: Value = None
    error: RunError | None = None

    @cached_property
    def used(self) -> dict[int, NodeResult]:
        """The results of the nodes that lead to the output."""
        needed, pending = set(), [next(iter(self.graph))]
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += [feed.source for feed in self.graph[node]]
        return {node: result for node, result in self.results.items() if node in needed}

    @cached_property
    def replies(self) -> list[Reply]:
        results = (self.used[node] for node in sorted(self.used))
        return [reply for r in results for exchange in r.exchanges for reply in exchange.replies]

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
            start = max((finished[feed.source] for feed in self.graph[node]), default=0.0)
            finished[node] = start + result.seconds
        return max(finished.values(), default=0.0)

    @property
    def warnings(self) -> list[str]:
        return [warning for node in sorted(self.used) for warning in self.used[node].warnings]
