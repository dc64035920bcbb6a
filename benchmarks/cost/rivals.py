"""What a user could do instead: ask every model every labelled row, and pick from the table."""

from itertools import combinations

import numpy as np

from benchmarks.cost.recordings import Recording


class Rivals:
    """Every single model, and every agreement cascade (arXiv 2407.02348).

    An agreement cascade asks two or three models, and one more wherever they don't all agree.
    """

    def __init__(self, recording: Recording, labelled: np.ndarray, fresh: np.ndarray) -> None:
        scores, usd, count = recording.scores, recording.usd, len(recording.models)
        played = [(scores, usd)]
        for size in (2, 3):
            for team in map(list, combinations(range(count), size)):
                answers = recording.answers[:, team]
                agree = (answers == answers[:, :1]).all(axis=1) & (answers[:, 0] != None)  # noqa: E711
                last = ~agree[:, None] * usd * ~np.isin(np.arange(count), team)
                score = np.where(agree[:, None], scores[:, team[:1]], scores)
                played.append((score, usd[:, team].sum(axis=1, keepdims=True) + last))
        self._singles = count
        self._score, self._usd, self._fresh_score, self._fresh_usd = (
            np.concatenate([pair[part][rows].mean(axis=0) for pair in played])
            for rows in (labelled, fresh)
            for part in (0, 1)
        )
        spread = np.concatenate([pair[1][labelled].std(axis=0) for pair in played])
        self._usd_error = spread / np.sqrt(len(labelled))

    def best_under(self, limit: float, margin: float, cascades: bool) -> tuple[float, float]:
        """The fresh score and cost of the best, with `margin` standard errors of cost to spare."""
        allowed = self._usd + margin * self._usd_error <= limit
        allowed[self._singles :] &= cascades
        best = np.lexsort((self._usd, -self._score * allowed))[0]
        return self._fresh_score[best], self._fresh_usd[best]
