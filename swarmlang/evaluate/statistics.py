"""95% intervals that never have zero width.

A textbook interval collapses when every row scores the same, and then claims certainty. So rows
at the two ends of the scale are added first, as Agresti and Coull do for a proportion and Bonett
and Price for a paired difference.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

Interval = tuple[float, float]
_Z = NormalDist().inv_cdf(0.975)


def scale_of(scores: Sequence[float]) -> Interval:
    """The range that scores are taken to lie in: 0 to 1, widened to those that were seen."""
    return min(0.0, *scores), max(1.0, *scores)


def mean_interval(scores: Sequence[float]) -> Interval:
    count, mean = len(scores), fmean(scores)
    if all(score in (0, 1) for score in scores):  # Wilson's
        shrink = 1 + _Z**2 / count
        centre = (mean + _Z**2 / (2 * count)) / shrink
        half = _Z * math.sqrt(mean * (1 - mean) / count + (_Z / (2 * count)) ** 2) / shrink
        return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
    ends = scale_of(scores)
    within_unit = ends == (0, 1)
    if not within_unit and min(scores) < max(scores):
        ends = (min(scores), max(scores))
    low, high = _padded(scores, ends)
    return (max(0.0, low), min(1.0, high)) if within_unit else (low, high)


def paired_interval(scores: Sequence[float], others: Sequence[float]) -> Interval:
    """For the mean of `scores` minus `others`, on the same rows."""
    both = [*scores, *others]
    width = max(both) - min(both) or max(1.0, abs(both[0]))
    low, high = _padded([a - b for a, b in zip(scores, others, strict=True)], (-width, width))
    return (max(-1.0, low), min(1.0, high)) if scale_of(both) == (0, 1) else (low, high)


def _padded(values: Sequence[float], ends: Interval) -> Interval:
    from scipy.special import stdtrit

    padded = [*values, *ends]
    half = float(stdtrit(len(padded) - 1, 0.975)) * stdev(padded) / math.sqrt(len(padded))
    mean, centre = fmean(values), fmean(padded)
    return min(mean, centre - half), max(mean, centre + half)
