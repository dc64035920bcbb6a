"""What a job aims at: the best score, the best within a limit, or the cheapest that is as good."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

from swarmlang.diagnostics import SwarmError
from swarmlang.evaluate.statistics import TOLERANCE, Scale
from swarmlang.ir.target import Target
from swarmlang.semantics.templates import expression

LIMIT_MARGIN = 2.0
"""The standard errors of cost that a graph should have to spare, to meet a limit on new rows."""
PRICE_OF_A_MISS = 3.0
"""Losing more than the tolerance is taken to be as bad as a cost that is e to this power higher."""


class Saving(NamedTuple):
    """One graph against the score that it must reach."""

    cost: float
    margin: float
    """Its estimated score, less the lowest that would do."""
    error: float
    """The standard error of that margin."""


def is_about_cost(target: Target) -> bool:
    return target.as_good_as is not None or target.subject_to is not None


def tolerance(target: Target, scale: Scale) -> float:
    """The score that may be given up for a lower cost, as a share of the score's range."""
    return TOLERANCE if target.tolerance is None else scale.share(target.tolerance)


def meets_limit(target: Target, means: Mapping[str, float | None]) -> bool:
    """Whether these mean `calls`, `usd` and `seconds` meet `subject_to`."""
    if target.subject_to is None:
        return True
    try:
        return bool(expression(target.subject_to.code)(dict(means)))
    except Exception as error:
        raise SwarmError(f"`subject_to` failed on {means}: {error}") from error


def cheapest_as_good(savings: Sequence[Saving]) -> int | None:
    """The index of the graph to keep, or None where none is estimated to be good enough.

    The cheapest that seems good enough usually owes that to luck. So each graph's chance of
    falling short is weighed against what it saves. With many rows, that is just the cheapest.
    """
    least = min((saving.cost for saving in savings if saving.cost), default=1.0) / 1000

    def expense(index: int) -> float:
        cost, margin, error = savings[index]
        miss = NormalDist().cdf(-margin / error) if error > 1e-9 else 0.0
        return round(math.log(max(cost, least)) + PRICE_OF_A_MISS * miss, 9)

    enough = [index for index, saving in enumerate(savings) if saving.margin >= -1e-9]
    return min(enough, key=expense, default=None)
