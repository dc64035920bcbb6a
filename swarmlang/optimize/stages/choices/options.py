"""A swarm's choices as a space of combinations, and each combination as a candidate."""

from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from swarmlang.diagnostics import plural
from swarmlang.ir.graph import Cases, holds_for
from swarmlang.optimize.choosing import without_stale_rules
from swarmlang.optimize.stages.choices.belief import Combination, Floats, Likeness
from swarmlang.optimize.stages.choices.search import PRICE, Costs, Space
from swarmlang.optimize.study import Candidate, Study
from swarmlang.semantics.cases import option_text

MOST_NODES_APART = 8
"""Where more nodes than this each choose a model, the nodes of one op choose together."""
_MOST_FORECAST_NODES = 20_000
_MOST_NAMED = 3


class _Question(NamedTuple):
    """One thing to decide: a choice of the swarm, or the model of some nodes."""

    name: str
    options: tuple[Any, ...]
    now: int
    cases: Cases
    """Where it matters."""
    nodes: tuple[str, ...] = ()
    """The paths of the nodes whose model it is, for a `choose` that is made node by node."""


class Options:
    """The choices that can change what a candidate runs.

    In a combination, a choice that doesn't matter there has the index after its last option.
    """

    def __init__(self, study: Study, current: Candidate) -> None:
        self._study, self._current = study, current
        self._chosen = {choice.name: choice.chosen for choice in study.swarm.choices}
        dropped = self._dropped_nodes()
        self._questions = [*self._choices(dropped), *self._models(dropped)]
        models = [study.evaluator.gateway.models[name] for name in study.swarm.model_names()]
        prices = [model.price(1, 1) for model in models]
        self._in_dollars, self._all_free = None not in prices and any(prices), set(prices) == {0}
        self.candidate = cache(self._candidate)
        self._forecast = cache(self._forecast_of)

    def __bool__(self) -> bool:
        return bool(self._questions)

    def _dropped_nodes(self) -> set[int]:
        """The nodes that the candidate's edges leave unused, whatever is chosen."""
        study, swarm = self._study, self._study.swarm
        dropped = set(range(len(swarm.nodes))).difference(swarm.absent)
        for shape in swarm.shapes():
            overlay = study.choosing(self._current, "", shape.chosen).overlay
            dropped -= study.wiring.under(overlay.choices).graph(overlay.edges).keys()
            if not dropped:
                break
        return dropped

    def _choices(self, dropped: set[int]) -> list[_Question]:
        swarm = self._study.swarm
        felt = {
            name
            for variant in swarm.variants
            if variant.links or variant.output is not None or variant.nodes.keys() - dropped
            for case in variant.cases
            for name in case
        }
        return [
            _Question(choice.name, choice.options, choice.chosen, choice.cases)
            for choice in swarm.choices
            if choice.name in felt
        ]

    def _models(self, dropped: set[int]) -> list[_Question]:
        swarm = self._study.swarm
        ops: dict[int, list[tuple[int | None, Cases]]] = defaultdict(list)
        for variant in swarm.variants:
            for node, index in variant.nodes.items():
                ops[node].append((index, variant.cases))
        offers = [
            (path, op, cases)
            for node in sorted(set(range(len(swarm.nodes))) - dropped)
            for index, cases in ops.get(node, [(swarm.nodes[node].op, ({},))])
            if index is not None
            for path, op in swarm.ops[index].by_path(swarm.nodes[node].name).items()
            if len(op.models) > 1
        ]
        together = len({node for node, _, _ in offers}) > MOST_NODES_APART
        found: dict[tuple[str, tuple[str, ...]], _Question] = {}
        for name, op, cases in offers:
            now = self._current.tuning(name).model
            owner, place = (
                op.name if together else name,
                op.models.index(now) if now in op.models else 0,
            )
            old = found.get((owner, op.models), _Question(f"{owner}.model", op.models, place, ()))
            more = tuple(case for case in cases if case not in old.cases)
            found[owner, op.models] = old._replace(cases=old.cases + more, nodes=(*old.nodes, name))
        return list(found.values())

    def space(self) -> Space:
        questions = self._questions
        families = [question.options for question in questions]
        likeness = Likeness(
            [_ranks(q.options) for q in questions], list(map(families.index, families))
        )
        sizes = [len(question.options) for question in questions]
        space = Space(
            sizes, likeness, self._settled(tuple(q.now for q in questions)), self._settled
        )
        can_forecast = sum(sizes) * len(self._study.swarm.nodes) <= _MOST_FORECAST_NODES
        return space._replace(guess=cache(self._guess)) if can_forecast else space

    def _settled(self, combination: Combination) -> Combination:
        pairs = [(q, i % len(q.options)) for q, i in zip(self._questions, combination, strict=True)]
        chosen = self._chosen | {q.name: index for q, index in pairs if not q.nodes}
        return tuple(i if holds_for(q.cases, chosen) else len(q.options) for q, i in pairs)

    def _candidate(self, combination: Combination) -> Candidate:
        study, pairs = self._study, zip(self._questions, combination, strict=True)
        taken = [(q, q.options[index]) for q, index in pairs if index < len(q.options)]
        changed = [f"{q.name} = {option_text(o, 24)}" for q, o in taken if o != q.options[q.now]]
        said = ", ".join(changed) if len(changed) <= _MOST_NAMED else plural(len(changed), "change")
        name = f"choices, {said or 'no change'}"
        candidate = study.choosing(
            self._current, name, {q.name: o for q, o in taken if not q.nodes}
        )
        swarm = study.wiring.under(candidate.overlay.choices).swarm
        ops = {p: op for n in swarm.nodes for p, op in swarm.ops[n.op].by_path(n.name).items()}
        models = {
            path: {"model": None if model == question.options[0] else model}
            for question, model in taken
            for path in question.nodes
            if path in ops and ops[path].models == question.options
        }
        overlay = candidate.tuned(name, models).overlay
        overlay = without_stale_rules(study.wiring, self._current.overlay, overlay)
        return Candidate(name, overlay, candidate.odds)

    def price(self, usd: float | None, calls: float) -> float:
        """The cost that the search saves: dollars where all are known, and else paid calls."""
        if self._in_dollars:
            return usd or 0.0
        return 0.0 if usd == 0 and not self._all_free else calls

    def _forecast_of(self, combination: Combination) -> Floats:
        study, overlay = self._study, self.candidate(combination).overlay
        graph = study.wiring.under(overlay.choices).graph(overlay.edges)
        row = study.costing.under(overlay.choices).forecast(graph, overlay.tunings)
        calls = row.calls.likely
        return np.array([self.price(row.usd, calls), row.usd or 0, calls, row.seconds])

    def _guess(self, combination: Combination) -> Costs:
        """The forecast for the start, plus what each option adds to it alone."""
        start = tuple(question.now for question in self._questions)
        total = least = base = self._forecast(self._settled(start))
        for at, option in enumerate(combination):
            if option not in (start[at], len(self._questions[at].options)):
                alone = self._forecast(self._settled((*start[:at], option, *start[at + 1 :])))
                total, least = total + alone - base, np.minimum(least, alone)
        costs = np.maximum(total, least / 10).tolist()
        return dict(zip((PRICE, "usd", "calls", "seconds"), costs, strict=True))


def _ranks(options: tuple[Any, ...]) -> Floats | None:
    """Each number's place among three or more, and a distant place for where it doesn't matter."""
    if len(options) < 3 or not all(type(option) in (int, float) for option in options):
        return None
    return np.append(np.argsort(np.argsort(options)) / (len(options) - 1), 9.0)
