"""Runs drawn graphs on a row, and estimates from their scores the gradient for each edge.

A graph is drawn by ordering the nodes at random and then tossing a coin for every forward edge.
No coin can block another, as one can under a cycle check. So whether an edge's target leads to
some node doesn't depend on the edge itself, and an edge may be credited with only the scores of
the nodes that it leads to. That is unbiased, and far less noisy than giving it all of them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from swarmlang.data.examples import Example
from swarmlang.ir.overlay import Tuning
from swarmlang.optimize.edge_space import EdgeSpace, Flags, Floats
from swarmlang.optimize.study import Study
from swarmlang.runtime.results import Outcome
from swarmlang.runtime.scheduler import Plan, SharedNodes
from swarmlang.semantics.fitting import fits
from swarmlang.semantics.values import Value, canonical
from swarmlang.semantics.wiring import Graph, up_to


class Trial(NamedTuple):
    """One drawn graph, and its scores on one row."""

    chances: Floats | Flags
    """The probability with which each edge was drawn: 0 where it ran against the order."""
    on: Flags
    graph: Graph
    scores: dict[int, float]
    """By node: the output's score, and that of each node that was scored as if it were the output.
    A node that didn't run, such as a source that a lazy port never asked, has none."""
    redraws: tuple[Flags, Floats] | None = None
    """Other draws of the edges into the output, one a row of the array, and the score of each."""
    calls: int = 0

    def rescaled(self, convert: Callable[[float], float]) -> "Trial":
        """Returns the same trial with every score converted."""
        scores = {node: convert(score) for node, score in self.scores.items()}
        if self.redraws is None:
            return self._replace(scores=scores)
        on, redrawn = self.redraws
        converted = np.array([convert(score) for score in redrawn.tolist()])
        return self._replace(scores=scores, redraws=(on, converted))


@dataclass
class RowCache:
    """What the trials of one row share, so that nothing is run or scored twice."""

    example: Example
    nodes: SharedNodes = field(default_factory=dict)
    grades: dict[str, tuple[float, str | None]] = field(default_factory=dict)
    """Each output's score, and the error where it couldn't be scored."""

    @property
    def scores(self) -> list[float]:
        return [score for score, error in self.grades.values() if error is None]


class TrialRunner:
    """Runs a graph on a row, and takes every score that needs no further model call."""

    def __init__(self, study: Study, space: EdgeSpace, tunings: Mapping[str, Tuning]) -> None:
        self._study, self._space, self._tunings = study, space, tunings
        swarm, is_free = study.swarm, study.evaluator.scorer.is_free
        self.can_redraw = (
            is_free and study.runner.ops[swarm.output].is_inline and bool(space.into_output.any())
        )
        """Whether the output can be run and scored again on other edges, with no model call."""
        self.scored_nodes = {
            node
            for node in range(len(swarm.nodes))
            if is_free
            and node != swarm.output
            and fits(swarm.op(node).result, swarm.op(swarm.output).result)
        }
        """The nodes whose own values can be scored as if they were the output."""
        self._feeds = [study.wiring.feed(edge) for edge in space.edges(space.into_output)]

    async def run(
        self, row: RowCache, chances: Floats | Flags, on: Flags, redrawn: Flags | None
    ) -> Trial:
        """Runs the edges that are `on`. Each row of `redrawn` is a draw of the output's edges."""
        study, space = self._study, self._space
        if redrawn is not None:
            on[space.into_output] = redrawn.any(axis=0)
        plan = study.runner.plan_of(space.edges(on), self._tunings)
        outcome = await study.evaluator.run(plan, row.example, study.seed, row.nodes)
        scores, redraws = {}, None
        for node in sorted(self.scored_nodes & outcome.results.keys()):
            values = outcome.results[node].values
            if study.swarm.output_many:
                scores[node] = await self._grade_value(values, outcome, row)
            elif values:
                scores[node] = await self._grade_value(values[0], outcome, row)
        if redrawn is None:
            scores[space.output] = await self._grade(outcome, row)
        else:
            found = np.array([await self._redraw(plan, outcome, coins, row) for coins in redrawn])
            scores[space.output], redraws = float(found.mean()), (redrawn, found)
        return Trial(chances, on, plan.graph, scores, redraws, outcome.calls)

    async def _redraw(self, plan: Plan, outcome: Outcome, coins: Flags, row: RowCache) -> float:
        """Scores a finished run as if only these potential edges had led into the output."""
        study = self._study
        fixed = [feed for feed in plan.graph[self._space.output] if feed.fixed]
        drawn = filter(None, (self._feeds[index] for index in np.flatnonzero(coins).tolist()))
        feeds = tuple(sorted([*fixed, *drawn]))
        if any(feed.source not in outcome.results for feed in feeds):  # a source failed
            return study.evaluator.score_of_failure(row.example)
        state = study.runner.state(row.example.row, study.seed)
        return await self._grade(study.runner.rerun_output(plan, outcome, feeds, state), row)

    async def _grade(self, outcome: Outcome, row: RowCache) -> float:
        if outcome.error:
            return self._study.evaluator.score_of_failure(row.example)
        return await self._grade_value(outcome.output, outcome, row)

    async def _grade_value(self, value: Value, outcome: Outcome, row: RowCache) -> float:
        evaluator, seed = self._study.evaluator, self._study.seed
        key = canonical([value, evaluator.scorer.facts(outcome)])
        if key not in row.grades:
            row.grades[key] = await evaluator.grade_value(value, outcome, row.example, seed)
        return row.grades[key][0]


def advantages(trials: Sequence[Trial]) -> list[dict[int, float]]:
    """Returns each score less its leave-one-out baseline: the node's mean in the other trials."""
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
    """Yields each trial's REINFORCE estimate of the gradient of the scores' sum, by logit."""
    for trial, by_node in zip(trials, advantages(trials), strict=True):
        credit = np.zeros(space.nodes, np.float32)
        for node, advantage in by_node.items():
            if abs(advantage) > 1e-9:
                credit[list(up_to(trial.graph, node))] += advantage
        term = credit[space.target] * np.subtract(trial.on, trial.chances, dtype=np.float32)
        if trial.redraws is not None:
            on, scores = trial.redraws
            centred = (scores - scores.mean()) / (len(scores) - 1)
            term[space.into_output] = centred @ (on - trial.chances[space.into_output])
        yield term
