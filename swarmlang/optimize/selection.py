"""Chooses among candidates on the validation rows."""

import math
from collections.abc import Sequence
from statistics import pstdev
from typing import NamedTuple

from swarmlang.evaluate.statistics import Scale
from swarmlang.evaluate.summary import Summary
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import Target
from swarmlang.optimize import goal
from swarmlang.optimize.cost import Cost, common_unit, dearer_in, sort_keys
from swarmlang.optimize.frontier import Frontier, Point
from swarmlang.optimize.study import Candidate, Study

CHANCE_TO_SPEND_MORE = 0.1
"""How often luck may be allowed to raise the bill. All the candidates share this."""
CHANCE_TO_SAVE_LESS = 0.25
"""The same for each graph that is dearer than a rival, but not dearer than the one in use."""


class Judged(NamedTuple):
    candidate: Candidate
    validation: Summary
    cost: Cost
    allowed: bool
    """Whether it meets `subject_to`."""
    is_safe: bool
    """Whether it does so with room for the luck of the rows."""
    evidence: Summary
    """The validation rows, and any more that were run to settle whether its lead is luck."""


def judge(study: Study, candidate: Candidate, summary: Summary) -> Judged:
    cost, target = Cost.of(summary, candidate.overlay, study.swarm), study.evaluator.target
    if candidate.survey:  # it was measured on more rows than these
        allowed = is_safe = candidate.survey.allowed
    else:
        allowed, is_safe = (is_allowed(summary, target, m) for m in (0, goal.LIMIT_MARGIN))
    return Judged(candidate, summary, cost, allowed, allowed and is_safe, summary)


def is_allowed(summary: Summary, target: Target, margin: float = 0) -> bool:
    """Whether the rows' mean costs meet `subject_to`, when `margin` standard errors higher."""
    if target.subject_to is None:
        return True
    means: dict[str, float | None] = {}
    for name in ("calls", "usd", "seconds"):
        if (mean := getattr(summary, f"{name}_per_row")) is not None and margin:
            costs = [getattr(run, name) for run in summary.runs]
            mean += margin * pstdev(costs) / math.sqrt(len(costs))
        means[name] = mean and round(mean, 12)
    return goal.meets_limit(target, means)


def breaks_limit(summary: Summary, target: Target) -> bool:
    """Whether these rows fail `subject_to` by more than their luck would explain."""
    margins = (0, goal.LIMIT_MARGIN, -goal.LIMIT_MARGIN)
    return not any(is_allowed(summary, target, margin) for margin in margins)


def costs_in_words(summary: Summary) -> str:
    """The means that `subject_to` reads."""
    usd = "" if summary.usd_per_row is None else f", ${summary.usd_per_row:.2g}"
    return f"{summary.calls_per_row:.3g} calls{usd} and {summary.seconds_per_row:.2g} s a row"


def _within_limit(judged: Sequence[Judged]) -> list[Judged]:
    """Those that will meet `subject_to` on new rows, or else those that did on these."""
    return [e for e in judged if e.is_safe] or [e for e in judged if e.allowed]


def cheapest_as_good(
    judged: Sequence[Judged], bar: float, reference: Summary | None, scale: Scale, tolerance: float
) -> Judged | None:
    """The cheapest candidate that reaches `bar`. `reference` is the graph that set it."""
    allowed = _by_cost(_within_limit(judged), scale)
    unit = common_unit([entry.cost for entry in allowed])
    savings = [
        goal.Saving(
            entry.cost.amount(unit),
            scale.share(entry.validation.score - bar),
            scale.share(entry.validation.error_of_gain(reference)),
        )
        for entry in allowed
    ]
    index = goal.cheapest_as_good(savings, tolerance)
    return None if index is None else allowed[index]


def best(judged: Sequence[Judged], in_use: Overlay, scale: Scale, tolerance: float) -> Judged:
    """The cheapest candidate that ties with the best score which is not put down to luck.

    It goes from cheap to dear. A higher score counts if its graph is the one in use, costs about
    the same as the choice so far, or leads that choice by more than luck would explain.

    Where none meets `subject_to` it is the cheapest of all, from which a later stage may get there.
    """
    allowed = _within_limit(judged)
    if not allowed:
        return _by_cost(judged, scale)[0]
    current = next((entry for entry in judged if entry.candidate.overlay == in_use), None)
    rivals = sum(entry.candidate.best_of for entry in allowed) - 1

    def counts(entry: Judged, choice: Judged) -> bool:
        if entry is current or not dearer_in(entry.cost, choice.cost):
            return True
        spends_more = current is None or dearer_in(entry.cost, current.cost)
        limit = CHANCE_TO_SPEND_MORE / rivals if spends_more else CHANCE_TO_SAVE_LESS
        return entry.evidence.chance_of_lead(choice.evidence) < limit

    ranked = _by_cost(allowed, scale)
    choice, top = ranked[0], ranked[0].validation.score
    for entry in ranked[1:]:
        if entry.validation.score > top and counts(entry, choice):
            top = entry.validation.score
            choice = next(e for e in ranked if scale.share(top - e.validation.score) <= tolerance)
    return choice


def unproven_leader(
    judged: Sequence[Judged], choice: Judged, scale: Scale, tolerance: float
) -> Judged | None:
    """The allowed candidate that scored highest, if `choice` was made in spite of its lead."""
    ahead = [
        entry
        for entry in _within_limit(judged)
        if scale.share(entry.validation.score - choice.validation.score) > tolerance
    ]
    return max(ahead, key=lambda entry: scale.relative(entry.validation.score), default=None)


def validated_frontier(study: Study, judged: Sequence[Judged], kept: Overlay) -> Frontier:
    """The frontier of the candidates and the single agents that ran on the validation rows."""
    front = undominated(judged, study.scale)
    shown = [
        (e, False) for e in judged if e.candidate.overlay == kept or any(e is f for f in front)
    ]
    there = {(entry.candidate.name, entry.validation.score) for entry, _ in shown}
    for name, summary in study.singles.items():
        if (name, summary.score) not in there:
            shown.append((judge(study, Candidate(name, Overlay()), summary), True))
    unit = common_unit([entry.cost for entry, _ in shown])
    points = [
        Point(
            entry.candidate.name,
            entry.validation.score,
            entry.cost.amount(unit),
            entry.cost.calls,
            entry.cost.usd,
            entry.allowed,
            entry.validation.rows,
            is_single,
            not is_single and entry.candidate.overlay == kept,
        )
        for entry, is_single in shown
    ]
    return Frontier(
        sorted(points, key=lambda p: (p.cost, -p.score)), unit, "on the validation rows"
    )


def undominated(judged: Sequence[Judged], scale: Scale) -> list[Judged]:
    """The candidates that no other beats at the same cost or less, from cheap to dear."""
    front: list[Judged] = []
    # Only the first unit counts here, so a few more tokens don't make another point.
    for entry in _by_cost(judged, scale, keys=2):
        if not front or scale.share(entry.validation.score - front[-1].validation.score) > 0:
            front.append(entry)
    return front


def _by_cost(judged: Sequence[Judged], scale: Scale, keys: int | None = None) -> list[Judged]:
    """From cheap to dear; at one cost the higher score is first, and then the earlier entry."""
    pairs = zip(sort_keys([entry.cost for entry in judged]), judged, strict=True)
    ranked = sorted(pairs, key=lambda p: (p[0][:keys], -scale.relative(p[1].validation.score)))
    return [entry for _, entry in ranked]
