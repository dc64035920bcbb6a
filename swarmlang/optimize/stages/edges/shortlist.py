"""How many of its sources the output should hear.

A gradient moves one edge at a time, so it never finds that the best three voters alone beat all
twelve. Here the sources are ranked on the rows so far, and the top few are tried on the next row.
No row judges a ranking that it helped to make, so these scores are honest. They are
relative scores, from 0 to 1.
"""

from collections import defaultdict

import numpy as np

from swarmlang.evaluate.statistics import TOLERANCE
from swarmlang.optimize.edge_space import EdgeSpace, Flags, Floats

POLICY = 0
"""The size that stands for those that the policy puts above a half, and always its likeliest."""


class Recent:
    """A weighted mean in which later steps count for more, since the graph changes as it learns."""

    def __init__(self) -> None:
        self._total = self._weight = 0.0

    def add(self, step: int, value: float) -> None:
        self._total += step * value
        self._weight += step

    @property
    def mean(self) -> float:
        return self._total / self._weight if self._weight else 0.0


class Shortlist:
    def __init__(self, space: EdgeSpace) -> None:
        self._sources: list[int] = space.source[space.into_output].tolist()
        odd = (1, 3, *(2**power + 1 for power in range(2, 12)))
        self.sizes = [POLICY, *(size for size in odd if size < len(self._sources))]
        self._own: dict[int, Recent] = defaultdict(Recent)
        self._by_size = {size: Recent() for size in self.sizes}

    def chosen(self, size: int, probabilities: Floats) -> Flags:
        """Which edges into the output are on, given their probabilities."""
        if size == POLICY:
            return probabilities >= min(0.5 + 1e-6, probabilities.max(initial=0))
        own = [self._own[source].mean for source in self._sources]
        chosen = np.zeros(len(own), np.bool_)
        chosen[np.lexsort((-probabilities, -np.array(own)))[:size]] = True
        return chosen

    def observe(self, step: int, own: dict[int, float], by_size: dict[int, float]) -> None:
        """`own` scores each source's value by itself. Only differences within a row count."""
        if own := {source: own[source] for source in self._sources if source in own}:
            mean = sum(own.values()) / len(own)
            for source, score in own.items():
                self._own[source].add(step, score - mean)
        for size, score in by_size.items():
            self._by_size[size].add(step, score)

    def score(self, size: int) -> float:
        return self._by_size[size].mean

    def best_first(self) -> list[int]:
        """The policy's own choice leads, unless a short list has beaten it by more than a tie."""
        return sorted(self.sizes, key=lambda size: -self.score(size) - TOLERANCE * (size == POLICY))
