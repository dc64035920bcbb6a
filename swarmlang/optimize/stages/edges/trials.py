"""Runs one drawn graph on a row, and takes every score that costs nothing more."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from swarmlang.data.examples import Example
from swarmlang.ir.overlay import Tuning
from swarmlang.optimize.edge_space import EdgeSpace, Flags, Floats
from swarmlang.optimize.stages.edges.credit import Trial
from swarmlang.optimize.study import Study
from swarmlang.runtime.results import Outcome
from swarmlang.runtime.scheduler import SharedNodes
from swarmlang.semantics.fitting import fits
from swarmlang.semantics.values import Value, canonical


@dataclass
class Sitting:
    """What the trials of one row share, so that nothing is run or scored twice."""

    example: Example
    nodes: SharedNodes = field(default_factory=dict)
    grades: dict[str, tuple[float, str | None]] = field(default_factory=dict)
    """Each output's score, and the error where it couldn't be scored."""

    @property
    def scores(self) -> list[float]:
        return [score for score, error in self.grades.values() if error is None]


class TrialRunner:
    def __init__(self, study: Study, space: EdgeSpace, tunings: Mapping[str, Tuning]) -> None:
        self._study, self._space, self._tunings = study, space, tunings
        swarm, scorer = study.swarm, study.evaluator.scorer
        output = swarm.op(swarm.output)
        self.can_redraw = (
            scorer.is_free
            and study.runner.ops[swarm.output].is_inline
            and bool(space.into_output.any())
        )
        self._feeds = [study.wiring.feed(edge) for edge in space.edges(space.into_output)]
        self.answering = {
            node
            for node in range(len(swarm.nodes))
            if scorer.is_free
            and node != swarm.output
            and fits(swarm.op(node).result, output.result)
        }
        """The nodes whose own values can be scored, for free, as if they were the output."""

    async def run(
        self, sitting: Sitting, chances: Floats | Flags, on: Flags, redrawn: Flags | None
    ) -> Trial:
        """`redrawn` has a row of coins for the edges into the output, for each redraw."""
        study, space, output = self._study, self._space, self._space.output
        if redrawn is not None:
            on[space.into_output] = redrawn.any(axis=0)
        plan = study.runner.plan_of(space.edges(on), self._tunings)
        outcome = await study.evaluator.run(plan, sitting.example, study.seed, sitting.nodes)
        scores = {}
        for node in sorted(self.answering & outcome.results.keys()):
            values = outcome.results[node].values
            if study.swarm.output_many:
                scores[node] = await self._grade_value(values, outcome, sitting)
            elif values:
                scores[node] = await self._grade_value(values[0], outcome, sitting)
        if redrawn is None:
            scores[output] = await self._grade(outcome, sitting)
            return Trial(chances, on, plan.graph, scores, None, outcome.calls)
        fixed = [feed for feed in plan.graph[output] if feed.fixed]
        state = study.runner.state(sitting.example.row, study.seed)
        redraws = []
        for coins in redrawn:
            feeds = tuple(
                sorted(
                    [
                        *fixed,
                        *filter(None, (self._feeds[i] for i in np.flatnonzero(coins).tolist())),
                    ]
                )
            )
            if all(feed.source in outcome.results for feed in feeds):
                redraws.append(
                    await self._grade(
                        study.runner.rerun_output(plan, outcome, feeds, state), sitting
                    )
                )
            else:
                redraws.append(study.evaluator.on_failure)  # one of its sources failed
        scores[output] = float(np.mean(redraws))
        return Trial(chances, on, plan.graph, scores, (redrawn, np.array(redraws)), outcome.calls)

    async def _grade(self, outcome: Outcome, sitting: Sitting) -> float:
        if outcome.error:
            return self._study.evaluator.on_failure
        return await self._grade_value(outcome.output, outcome, sitting)

    async def _grade_value(self, value: Value, outcome: Outcome, sitting: Sitting) -> float:
        evaluator, example = self._study.evaluator, sitting.example
        key = canonical([value, *(getattr(outcome, name) for name in evaluator.scorer.costs)])
        if key not in sitting.grades:
            sitting.grades[key] = await evaluator.grade_value(
                value, outcome, example, self._study.seed
            )
        return sitting.grades[key][0]
