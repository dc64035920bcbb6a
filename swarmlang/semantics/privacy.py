"""Which parts of a swarm may carry a `private` input, found without running it.

A model or a function can reword what it is given, so no search of a text can tell. What counts is
what a node depends on.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from swarmlang.ir.graph import Function, Link, Op, Swarm
from swarmlang.ir.target import Target
from swarmlang.semantics.chats import answer_label, chats_among
from swarmlang.semantics.fitting import holds
from swarmlang.semantics.templates import as_template, own_templates_of, reads
from swarmlang.semantics.wiring import Wiring, mask_of, members


@dataclass(frozen=True)
class Privacy:
    """What must stay out of lock files and reports. It holds for all edges and options."""

    inputs: frozenset[str]
    nodes: frozenset[int]
    """Each with all that it receives, sends, emits, warns of and fails with."""
    output: bool
    score: bool
    """The errors of the score. Its number is what a job is run for, and is always shown."""
    labels: frozenset[str] = frozenset()
    """Those whose teacher may carry a private input, or that may be a turn of a private chat."""


def privacy_of(
    wiring: Wiring, target: Target | None, takes_input: Callable[[Function], bool]
) -> Privacy:
    """`takes_input` says whether a Python function is handed the row's inputs."""
    swarm, inputs = wiring.swarm, wiring.swarm.private_inputs
    if not inputs:
        return Privacy(inputs, frozenset(), False, False)
    sources = _Sources(swarm, takes_input)
    reading = [sources.read_by(op) for op in swarm.ops]
    first = mask_of(n for n, ops in enumerate(swarm.possible_ops()) if any(reading[i] for i in ops))
    guarded = [sources.read_in_condition(link) for link in swarm.links]
    # A gate carries no value, but that its target ran tells what the condition found.
    successors: dict[int, int] = defaultdict(int)
    for fan in wiring.fixed + wiring.potential:
        successors[fan.source] |= fan.targets
        if guarded[fan.link]:
            first |= fan.targets
    for link in swarm.all_links() if swarm.variants else ():  # types may fit under other options
        targets = mask_of(link.targets)
        successors |= {source: successors[source] | targets for source in link.sources}
        first |= targets * sources.read_in_condition(link)
    nodes = _downstream(first, successors)
    if output := not nodes.isdisjoint([swarm.output, *(v.output for v in swarm.variants)]):
        sources.variables.add("output")
    if target is None:
        return Privacy(inputs, nodes, output, False)
    sources.variables.add("nodes")
    sources.public |= {f"nodes.{n.name}" for at, n in enumerate(swarm.nodes) if at not in nodes}
    labels = frozenset(
        label
        for label, teacher in (target.teachers or {}).items()
        if privacy_of(Wiring(teacher), None, takes_input).output
    )
    if any(chat.private for chat in chats_among(swarm.inputs)):
        read = [label for label in target.labels if label.name not in (target.teachers or {})]
        labels |= set(filter(None, [answer_label(swarm.inputs, read)]))
    if labels:
        sources.variables.add("label")
        sources.public |= {f"label.{c.name}" for c in target.labels if c.name not in labels}
    return Privacy(inputs, nodes, output, sources.read_within(target.score), labels)


def _downstream(first: int, successors: dict[int, int]) -> frozenset[int]:
    """The nodes of `first`, and all that they lead to. Potential edges may form cycles."""
    found, fresh = first, first
    while fresh:
        reached = 0
        for node in members(fresh):
            reached |= successors.get(node, 0)
        fresh = reached & ~found
        found |= fresh
    return frozenset(members(found))


class _Sources:
    """The ways in which code gets at a private input, other than along an edge."""

    def __init__(self, swarm: Swarm, takes_input: Callable[[Function], bool]) -> None:
        self.variables = {"input"}
        self.public = {f"input.{column.name}" for column in swarm.inputs if not column.private}
        self._takes_input = takes_input
        self._has_files = any(
            column.private and (holds(column.type, "file") or holds(column.type, "any"))
            for column in swarm.inputs
        )

    def read_by(self, op: Op) -> bool:
        return (
            any(map(self._read_in, own_templates_of(op)))
            or (op.python is not None and self._takes_input(op.python))
            or (self._has_files and _names_files(op))
            or any(self.read_within(tool.graph) for tool in op.tools)
        )

    def read_within(self, graph: Swarm) -> bool:
        """For a tool or a score, which counts as one piece."""
        return any(map(self.read_by, graph.ops)) or any(map(self.read_in_condition, graph.links))

    def read_in_condition(self, link: Link) -> bool:
        return link.when is not None and self._read_in(as_template(link.when.code))

    def _read_in(self, template: str) -> bool:
        return any(
            name.partition(".")[0] in self.variables for name in reads(template) - self.public
        )


def _names_files(op: Op) -> bool:
    """Whether text may become a `file` here, which is looked up among all the row's files."""
    made = [argument.type for argument in op.arguments if argument.expression]
    made += [tool.parameters for tool in op.tools]
    made += [op.reply_type] if op.calls_model else []
    made += [op.result] if op.value else []
    return any(holds(type_, "file") for type_ in made)
