"""Picks the rule that serves the job's goal."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from swarmlang.evaluate.statistics import Scale
from swarmlang.ir.target import Target
from swarmlang.optimize import goal
from swarmlang.optimize.cost import MARGIN
from swarmlang.optimize.stages.voters.evolution import ParetoSet
from swarmlang.optimize.stages.voters.rules import Estimate, Replay, Rule
from swarmlang.optimize.stages.voters.search import Search
from swarmlang.optimize.stages.voters.table import CALLS, SECONDS, USD

_LEAD_TO_SPEND_MORE = 1.65
"""The standard errors by which a rule must lead to be dearer than the graph in use."""


class Choice(NamedTuple):
    estimate: Estimate
    allowed: bool
    """Whether it meets `subject_to`."""
    is_as_good: bool = False
    """Whether it is estimated to meet `as_good_as`."""


def is_allowed(target: Target, margin: float, point: Estimate) -> bool:
    """Whether a rule meets `subject_to` when its costs are `margin` standard errors higher."""
    # A cost that varies widely must not be argued down to nothing.
    costs = (
        (point.costs + margin * point.cost_errors).clip(min=point.costs / MARGIN).round(12).tolist()
    )
    return goal.meets_limit(
        target, {"calls": costs[CALLS], "usd": costs[USD], "seconds": costs[SECONDS]}
    )


def choose(
    search: Search,
    found: ParetoSet,
    target: Target,
    scale: Scale,
    in_use: Estimate,
    reference: Estimate | None,
) -> Choice:
    """`reference` is what `as_good_as` names, unless that is a number."""
    replay, options = found.replay, [*found.points, *search.singles(found.replay)]
    if target.subject_to:
        # A limit that only just holds is still better met than refused.
        for margin in (goal.LIMIT_MARGIN, 0.0, -goal.LIMIT_MARGIN):
            allows = partial(is_allowed, target, margin)
            if allowed := search.within(found, allows).points:
                break
        else:
            return Choice(found.points[0], allowed=False)
        options = [*allowed, *filter(allows, options)]
    tolerance = goal.tolerance(target, scale)
    top = max(options, key=lambda option: (option.score, -option.cost))
    if target.as_good_as is not None:
        score = reference.score if reference else scale.relative(float(target.as_good_as))
        cheapest = _cheapest(replay, options, score, tolerance, reference)
        return Choice(cheapest or top, allowed=True, is_as_good=cheapest is not None)
    if target.subject_to:
        # The limit says what the score is worth, so none is given up unless the spec says so.
        tolerance = tolerance if target.tolerance else 0.0
    else:
        top = _proven(replay, options, top, max(in_use.cost, search.best_single(replay).cost))
    return Choice(_cheapest(replay, options, top.score, tolerance, top) or top, allowed=True)


def _proven(replay: Replay, options: Sequence[Estimate], top: Estimate, usual: float) -> Estimate:
    """`top`, unless its lead over the best that costs no more than is `usual` may be luck."""
    thrifty = max((o for o in options if o.cost <= usual), key=lambda o: (o.score, -o.cost))
    needed = _LEAD_TO_SPEND_MORE * replay.error(top.rule, thrifty.rule)
    return top if top.score - thrifty.score > needed else thrifty


def _cheapest(
    replay: Replay,
    options: Sequence[Estimate],
    score: float,
    tolerance: float,
    reference: Estimate | None,
) -> Estimate | None:
    against: Rule | None = reference.rule if reference else None
    bar = score - tolerance
    savings = [goal.Saving(o.cost, o.score - bar, replay.error(o.rule, against)) for o in options]
    index = goal.cheapest_as_good(savings, tolerance)
    return None if index is None else options[index]
