"""Finds the nodes of a swarm that do what a teacher's nodes do, so that one call serves both.

A call is known by its request and its `Draw`, which holds the name of its node. So a teacher's node
that runs under its twin's name makes the very call that the twin makes, and it is paid for once.
"""

from collections.abc import Iterable, Mapping
from functools import cache

from swarmlang.contracts import Provider
from swarmlang.ir.graph import Node, Op, Swarm
from swarmlang.ir.overlay import UNTUNED, Tuning
from swarmlang.ir.target import teacher_node
from swarmlang.runtime.nodes.model import model_of
from swarmlang.semantics.wiring import Graph, Wiring, in_order

_NO_PART_OF_A_CALL = {"name": "", "about": None, "tune": True, "models": ()}


class Twins:
    """Pairs the nodes of one teacher with nodes of the swarm.

    No node is taken twice, so the teacher's replicas stay independent draws.
    """

    def __init__(
        self,
        label: str,
        teacher: Swarm,
        wiring: Wiring,
        models: Mapping[str, Provider],
        preferred: object = None,
    ) -> None:
        """Among equals, the node that is named `preferred` is taken, and else the first."""
        self._teacher, self._swarm, self._models = Wiring(teacher), wiring, models
        self.graph = self._teacher.graph(self._teacher.start_edges())
        """The teacher's nodes that run."""
        self._ops_are_alike = cache(self._compare_ops)
        self.pairs = self._of_one_agent(teacher_node(label), preferred)
        """For a node of the teacher, its twin in the swarm."""
        for own in sorted(self.graph.keys() - self.pairs.keys()):
            free = (node for node in self._alike(own) if node not in self.pairs.values())
            if (twin := next(free, None)) is not None:
                self.pairs[own] = twin

    def renamed(self) -> Swarm:
        """Returns the teacher, with each node under the name of its twin."""
        teacher, theirs = self._teacher.swarm, self._swarm.swarm.nodes
        nodes = [
            Node(name=theirs[self.pairs[own]].name, op=node.op) if own in self.pairs else node
            for own, node in enumerate(teacher.nodes)
        ]
        return teacher.model_copy(update={"nodes": tuple(nodes)})

    def always_teaching(self) -> set[int]:
        """Returns the nodes of the swarm that together are the teacher, on any choice of models."""
        twins, swarm = set(self.pairs.values()), self._swarm.swarm
        is_whole = len(twins) == len(self.graph)
        return twins if is_whole and all(len(swarm.op(n).models) < 2 for n in twins) else set()

    def sharing_calls(self, graph: Graph, tunings: Mapping[str, Tuning]) -> set[int]:
        """Returns the nodes of one graph of the swarm whose calls the teacher has made already."""
        swarm, same = self._swarm.swarm, dict[int, int]()
        for own in in_order(self.graph):
            if (twin := self.pairs.get(own)) is None or twin not in graph:
                continue
            op, tuning = self._teacher.swarm.op(own), tunings.get(swarm.nodes[twin].name, UNTUNED)
            heard = [(same.get(feed.source), feed.port, feed.when) for feed in self.graph[own]]
            if (
                heard == [(feed.source, feed.port, feed.when) for feed in graph[twin]]
                and tuning.model_copy(update={"model": None}) == UNTUNED
                and (not op.calls_model or self._offers(op, [model_of(swarm.op(twin), tuning)]))
            ):
                same[own] = twin
        return set(same.values())

    def _of_one_agent(self, root: str, preferred: object) -> dict[int, int]:
        """Pairs nodes by their paths, within the node or agent that is most like the teacher."""
        teacher, swarm = self._teacher.swarm, self._swarm.swarm
        paths = {own: teacher.nodes[own].name.removeprefix(root) for own in self.graph}
        by_name = {node.name: index for index, node in enumerate(swarm.nodes)}

        def around(last: int) -> dict[int, int]:
            stem = swarm.nodes[last].name.removesuffix(paths[teacher.output])
            found = {own: by_name.get(stem + path) for own, path in paths.items()}
            return {a: b for a, b in found.items() if b is not None and self._are_alike(a, b)}

        def rank(last: int) -> tuple[int, bool, int]:
            is_preferred = swarm.nodes[last].name == preferred
            return len(around(last)), is_preferred, -len(swarm.op(last).models)

        best = max(self._alike(teacher.output), key=rank, default=None)
        return {} if best is None else around(best)

    def _alike(self, own: int) -> Iterable[int]:
        return (node for node in range(len(self._swarm.swarm.nodes)) if self._are_alike(own, node))

    def _are_alike(self, own: int, node: int) -> bool:
        """Says whether two nodes have the same op, and as many fixed edges into it."""
        ops = self._teacher.swarm.nodes[own].op, self._swarm.swarm.nodes[node].op
        if not self._ops_are_alike(*ops):
            return False
        return sum(feed.fixed for feed in self.graph[own]) == len(self._swarm.graph((), node)[node])

    def _compare_ops(self, own: int, theirs: int) -> bool:
        a, b = self._teacher.swarm.ops[own], self._swarm.swarm.ops[theirs]
        if a.model_copy(update=_NO_PART_OF_A_CALL) != b.model_copy(update=_NO_PART_OF_A_CALL):
            return False
        return not a.calls_model or self._offers(a, b.models)

    def _offers(self, op: Op, models: Iterable[str]) -> bool:
        """Says whether the op's model is among `models`, under any name that the spec gives it."""
        wanted, *offered = (self._models[n].traits.identity or n for n in (op.models[0], *models))
        return wanted in offered


def with_changed_ops(swarm: Swarm, nodes: set[int], **changes: object) -> Swarm:
    """Returns the swarm with changes to the ops of these nodes, and not of their replicas."""
    ops, changed = list(swarm.ops), list(swarm.nodes)
    for node in sorted(nodes):
        changed[node] = Node(name=swarm.nodes[node].name, op=len(ops))
        ops.append(swarm.op(node).model_copy(update=changes))
    return swarm.model_copy(update={"ops": tuple(ops), "nodes": tuple(changed)})
