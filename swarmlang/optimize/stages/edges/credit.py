"""How `edges()` turns the scores of one row's graphs into a gradient.

Each graph is drawn by ordering the nodes at random and then tossing a coin for every forward edge.
No coin can block another, as one can under a cycle check. So whether an edge's target leads to
some node doesn't depend on the edge itself, and an edge may be credited with only the scores of
the nodes that it leads to. That is unbiased, and far less noisy than giving it all of them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from swarmlang.optimize.edge_space import EdgeSpace, Flags, Floats
from swarmlang.semantics.wiring import Graph


class Trial(NamedTuple):
    """One drawn graph, and how it did on the row."""

    chances: Floats | Flags
    """The probability with which each edge was drawn: 0 where it ran against the order."""
    on: Flags
    graph: Graph
    scores: dict[int, float]
    """For the output, and for each node whose own value was scored as if it were the output."""
    redraws: tuple[Flags, Floats] | None = None
    """Other draws of the edges into the output, one a row, and the score of each."""
    calls: int = 0

    def rescaled(self, convert: Callable[[float], float]) -> "Trial":
        """The same trial with every score converted."""
        scores = {node: convert(score) for node, score in self.scores.items()}
        if self.redraws is None:
            return self._replace(scores=scores)
        on, redrawn = self.redraws
        converted = np.array([convert(score) for score in redrawn.tolist()])
        return self._replace(scores=scores, redraws=(on, converted))


def advantages(trials: Sequence[Trial]) -> list[dict[int, float]]:
    """Each score, less the mean of the same node's scores in the other trials."""
    scores = defaultdict(list)
    for trial in trials:
        for node, score in trial.scores.items():
            scores[node].append(score)
    return [
        {
            node: (score * len(seen) - sum(seen)) / (len(seen) - 1)
            for node, score in trial.scores.items()
            if len(seen := scores[node]) > 1
        }
        for trial in trials
    ]


def gradients(space: EdgeSpace, trials: Sequence[Trial]) -> Iterator[Floats]:
    """From each trial, an estimate of the gradient of the scores' sum with respect to the
    logits.
    """
    for trial, by_node in zip(trials, advantages(trials), strict=True):
        credit = np.zeros(space.nodes, np.float32)
        for node, advantage in by_node.items():
            if abs(advantage) > 1e-9:
                credit[_upstream(trial.graph, node)] += advantage
        term = credit[space.target] * np.subtract(trial.on, trial.chances, dtype=np.float32)
        if trial.redraws is not None:
            on, scores = trial.redraws
            surprises = (scores - scores.mean()) / (len(scores) - 1)
            term[space.into_output] = surprises @ (on - trial.chances[space.into_output])
        yield term


def _upstream(graph: Graph, node: int) -> list[int]:
    seen, pending = {node}, [node]
    while pending:
        for feed in graph[pending.pop()]:
            if feed.source not in seen:
                seen.add(feed.source)
                pending.append(feed.source)
    return list(seen)
