"""What lazy ports need to know before a row runs: who gives a confidence, and what sources cost."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from swarmlang.contracts import Rate
from swarmlang.ir.graph import Op, Swarm
from swarmlang.ir.overlay import UNTUNED, Tuning
from swarmlang.runtime.nodes.model import model_of
from swarmlang.runtime.results import NodeResult
from swarmlang.semantics.fitting import fits
from swarmlang.semantics.wiring import Feed, Graph, Wiring, members, up_to

_TYPICAL_READ, _TYPICAL_WRITTEN = 500, 200
_USD_PER_COMPUTE = 1e-9
"""Ranks unpriced models by size, and below hosted ones: at 8 billion, $0.008 a million tokens."""
_USD_PER_FREE_CALL = 1e-12


class Consulted(NamedTuple):
    """The nodes whose confidence a lazy port may read, whichever potential edges are on."""

    callers: frozenset[str] = frozenset()
    """The names of those that call a model, and so ask it for its confidence."""
    relays: frozenset[int] = frozenset()
    """Those with no model, which pass on the confidence of a value that they received."""


def consulted_in(wiring: Wiring) -> Consulted:
    swarm = wiring.swarm
    if not any(op.has_lazy_port for op in swarm.ops):
        return Consulted()
    feeders: dict[int, set[int]] = {}
    found: set[int] = set()
    for fan in (*wiring.fixed, *wiring.potential):
        for target in members(fan.targets) if fan.port else ():
            op = swarm.op(target)
            if op.calls_model:
                continue
            if any(port.name == fan.port and port.mode == "lazy" for port in op.ports):
                found.add(fan.source)
            if fits(swarm.op(fan.source).result.present, op.result.present):
                feeders.setdefault(target, set()).add(fan.source)
    pending = list(found)
    while pending:
        new = feeders.get(pending.pop(), set()) - found
        found |= new
        pending += new
    callers = {node for node in found if swarm.op(node).calls_model}
    return Consulted(frozenset(swarm.nodes[n].name for n in callers), frozenset(found - callers))


def relayed_confidence(
    result: NodeResult, feeds: tuple[Feed, ...], results: Mapping[int, NodeResult]
) -> float | None:
    """The highest confidence among the nodes that sent a node the one value that it emits."""
    if len(result.values) != 1:
        return None
    asked = {source for wave in result.waves for source in wave}
    senders = [results.get(f.source) for f in feeds if f.port and (not f.lazy or f.source in asked)]
    return max(
        (
            sender.confidence
            for sender in senders
            if sender and sender.confidence is not None and sender.values == result.values
        ),
        default=None,
    )


def source_costs(
    swarm: Swarm, graph: Graph, tunings: Mapping[str, Tuning], rate: Callable[[str], Rate]
) -> dict[int, float]:
    """`Source.cost` for each node of a graph that feeds a lazy port."""
    sources = {feed.source for feeds in graph.values() for feed in feeds if feed.lazy}
    needs = {source: up_to(graph, source) for source in sources}
    rate = cache(rate)
    calls = {
        node: [
            (count, _usd(op, rate(model_of(op, tunings.get(path, UNTUNED)))))
            for path, op, count in _calls(swarm.nodes[node].name, swarm.op(node))
        ]
        for node in set[int]().union(*needs.values())
    }
    # An unknown price is never taken to be a low one.
    known = [usd for made in calls.values() for _, usd in made if usd]
    unknown = max(known, default=1.0)
    own = {
        node: sum(n * (unknown if usd is None else usd or _USD_PER_FREE_CALL) for n, usd in made)
        for node, made in calls.items()
    }
    # Summed in order of size, so that sources that make the same calls tie exactly.
    return {source: sum(sorted(own[n] for n in nodes), 0.0) for source, nodes in needs.items()}


def _calls(path: str, op: Op) -> list[tuple[str, Op, int]]:
    """The nodes that call a model when this one runs, and how often. Each tool counts once."""
    calls = [(path, op, 1)] if op.calls_model else []
    for tool in op.tools:
        for node in tool.graph.nodes:
            calls += _calls(f"{path}/{tool.name}/{node.name}", tool.graph.ops[node.op])
    return [(inner_path, inner, count * op.samples) for inner_path, inner, count in calls]


def _usd(op: Op, rate: Rate) -> float | None:
    """What a typical call of an op costs, or else what stands for that."""
    written = min(_TYPICAL_WRITTEN, op.max_tokens or _TYPICAL_WRITTEN)
    price = rate.price
    usd = (_TYPICAL_READ * price.input + written * price.output) / 1e6 if price else None
    if not usd and rate.billions:
        return (_TYPICAL_READ + written) * rate.billions * _USD_PER_COMPUTE
    return usd
