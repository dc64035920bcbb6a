"""The paired gain of one evaluation over another, for any kind of target and for each metric."""

from typing import NamedTuple

from swarmlang.diagnostics import DataError, UsageError
from swarmlang.evaluate.statistics import Interval
from swarmlang.evaluate.summary import Summary


class Gain(NamedTuple):
    gain: float
    interval: Interval
    rows: int
    """The distinct inputs that both were scored on."""


def paired_gain(new: Summary, old: Summary) -> Gain:
    """Returns the score of `new` less that of `old`, on the inputs that they share."""
    if new.scale.figure != old.scale.figure:
        message = f"the old is measured by {_in_words(old)}, and the new by {_in_words(new)}"
        raise UsageError(f"the two can't be compared: {message}", "give both the same `maximize`")
    if not (rows := len(new.families.keys() & old.families.keys())):
        raise DataError("the two can't be compared: they were scored on no row in common")
    return Gain(*new.gain_over(old), rows)


def _in_words(summary: Summary) -> str:
    return "a mean of rows" if summary.scale.is_mean else summary.scale.noun


def metric_gains(new: Summary, old: Summary) -> dict[str, Gain]:
    """Returns the gain in each named metric that both have, of one kind and on common rows."""
    before = old.metrics
    return {
        name: paired_gain(mine, theirs)
        for name, mine in new.metrics.items()
        if (theirs := before.get(name)) and mine.scale.figure == theirs.scale.figure
        if not mine.families.keys().isdisjoint(theirs.families)
    }
