"""What a job aims at: the best score, the best within a limit, or the cheapest that is as good."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from swarmlang.diagnostics import SwarmError
from swarmlang.evaluate.statistics import TOLERANCE, Scale
from swarmlang.ir.target import Target
from swarmlang.semantics.templates import expression

LIMIT_MARGIN = 2.0
"""The standard errors of cost that a graph should have to spare, to meet a limit on new rows."""
PRICE_OF_A_MARGIN = 0.55
"""Score to spare, by one tolerance, is worth a cost that is e to this power higher."""
SAFE_MARGIN = 2.0
"""The standard errors from which more score to spare is worth nothing."""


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


def cheapest_as_good(savings: Sequence[Saving], tolerance: float) -> int | None:
    """The index of the graph to keep, or None where none is estimated to be good enough.

    The cheapest that seems good enough usually owes that to luck. So score to spare is bought where
    it is cheap, until it is beyond doubt. With many rows, that leaves just the cheapest.
    """
    enough = {index: saving for index, saving in enumerate(savings) if saving.margin >= -1e-9}
    if not enough:
        return None
    least = min((saving.cost for saving in savings if saving.cost), default=1.0) / 1000
    certain = min((s.cost for s in enough.values() if s.error < 1e-9), default=math.inf)
    # One error for all: a graph's own is small where it resembles the reference, which may itself
    # have been picked by luck.
    doubt = min(enough.values(), key=lambda saving: saving.cost).error

    def expense(index: int) -> float:
        cost, margin, _ = savings[index]
        spare = min(margin, SAFE_MARGIN * doubt) / max(tolerance, doubt / SAFE_MARGIN, 1e-9)
        return round(math.log(max(cost, least)) - PRICE_OF_A_MARGIN * spare, 9)

    return min((index for index, saving in enough.items() if saving.cost <= certain), key=expense)
