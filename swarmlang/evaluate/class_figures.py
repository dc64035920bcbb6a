"""Precision, recall and F1, averaged over classes, with 95% intervals by the jackknife.

Such a figure is no mean of rows. But the jackknife gives each input a *pseudo-value*, which says
how the figure moves when that input is left out, and those can be treated as the rows of a mean.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

from swarmlang.evaluate.statistics import Interval, margin_of


class Pair(NamedTuple):
    """The class of a row's label, and that of its output. A row that failed predicts none."""

    gold: str
    predicted: str | None
    is_text: bool = False
    """Whether one of the two is free text, and not an option of a type."""


class Counts(NamedTuple):
    """What became of one class."""

    right: int
    rows: int
    predicted: int

    @property
    def precision(self) -> float:
        return self.right / (self.predicted or 1)

    @property
    def recall(self) -> float:
        return self.right / (self.rows or 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.rows + self.predicted or 1)


class _Figure(NamedTuple):
    of_class: Callable[[Counts], float]
    size: Callable[[Counts], float]
    """The count that it is a share of."""


_FIGURES = {
    "precision": _Figure(lambda c: c.precision, lambda c: c.predicted or c.rows),
    "balanced_accuracy": _Figure(lambda c: c.recall, lambda c: c.rows),
    "macro_f1": _Figure(lambda c: c.f1, lambda c: (c.rows + c.predicted) / 2),
}
Families = Sequence[tuple[Pair, ...]]
"""For each distinct input, the pairs of its duplicates and repeats."""


def count(pairs: Iterable[Pair]) -> dict[str, Counts]:
    """Returns the counts of each class that is a label or was predicted."""
    right, rows, predicted = Counter[str](), Counter[str](), Counter[str]()
    for gold, answer, _ in pairs:
        rows[gold] += 1
        if answer is not None:
            predicted[answer] += 1
            right[gold] += gold == answer
    return {name: Counts(right[name], rows[name], predicted[name]) for name in rows | predicted}


class Jackknife:
    """One figure on some rows. It is the mean over the classes that are some row's label."""

    def __init__(self, figure: str, families: Families) -> None:
        self._figure = _FIGURES[figure]
        self._counts = count(pair for family in families for pair in family)
        labels = [counts for counts in self._counts.values() if counts.rows]
        self._classes, self._sum = len(labels), math.fsum(map(self._figure.of_class, labels))
        self.value, size, without = self._sum / self._classes, len(families), cache(self._without)
        self.pseudo_values = [size * self.value - (size - 1) * without(f) for f in families]
        runs = sum(map(len, families))
        # The classes of few rows make most of the doubt, so they count the most here too.
        shares = [self._figure.size(counts) / runs for counts in labels]
        self.swing = math.sqrt(sum(s**-3 for s in shares) / sum(1 / s for s in shares))
        """How far a pseudo-value moves when a row turns from right to wrong."""
        self.swing /= self._classes

    def _without(self, family: tuple[Pair, ...]) -> float:
        total, classes, of_class = self._sum, self._classes, self._figure.of_class
        for name, gone in count(family).items():
            if (before := self._counts[name]).rows:
                after = Counts(*(a - b for a, b in zip(before, gone, strict=True)))
                total += (of_class(after) if after.rows else 0) - of_class(before)
                classes -= not after.rows
        return total / classes if classes else self.value

    @property
    def interval(self) -> Interval:
        low, high = _interval(self.value, self.pseudo_values, self.swing)
        return max(0.0, low), min(1.0, high)

    def gain_over(self, other: "Jackknife") -> tuple[float, Interval]:
        """Returns the difference and its paired interval. Both must be of the same inputs."""
        gain, swing = self.value - other.value, max(self.swing, other.swing)
        low, high = _interval(gain, self._differences(other), swing)
        return gain, (max(-1.0, low), min(1.0, high))

    def chance_of_lead(self, other: "Jackknife") -> float:
        """Returns the one-sided p-value of its lead over `other`."""
        differences, swing = self._differences(other), max(self.swing, other.swing)
        if not any(differences):
            return 1.0
        lead, padded = min(self.value - other.value, fmean(differences)), _pad(differences, swing)
        return NormalDist().cdf(-lead * math.sqrt(len(padded)) / stdev(padded))

    def _differences(self, other: "Jackknife") -> list[float]:
        return [a - b for a, b in zip(self.pseudo_values, other.pseudo_values, strict=True)]


def _interval(value: float, pseudo_values: list[float], swing: float) -> Interval:
    """The mean of the pseudo-values corrects the value's bias, but it is itself unsure where many
    classes have a single row. So the interval reaches out from both.
    """
    centres, margin = (value, fmean(pseudo_values)), margin_of(_pad(pseudo_values, swing))
    return min(centres) - margin, max(centres) + margin


def _pad(values: list[float], swing: float) -> list[float]:
    """Adds two rows, so that a rare class whose few rows all went one way claims no certainty."""
    return [*values, fmean(values) - swing, fmean(values) + swing]
