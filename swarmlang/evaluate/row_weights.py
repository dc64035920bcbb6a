"""A score for each row, by which stages can search where the target is a figure over classes.

It is the figure's tangent: a right row scores 1, and a wrong one loses what that mistake takes off
the figure, times the number of rows. So the mean over rows moves as the figure does, in its units.
It only guides the search. Candidates are chosen, and reported, by the figure itself.
"""

from collections import Counter
from collections.abc import Iterable

from swarmlang.evaluate.class_figures import Pair

_USUAL_F1 = 0.7
"""Where the tangent is taken. The higher it is, the more a false alarm weighs against a miss."""


class RowWeights:
    def __init__(self, figure: str, labels: Iterable[str]) -> None:
        """`labels` are the classes of the rows that the search may see."""
        counts = Counter(labels)
        self._weights = {name: counts.total() / (len(counts) * n) for name, n in counts.items()}
        self._false_alarm = _USUAL_F1 / 2 if figure == "macro_f1" else 0.0

    def score(self, pair: Pair) -> float:
        if pair.gold == pair.predicted:
            return 1.0
        missed = self._weights.get(pair.gold, 1.0)
        claimed = 0.0 if pair.predicted is None else self._weights.get(pair.predicted, 0.0)
        return 1 - (1 - self._false_alarm) * missed - self._false_alarm * claimed
