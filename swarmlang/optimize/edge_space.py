"""The potential edges of a swarm as arrays, and the ways to draw an acyclic graph from them."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swarmlang.ir.overlay import Edge
from swarmlang.semantics.wiring import Wiring, members

Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer]

LISTED_EDGES = 400


class EdgeSpace:
    """Edges that leave the output, or what comes after it, can't reach it and are left out."""

    def __init__(self, wiring: Wiring) -> None:
        self.wiring, swarm = wiring, wiring.swarm
        self.nodes, self.output = len(swarm.nodes), swarm.output
        upstream = wiring.fixed_upstream
        self._fans = [
            fan for fan in wiring.potential if not upstream[fan.source] >> self.output & 1
        ]
        targets = [np.flatnonzero(self._flags(fan.targets)).astype(np.int32) for fan in self._fans]
        sizes = [len(found) for found in targets]
        self._ends = np.cumsum([0, *sizes])
        self.target: Indices = np.concatenate([np.zeros(0, np.int32), *targets])
        self.source: Indices = np.repeat([fan.source for fan in self._fans], sizes).astype(np.int32)
        self.link: Indices = np.repeat([fan.link for fan in self._fans], sizes).astype(np.int32)
        stated = [np.nan if link.prior is None else link.prior for link in swarm.links]
        self.stated_prior: Floats = np.array(stated, np.float32)[self.link]
        """NaN where the spec gives none."""
        defaults = np.array([wiring.default_prior(node) for node in range(self.nodes)], np.float32)
        self.prior: Floats = np.where(
            np.isnan(self.stated_prior), defaults[self.target], self.stated_prior
        )
        self.into_output: Flags = self.target == self.output
        self._fixed = [
            (fan.source, target) for fan in wiring.fixed for target in members(fan.targets)
        ]

    def __len__(self) -> int:
        return len(self.target)

    def _flags(self, mask: int) -> Flags:
        packed = np.frombuffer(mask.to_bytes(self.nodes // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little").view(np.bool_)

    def edges(self, chosen: Indices | Flags) -> list[Edge]:
        chosen = np.flatnonzero(chosen) if chosen.dtype == np.bool_ else chosen
        columns = (self.link[chosen], self.source[chosen], self.target[chosen])
        return list(map(Edge, *(column.tolist() for column in columns)))

    def spread(self, values: dict[Edge, float], default: float) -> Floats:
        """An array with `values` at their edges."""
        array = np.full(len(self), default, np.float32)
        by_fan: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
        for edge, value in values.items():
            by_fan[edge.link, edge.source][edge.target] = value
        for fan, start, end in zip(self._fans, self._ends, self._ends[1:], strict=False):
            if given := by_fan.get((fan.link, fan.source)):
                array[start:end] = [
                    given.get(target, default) for target in self.target[start:end].tolist()
                ]
        return array

    def draw_in_order(self, wanted: Flags) -> tuple[Flags, Flags]:
        """GPTSwarm's draw: take the `wanted` edges in order, and skip any that closes a cycle.

        Returns the edges that are on, and those whose coin counted.
        """
        dag, free = self.wiring.fixed_dag(), np.ones(len(self), np.bool_)
        for fan, start, end in zip(self._fans, self._ends, self._ends[1:], strict=False):
            # A source's own new edges don't change what is upstream of it, so a fan is one test.
            targets = self.target[start:end]
            if blocked := dag.upstream(fan.source) & fan.targets:
                free[start:end] = ~self._flags(blocked)[targets]
            dag.connect(fan.source, targets[wanted[start:end] & free[start:end]].tolist())
        return wanted & free, free

    def forward_edges(self, required: Iterable[Edge], rng: np.random.Generator) -> Flags:
        """The edges that run forward in a random order of the nodes: any subset of them is acyclic.

        The order agrees with the fixed edges and the `required` ones, and has the output last.
        """
        children, waiting = defaultdict(list), [0] * self.nodes
        for source, target in [*self._fixed, *(edge[1:] for edge in required)]:
            children[source].append(target)
            waiting[target] += 1
        priority = rng.random(self.nodes).tolist()
        priority[self.output] = 2.0
        ready = sorted((priority[node], node) for node in range(self.nodes) if not waiting[node])
        rank = np.zeros(self.nodes, np.int32)
        for position in range(self.nodes):
            node = heapq.heappop(ready)[1]
            rank[node] = position
            for child in children.get(node, ()):
                waiting[child] -= 1
                if not waiting[child]:
                    heapq.heappush(ready, (priority[child], child))
        return rank[self.source] < rank[self.target]

    def acyclic(self, probabilities: Floats, wanted: Flags) -> Flags:
        """The `wanted` edges, taken likeliest first, without those that would close a cycle."""
        indices = np.flatnonzero(wanted)
        indices = indices[np.argsort(-probabilities[indices], kind="stable")]
        edges = self.edges(indices)
        admitted, on = set(self.wiring.admit(edges)), np.zeros(len(self), np.bool_)
        on[indices] = [edge in admitted for edge in edges]
        return on

    def snapshot_at(self, step: int, probabilities: Floats) -> dict[Edge, float] | None:
        """The likeliest edges, or all where they are few, at four steps in every doubling."""
        if step & ((1 << max(0, step.bit_length() - 3)) - 1):
            return None
        count = min(len(self), LISTED_EDGES)
        top = np.sort(np.argsort(-probabilities, kind="stable")[:count])
        return dict(zip(self.edges(top), probabilities[top].tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class EdgeOdds:
    space: EdgeSpace
    probabilities: Floats

    def listed(self, kept: Sequence[Edge]) -> tuple[dict[Edge, float], int, float]:
        space, probabilities = self.space, self.probabilities
        worth = space.spread(dict.fromkeys(kept, 1.0), 0) > 0
        # In a large swarm only the likely edges get a line, so that the file can be reviewed.
        worth |= probabilities > 0.25 if len(space) > LISTED_EDGES else True
        listed = dict(zip(space.edges(worth), probabilities[worth].tolist(), strict=True))
        rest = probabilities[~worth]
        return listed, len(rest), float(rest.mean()) if len(rest) else 0.0


def live_edges(wiring: Wiring, edges: Iterable[Edge]) -> tuple[Edge, ...]:
    """Those of the edges that lead to the output."""
    graph = wiring.graph(edges := sorted(edges))
    return tuple(edge for edge in edges if edge.target in graph)


def potential_edges_into(wiring: Wiring, node: int) -> list[Edge]:
    return [Edge(f.link, f.source, node) for f in wiring.potential if f.targets >> node & 1]
