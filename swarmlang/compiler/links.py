"""Turns an edge statement into links between nodes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from swarmlang.compiler.conditions import constants_in
from swarmlang.compiler.expressions import evaluate
from swarmlang.compiler.findings import CompileError, check_distinct
from swarmlang.compiler.types import Signature
from swarmlang.compiler.values import (
    AgentRef,
    Module,
    NodeRef,
    PortRef,
    Recipe,
    Scope,
    describe,
    leaves,
)
from swarmlang.diagnostics import Span, suggest
from swarmlang.syntax import tree

_End = NodeRef | AgentRef | PortRef


@dataclass(frozen=True, eq=False)
class LinkDraft:
    """A link whose `when` has not been checked yet, since that needs its sources' types."""

    sources: tuple[int, ...]
    targets: tuple[int, ...]
    potential: bool
    span: Span
    """The arrow, which the links of one step of a statement share."""
    module: Module
    port: str | None = None
    when: tree.Code | None = None
    prior: float | None = None
    apart: tuple[tuple[int, ...], ...] = ()
    constants: dict[str, Any] = field(default_factory=dict)
    """The compile-time values that `when` reads."""
    path: str = ""
    """The agent whose statement made it."""


def draft_links(
    statement: tree.Edges, scope: Scope, signature: Callable[[int], Signature]
) -> list[LinkDraft]:
    when, prior = _modifiers(statement, scope)
    constants = constants_in(when, scope) if when else {}
    ends = [_ends(side, scope) for side in statement.ends]
    for end in ends[0]:
        if isinstance(end, PortRef):
            inside = end.owner.members if isinstance(end.owner, AgentRef) else ()
            hint = suggest(end.port.text, inside, "nodes") or "an edge starts at a node, not a port"
            raise CompileError(
                end.port.span, f"`{end.owner.name}` has no node `{end.port.text}`", hint
            )
    links = []
    for (left, right), arrow in zip(pairwise(ends), statement.arrows, strict=True):
        sources, potential = [_source(end) for end in left], arrow.text == "~>"
        by_port: dict[str | None, list[NodeRef]] = defaultdict(list)
        for end in right:
            by_port[end.port.text if isinstance(end, PortRef) else None] += _targets(end, signature)
        links += [
            LinkDraft(
                _indices(sources),
                _indices(targets),
                potential,
                arrow.span,
                scope.module,
                port,
                when,
                prior if potential else None,
                _apart(sources, targets),
                constants,
                scope.path,
            )
            for port, targets in by_port.items()
            if sources
        ]
    return links


def _modifiers(statement: tree.Edges, scope: Scope) -> tuple[tree.Code | None, float | None]:
    whens = [modifier for modifier in statement.modifiers if isinstance(modifier, tree.Code)]
    priors = [
        modifier.value for modifier in statement.modifiers if isinstance(modifier, tree.Prior)
    ]
    for word, found in (("when", whens), ("prior", priors)):
        check_distinct("the word", [(word, modifier.span) for modifier in found])
    if whens and len(statement.arrows) > 1:
        hint = "give the conditional edge a line of its own"
        raise CompileError(whens[0].span, "it is unclear which arrow this `when` is for", hint)
    if not priors:
        return next(iter(whens), None), None
    if all(arrow.text == "->" for arrow in statement.arrows):
        hint = "write `~>` to let the optimizer keep or drop it"
        raise CompileError(priors[0].span, "a fixed edge has no prior", hint)
    prior = scope.pick(evaluate(priors[0], scope), "prior")
    if type(prior) not in (int, float) or not 0 <= prior <= 1:
        message = f"a prior is a probability from 0 to 1, not {describe(prior)}"
        raise CompileError(priors[0].span, message)
    return next(iter(whens), None), float(prior)


def _ends(side: tree.List, scope: Scope) -> list[_End]:
    ends = []
    for item in side.items:
        for end in leaves(scope.pick(evaluate(item, scope), "edge")):
            scope.module.findings.spend(item.span)
            if not isinstance(end, _End):
                hint = (
                    f"bind it to a name first: name = {end.name}()"
                    if isinstance(end, Recipe)
                    else None
                )
                raise CompileError(
                    item.span, f"an edge joins nodes, and this is {describe(end)}", hint
                )
            ends.append(end)
    return ends


def _source(end: _End) -> NodeRef:
    owner = end.owner if isinstance(end, PortRef) else end
    return owner.output if isinstance(owner, AgentRef) else owner


def _targets(end: _End, signature: Callable[[int], Signature]) -> list[NodeRef]:
    if not isinstance(end, PortRef):
        return [*end.entries] if isinstance(end, AgentRef) else [end]
    owner, name = end.owner, end.port.text
    ports = {
        n: [port.name for port in signature(n.index).ports] for n in _targets(owner, signature)
    }
    if having := [node for node, names in ports.items() if name in names]:
        return having
    known = [port for names in ports.values() for port in names]
    noun = "port"
    if isinstance(owner, AgentRef):
        known, noun = [*owner.members, *known], "node or port"
    raise CompileError(
        end.port.span, f"`{owner.name}` has no {noun} `{name}`", suggest(name, known)
    )


def _indices(nodes: list[NodeRef]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(node.index for node in nodes))


def _apart(sources: list[NodeRef], targets: list[NodeRef]) -> tuple[tuple[int, ...], ...]:
    shared = ({node.family for node in sources} & {node.family for node in targets}) - {None}
    families: dict[int | None, list[NodeRef]] = defaultdict(list)
    for node in sources + targets:
        if node.family in shared:
            families[node.family].append(node)
    return tuple(_indices(family) for family in families.values())
