"""Expands links into edges, and gives the graph that a choice of potential edges makes.

Sets of nodes are the bits of an int, so that a million edges are a thousand objects.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

from pydantic import JsonValue

from swarmlang.ir.graph import Link, Swarm
from swarmlang.ir.overlay import Edge, Overlay
from swarmlang.ir.types import Type
from swarmlang.semantics.fitting import ports_for

_MOST_RELATIVES = 1_024


def mask_of(nodes: Iterable[int]) -> int:
    mask = 0
    for node in nodes:
        mask |= 1 << node
    return mask


def members(mask: int) -> Iterator[int]:
    """The nodes of a set, in rising order."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class GrowingDag:
    """A DAG that takes edges one source at a time, and knows which would close a cycle."""

    def __init__(self, parents: Iterable[int]) -> None:
        self._parents = list(parents)

    def upstream(self, node: int) -> int:
        """The node and its ancestors: an edge from it to any of these would close a cycle."""
        parents = self._parents
        seen, pending = 1 << node, parents[node]
        while pending:
            lowest = pending & -pending
            seen |= lowest
            pending = (pending | parents[lowest.bit_length() - 1]) & ~seen
        return seen

    def connect(self, source: int, targets: Iterable[int]) -> None:
        bit = 1 << source
        for target in targets:
            self._parents[target] |= bit


class Fan(NamedTuple):
    """The edges of one link that leave one node for ports of one name."""

    link: int
    source: int
    port: str | None
    """None for gates."""
    targets: int
    """A set of nodes, as bits."""


class Feed(NamedTuple):
    """An edge as its target sees it. Feeds sort into the order in which values arrive."""

    link: int
    position: int
    source: int
    port: str | None
    when: str | None
    fixed: bool
    lazy: bool
    """Whether its source runs only when the target asks for it."""


Graph = dict[int, tuple[Feed, ...]]
"""The nodes that can reach the output, each with its incoming edges. The output comes first."""


def fixed_edges(swarm: Swarm) -> dict[tuple[int, int], int]:
    """Each fixed edge with its link. A link of many edges is one extra node, numbered below 0."""
    edges: dict[tuple[int, int], int] = {}
    for index, link in enumerate(swarm.links):
        if link.potential:
            continue
        if link.apart or 1 in (len(link.sources), len(link.targets)):
            apart, targets = _apart(link), mask_of(link.targets)
            pairs = [(s, t) for s in link.sources for t in members(targets & ~apart.get(s, 0))]
        else:
            pairs = [(s, ~index) for s in link.sources] + [(~index, t) for t in link.targets]
        edges.update(dict.fromkeys(pairs, index))
    return edges


def _sorted(swarm: Swarm) -> dict[int, list[int]]:
    """The parents of each node by fixed edges, parents first. Raises `CycleError`."""
    parents: dict[int, list[int]] = defaultdict(list)
    sorter = TopologicalSorter[int](dict.fromkeys(range(len(swarm.nodes)), ()))
    for source, target in fixed_edges(swarm):
        parents[target].append(source)
        sorter.add(target, source)
    return {node: parents[node] for node in sorter.static_order()}


def _apart(link: Link) -> dict[int, int]:
    masks = [(group, mask_of(group)) for group in link.apart]
    return {node: mask for group, mask in masks for node in group}


class Wiring:
    """All the edges of a swarm, under the options that it has chosen.

    Raises `CycleError` where its fixed edges form one.
    """

    def __init__(self, swarm: Swarm) -> None:
        self.swarm = swarm
        self._parents = _sorted(swarm)
        self.order = [node for node in self._parents if node >= 0]
        """The nodes, each after all that feed it by fixed edges."""
        self.fixed: list[Fan] = []
        self.potential: list[Fan] = []
        """In the order of the source text."""
        self._positions = [{s: i for i, s in enumerate(link.sources)} for link in swarm.links]
        self._expand()
        self.chosen = swarm.chosen
        self._relatives: dict[tuple[int, ...], Wiring] = {}
        """The wirings of other options that were asked for, shared among them all."""

    def under(self, options: Mapping[str, JsonValue]) -> "Wiring":
        """The wiring with these options. A choice that they don't name stays as it is."""
        if all(self.chosen[name] == option for name, option in options.items()):
            return self
        chosen, known = self.chosen | {**options}, self._relatives
        key = tuple(choice.options.index(chosen[choice.name]) for choice in self.swarm.choices)
        if (wiring := known.get(key)) is None:
            if len(known) >= _MOST_RELATIVES:
                known.clear()
            wiring = known[key] = Wiring(self.swarm.under(chosen))
            wiring._relatives = known
        return wiring

    def start(self) -> Overlay:
        """What runs with no lock file: the likely edges, under this wiring's options."""
        return Overlay(edges=self.start_edges(), choices=self.chosen)

    def choices_in_use(self) -> dict[str, JsonValue]:
        """Its options, without those of choices inside an option that is not chosen."""
        return {choice.name: self.chosen[choice.name] for choice in self.swarm.choices_in_use()}

    def settled_choices(self) -> dict[str, JsonValue]:
        """Its options, with the first for each choice not in use, so that equal graphs have equal
        overlays.
        """
        return {c.name: c.options[0] for c in self.swarm.choices} | self.choices_in_use()

    def _expand(self) -> None:
        links = self.swarm.links
        taken: dict[tuple[object, ...], int] = defaultdict(int)
        wired: dict[tuple[int, str | None], int] = defaultdict(int)
        for index in sorted(range(len(links)), key=lambda i: links[i].potential):
            link = links[index]
            for source, port, targets in self._pairs(link):
                key = (source, port, link.when and link.when.code)
                targets &= ~taken[key]
                if link.potential:
                    targets &= ~(self.fixed_upstream[source] | wired[source, port])
                else:
                    wired[source, port] |= targets
                if targets:
                    taken[key] |= targets
                    fans = self.potential if link.potential else self.fixed
                    fans.append(Fan(index, source, port, targets))

    def _pairs(self, link: Link) -> Iterator[tuple[int, str | None, int]]:
        apart = _apart(link)
        by_type: dict[Type, dict[str | None, int]] = {}
        for source in link.sources:
            result = self.swarm.op(source).result
            if (by_port := by_type.get(result)) is None:
                by_port = by_type[result] = self._targets_by_port(link, result)
            for port, targets in by_port.items():
                yield source, port, targets & ~apart.get(source, 0)

    def _targets_by_port(self, link: Link, value: Type) -> dict[str | None, int]:
        found: dict[str | None, int] = defaultdict(int)
        for target in link.targets:
            ports = ports_for(value, self.swarm.op(target).ports, link.port)
            if ports or link.may_gate:
                found[ports[0] if ports else None] |= 1 << target
        return found

    @cached_property
    def fixed_upstream(self) -> dict[int, int]:
        """For each node, itself and its ancestors by fixed edges."""
        upstream: dict[int, int] = {}
        for node, parents in self._parents.items():
            upstream[node] = 1 << node if node >= 0 else 0
            for parent in parents:
                upstream[node] |= upstream[parent]
        return upstream

    @cached_property
    def _fixed_feeds(self) -> list[list[Feed]]:
        feeds: list[list[Feed]] = [[] for _ in self.swarm.nodes]
        for fan in self.fixed:
            for targets, feed in self._feeds(fan):
                for target in members(targets):
                    feeds[target].append(feed)
        return feeds

    @cached_property
    def _fixed_parents(self) -> list[int]:
        return [mask_of(feed.source for feed in feeds) for feeds in self._fixed_feeds]

    @cached_property
    def _potential_feeds(self) -> dict[tuple[int, int], list[tuple[int, Feed]]]:
        feeds: dict[tuple[int, int], list[tuple[int, Feed]]] = defaultdict(list)
        for fan in self.potential:
            feeds[fan.link, fan.source] += self._feeds(fan)
        return dict(feeds)

    @cached_property
    def _with_lazy_port(self) -> dict[str | None, int]:
        """By a port's name, the nodes at which it is lazy."""
        found: dict[str | None, int] = defaultdict(int)
        for node in range(len(self.swarm.nodes)):
            for port in self.swarm.op(node).ports:
                found[port.name] |= (port.mode == "lazy") << node
        return found

    def _feeds(self, fan: Fan) -> list[tuple[int, Feed]]:
        """A fan's edges as their targets see them, each with those targets."""
        link, lazy = self.swarm.links[fan.link], self._with_lazy_port[fan.port]
        when, position = (
            link.when.code if link.when else None,
            self._positions[fan.link][fan.source],
        )
        return [
            (
                targets,
                Feed(fan.link, position, fan.source, fan.port, when, not link.potential, flag),
            )
            for targets, flag in ((fan.targets & ~lazy, False), (fan.targets & lazy, True))
            if targets
        ]

    def feed(self, edge: Edge) -> Feed | None:
        """A potential edge as its target sees it, or None where the swarm has no such edge."""
        for targets, feed in self._potential_feeds.get((edge.link, edge.source), ()):
            if targets >> edge.target & 1:
                return feed
        return None

    def fixed_dag(self) -> GrowingDag:
        return GrowingDag(self._fixed_parents)

    @cached_property
    def _prior_among_models(self) -> float:
        swarm = self.swarm
        present = set(range(len(swarm.nodes))).difference(swarm.absent)
        return 1 / max(1, sum(swarm.op(node).calls_model for node in present))

    def default_prior(self, target: int) -> float:
        """Edges between agents start sparse, since each one can multiply what a row costs."""
        if target != self.swarm.output and self.swarm.op(target).calls_model:
            return self._prior_among_models
        return 0.5

    def start_edges(self) -> tuple[Edge, ...]:
        """The edges that are on with no lock file."""
        likely = mask_of(n for n in self.order if self.default_prior(n) >= 0.5)
        fans = []
        for fan in self.potential:
            prior = self.swarm.links[fan.link].prior
            if prior is None or prior >= 0.5:
                fans.append(fan if prior else fan._replace(targets=fan.targets & likely))
        return self.acyclic(fans)

    def acyclic(self, fans: Iterable[Fan]) -> tuple[Edge, ...]:
        """The edges of `fans`, taken in order, without those that would close a cycle."""
        dag, edges = self.fixed_dag(), []
        for link, source, _, wanted in fans:
            targets = list(members(wanted & ~dag.upstream(source))) if wanted else []
            dag.connect(source, targets)
            edges += [Edge(link, source, target) for target in targets]
        return tuple(sorted(edges))

    def admit(self, edges: Iterable[Edge]) -> tuple[Edge, ...]:
        """Those of `edges` that exist and, taken in order, close no cycle. Each counts once."""
        known = (edge for edge in dict.fromkeys(edges) if self.feed(edge))
        return self.acyclic(Fan(link, source, None, 1 << target) for link, source, target in known)

    def graph(self, edges: Iterable[Edge], end: int | None = None) -> Graph:
        """The graph in which the potential `edges` are on, up to the output or another `end`."""
        chosen: dict[int, list[Edge]] = defaultdict(list)
        for edge in edges:
            chosen[edge.target].append(edge)
        graph: Graph = {}
        pending = [self.swarm.output if end is None else end]
        while pending:
            if (node := pending.pop()) not in graph:
                feeds = self._fixed_feeds[node]
                if node in chosen:
                    feeds = sorted([*feeds, *filter(None, map(self.feed, chosen[node]))])
                graph[node] = tuple(feeds)
                pending += [feed.source for feed in feeds if feed.source not in graph]
        return graph

    def edge_name(self, edge: Edge) -> str:
        link, nodes = self.swarm.links[edge.link], self.swarm.nodes
        return f"{nodes[edge.source].name} -> {nodes[edge.target].name}{link_suffix(link)}"


def link_suffix(link: Link) -> str:
    port = f".{link.port}" if link.port else ""
    return port + (f" when {{{{ {link.when.code} }}}}" if link.when else "")


def in_order(graph: Graph) -> list[int]:
    """The nodes of a graph, each after all that feed it."""
    parents = {node: [feed.source for feed in feeds] for node, feeds in graph.items()}
    return list(TopologicalSorter(parents).static_order())


def up_to(graph: Graph, end: int) -> Graph:
    """Returns the part of a graph that leads to `end`, behind lazy ports too. `end` comes first."""
    found: Graph = {}
    pending = [end]
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = graph[node]
            pending += [feed.source for feed in graph[node]]
    return found


def always_needed(graph: Graph, end: int) -> set[int]:
    """`end`, and the nodes that must run before it can: all but those behind a lazy port."""
    needed, pending = {end}, [end]
    while pending:
        for feed in graph[pending.pop()]:
            if not feed.lazy and feed.source not in needed:
                needed.add(feed.source)
                pending.append(feed.source)
    return needed
