"""Chooses among candidates on the validation rows."""

from collections.abc import Sequence
from typing import NamedTuple

from swarmlang.diagnostics import SwarmError
from swarmlang.evaluate.statistics import TOLERANCE, Scale
from swarmlang.evaluate.summary import Summary
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import Target
from swarmlang.optimize.cost import Cost, dearer_in, sort_keys
from swarmlang.optimize.study import Candidate, Study
from swarmlang.semantics.templates import expression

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
    evidence: Summary
    """The validation rows, and any more that were run to settle whether its lead is luck."""


def judge(study: Study, candidate: Candidate, summary: Summary) -> Judged:
    cost = Cost.of(summary, candidate.overlay, study.swarm)
    return Judged(candidate, summary, cost, is_allowed(summary, study.evaluator.target), summary)


def is_allowed(summary: Summary, target: Target) -> bool:
    """Whether the rows' mean costs meet `subject_to`."""
    if target.subject_to is None:
        return True
    means = {
        "calls": summary.calls_per_row,
        "usd": summary.usd_per_row,
        "seconds": summary.seconds_per_row,
    }
    try:
        return bool(expression(target.subject_to.code)(means))
    except Exception as error:
        raise SwarmError(f"`subject_to` failed on {means}: {error}") from error


def best(judged: Sequence[Judged], in_use: Overlay, scale: Scale) -> Judged:
    """The cheapest candidate that ties with the best score which is not put down to luck.

    It goes from cheap to dear. A higher score counts if its graph is the one in use, costs about
    the same as the choice so far, or leads that choice by more than luck would explain.

    Where none meets `subject_to` it is the cheapest of all, from which a later stage may get there.
    """
    allowed = [entry for entry in judged if entry.allowed]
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
            choice = next(e for e in ranked if scale.share(top - e.validation.score) <= TOLERANCE)
    return choice


def unproven_leader(judged: Sequence[Judged], choice: Judged, scale: Scale) -> Judged | None:
    """The allowed candidate that scored highest, if `choice` was made in spite of its lead."""
    ahead = [
        entry
        for entry in judged
        if entry.allowed
        and scale.share(entry.validation.score - choice.validation.score) > TOLERANCE
    ]
    return max(ahead, key=lambda entry: scale.relative(entry.validation.score), default=None)


def frontier(judged: Sequence[Judged], scale: Scale) -> list[Judged]:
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
