"""How `edges()` turns the scores of one row's graphs into a gradient.

Each graph is drawn by ordering the nodes at random and then tossing a coin for every forward edge.
No coin can block another, as one can under a cycle check. So whether an edge's target leads to
some node doesn't depend on the edge itself, and an edge may be credited with only the scores of
the nodes that it leads to. That is unbiased, and far less noisy than giving it all of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmlang.optimize.space import EdgeSpace, Flags, Floats
from swarmlang.semantics.wiring import Graph


class Trial(NamedTuple):
    """One drawn graph, and how it did on the row."""

    chances: Floats
    """The probability with which each edge was drawn: 0 where it ran against the order."""
    on: Flags
    graph: Graph
    scores: dict[int, float]
    """For the output, and for each node whose own value was scored as if it were the output."""
    redraws: tuple[Flags, Floats] | None = None
    """Other draws of the edges into the output, one a row, and the score of each."""


def gradient_of(space: EdgeSpace, trials: Sequence[Trial]) -> Floats:
    """An estimate, with respect to the logits, with a leave-one-out baseline for each score."""
    totals: dict[int, list[float]] = defaultdict(lambda: [0.0, 0])
    for trial in trials:
        for node, score in trial.scores.items():
            totals[node][0] += score
            totals[node][1] += 1
    gradient = np.zeros(len(space), np.float32)
    for trial in trials:
        credit = np.zeros(space.nodes, np.float32)
        for node, score in trial.scores.items():
            total, count = totals[node]
            if count > 1 and abs(advantage := score - (total - score) / (count - 1)) > 1e-12:
                credit[_upstream(trial.graph, node)] += advantage
        term = credit[space.target] * (trial.on - trial.chances)
        if trial.redraws is not None:
            on, scores = trial.redraws
            advantages = (scores - scores.mean()) / (len(scores) - 1)
            term[space.into_output] = advantages @ (on - trial.chances[space.into_output])
        gradient += term
    return gradient / len(trials)


def _upstream(graph: Graph, node: int) -> list[int]:
    seen, pending = {node}, [node]
    while pending:
        for feed in graph[pending.pop()]:
            if feed.source not in seen:
                seen.add(feed.source)
                pending.append(feed.source)
    return list(seen)
