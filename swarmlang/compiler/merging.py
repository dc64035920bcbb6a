"""Merges the graphs that a swarm's choices can make into one `Swarm` with variants.

Nodes are matched by name, and links by the statement that made them. So `panel[0]` and
`panel[0] ~> vote` are the same node and edge whether `panel` has three members or five, and what
is learned or cached for them holds under both options.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any, NamedTuple

from swarmlang.compiler.picks import Case, ChoiceRef
from swarmlang.ir.graph import NO_LINK, Choice, Link, Node, Op, Swarm, Variant
from swarmlang.semantics.cases import Pairs, simplified

_Slot = tuple[str, int]
"""A node, a link or the output: its kind and its index."""


class Shape(NamedTuple):
    """The graph under one combination of the options that decide which nodes and edges exist."""

    swarm: Swarm
    """With the first of each node's and each link's own options."""
    node_ops: list[list[tuple[Case, int]]]
    """For each node, its op under each combination of its own options."""
    links: list[list[tuple[Case, Link]]]
    link_keys: list[Hashable]
    """Equal for the links that one statement makes in different shapes."""


class Merged(NamedTuple):
    swarm: Swarm
    nodes: list[list[int]]
    """For each shape, where its nodes are in the swarm."""
    links: list[list[int]]


def merge(shapes: list[tuple[Case, Shape]]) -> Merged:
    first = shapes[0][1]
    if len(shapes) == 1 and {*map(len, first.node_ops), *map(len, first.links)} == {1}:
        swarm = first.swarm
        return Merged(swarm, [[*range(len(swarm.nodes))]], [[*range(len(swarm.links))]])
    return _Merger(shapes).merged()


class _Merger:
    def __init__(self, shapes: list[tuple[Case, Shape]]) -> None:
        self._shapes = shapes
        names = dict.fromkeys(node.name for _, shape in shapes for node in shape.swarm.nodes)
        self._node_index = {name: index for index, name in enumerate(names)}
        self._link_places, self._link_count = _aligned([shape.link_keys for _, shape in shapes])
        self._ops: list[Op] = []
        self._op_index: dict[str, int] = {}
        self._names: dict[ChoiceRef, str] = {}
        self._sizes: dict[str, int] = {}
        self._asked_where: dict[str, set[Pairs]] = defaultdict(set)
        self._holds: dict[_Slot, dict[Any, set[Pairs]]] = defaultdict(lambda: defaultdict(set))
        """For each slot, each thing that it can hold, and where it does."""
        self._simplest = cache(lambda conditions: simplified(conditions, self._sizes))

    def merged(self) -> Merged:
        node_places = [
            self._add(case, shape, places)
            for (case, shape), places in zip(self._shapes, self._link_places, strict=True)
        ]
        # An absent node keeps an op, so that every index means something.
        usual = {
            slot: next(value for value in values if value is not None)
            for slot, values in self._holds.items()
        }
        swarm = self._shapes[0][1].swarm.model_copy(
            update={
                "ops": tuple(self._ops),
                "nodes": tuple(
                    Node(name=name, op=usual["node", index])
                    for name, index in self._node_index.items()
                ),
                "links": tuple(usual["link", index] for index in range(self._link_count)),
                "choices": tuple(
                    Choice(
                        name=name,
                        options=tuple(choice.options),
                        cases=self._simplest(frozenset(self._asked_where[name])),
                    )
                    for choice, name in self._names.items()
                ),
                "variants": self._variants(),
            }
        )
        return Merged(swarm.under({}), node_places, self._link_places)

    def _add(self, case: Case, shape: Shape, link_places: list[int]) -> list[int]:
        """Notes what each slot holds in this shape. Returns where its nodes are in the swarm."""
        here, swarm = self._condition(frozenset(), case), shape.swarm
        places = [self._node_index[node.name] for node in swarm.nodes]
        ops = list(map(self._index_of, swarm.ops))
        for node, place, own in zip(swarm.nodes, places, shape.node_ops, strict=True):
            for inner, op in own:
                named = {choice.at_node(node.name): option for choice, option in inner.items()}
                self._holds["node", place][ops[op]].add(self._condition(here, named))
        for place, links in zip(link_places, shape.links, strict=True):
            for inner, link in links:
                self._holds["link", place][_moved(link, places)].add(self._condition(here, inner))
        for place in set(range(len(self._node_index))) - set(places):
            self._holds["node", place][None].add(here)
        for place in set(range(self._link_count)) - set(link_places):
            self._holds["link", place][NO_LINK].add(here)
        self._holds["output", 0][places[swarm.output]].add(here)
        return places

    def _index_of(self, op: Op) -> int:
        if (index := self._op_index.setdefault(op.model_dump_json(), len(self._ops))) == len(
            self._ops
        ):
            self._ops.append(op)
        return index

    def _condition(self, around: Pairs, case: Case) -> Pairs:
        for choice, option in case.items():
            if choice not in self._names:
                name, count = choice.name or "", 1
                while name in self._sizes:
                    count += 1
                    name = f"{choice.name} #{count}"
                self._names[choice], self._sizes[name] = name, len(choice.options)
            self._asked_where[self._names[choice]].add(around)
            around |= {(self._names[choice], option)}
        return around

    def _variants(self) -> tuple[Variant, ...]:
        """One for each distinct condition, with all the slots that it fills."""
        filled: dict[str, dict[str, Any]] = {}
        for (kind, index), values in sorted(self._holds.items()):
            for value, conditions in values.items() if len(values) > 1 else ():
                cases = self._simplest(frozenset(conditions))
                fields = filled.setdefault(str(cases), {"cases": cases, "nodes": {}, "links": {}})
                if kind == "output":
                    fields["output"] = value
                else:
                    fields[f"{kind}s"][index] = value
        return tuple(Variant(**fields) for fields in filled.values())


def _moved(link: Link, places: list[int]) -> Link:
    def moved(nodes: Iterable[int]) -> tuple[int, ...]:
        return tuple(places[node] for node in nodes)

    ends = {"sources": moved(link.sources), "targets": moved(link.targets)}
    return link.model_copy(update=ends | {"apart": tuple(map(moved, link.apart))})


def _aligned(sequences: list[list[Hashable]]) -> tuple[list[list[int]], int]:
    """Fits all the sequences into one, each in its own order, since that is the order in which
    values arrive. Returns the places of each one's items, and the length of the whole.
    """
    keys: list[Hashable] = []
    slots: list[int] = []
    taken: list[list[int]] = []
    for sequence in sequences:
        taken.append([])
        at = 0
        for key in sequence:
            try:
                at = keys.index(key, at)
            except ValueError:
                keys.insert(at, key)
                slots.insert(at, len(slots))
            taken[-1].append(slots[at])
            at += 1
    place = {slot: index for index, slot in enumerate(slots)}
    return [[place[slot] for slot in own] for own in taken], len(slots)
