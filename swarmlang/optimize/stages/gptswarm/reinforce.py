"""GPTSwarm's edge optimizer as published: the yardstick for `edges()`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError
from swarmlang.ir.graph import Swarm
from swarmlang.ir.overlay import Edge, Overlay
from swarmlang.ir.target import ReinforceStage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.edge_space import EdgeOdds, EdgeSpace, Flags, Floats, live_edges
from swarmlang.optimize.study import Candidate, Stage, Study
from swarmlang.runtime.concurrency import gather
from swarmlang.semantics.values import seed_of


def reinforce_gradient(
    probabilities: Floats, draws: Sequence[tuple[Flags, Flags]], utilities: Sequence[float]
) -> Floats:
    """The mean of utility times the gradient of the log-probability of each drawn graph."""
    gradient = np.zeros(len(probabilities))
    for (on, free), utility in zip(draws, utilities, strict=True):
        gradient += utility * free * (on - probabilities)
    return gradient / len(draws)


class ReinforceLearner:
    def __init__(self, study: Study, stage: ReinforceStage, current: Candidate) -> None:
        from swarmlang.optimize.stages.edge_policy import EdgePolicy  # it imports torch

        self.study, self.stage, self.tunings = study, stage, current.overlay.tunings
        self.space = EdgeSpace(study.wiring)
        prior = np.nan_to_num(self.space.stated_prior, nan=0.5)
        self.policy = EdgePolicy(prior, stage.lr, momentum=0.9)
        self.baseline = stage.baseline
        self._rng = np.random.default_rng(seed_of(study.seed, "reinforce"))
        self._rows: Iterator[Example] = study.training_rows("reinforce")

    async def step(self, number: int) -> float:
        """Each graph meets one row, with replies of its own, as in the paper."""
        study, space, probabilities = self.study, self.space, self.policy.probabilities()
        coins = self._rng.random((self.stage.samples, len(space))) < probabilities
        draws = [space.draw_in_order(wanted) for wanted in coins]
        plans = [study.runner.plan_of(space.edges(on), self.tunings) for on, _ in draws]
        with study.budget.step():
            runs = await gather(
                study.evaluator.score(plan, row, seed_of(study.seed, "reinforce", number, index))
                for index, (plan, row) in enumerate(
                    zip(plans, islice(self._rows, len(plans)), strict=True)
                )
            )
        scores = [run.score for run in runs]
        self.policy.ascend(
            reinforce_gradient(probabilities, draws, [s - self.baseline for s in scores])
        )
        return float(np.mean(scores))

    def kept(self) -> tuple[Edge, ...]:
        """Where unlikely edges make up most of a drawn graph, one without them would be unlike
        it.
        """
        probabilities = self.policy.probabilities()
        usual = round(float(probabilities.sum()))
        return self.likeliest(usual if usual > 2 * np.count_nonzero(probabilities > 0.5) else 0)

    def likeliest(self, at_least: int = 0) -> tuple[Edge, ...]:
        """The edges above a half, the output's best, and `at_least` the likeliest few."""
        space, probabilities = self.space, self.policy.probabilities()
        wanted = probabilities > 0.5
        wanted[np.argsort(-probabilities, kind="stable")[:at_least]] = True
        if space.into_output.any():
            wanted[np.argmax(probabilities * space.into_output)] = True
        return live_edges(self.study.wiring, space.edges(space.acyclic(probabilities, wanted)))


@dataclass
class Reinforce(Stage):
    settings: ReinforceStage
    name = "reinforce"

    def applies(self, swarm: Swarm) -> bool:
        return any(link.potential for link in swarm.links)

    def estimate(self, outline: Outline) -> Effort:
        return Effort(self.settings.steps * self.settings.samples, self.settings.steps)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        stage = self.settings
        learner = ReinforceLearner(study, stage, current)
        study.progress.begin("reinforce", stage.steps)
        with suppress(BudgetError):
            for number in range(1, stage.steps + 1):
                score = await learner.step(number)
                study.record(
                    "reinforce",
                    number,
                    score,
                    learner.space.snapshot_at(number, learner.policy.probabilities()),
                )
                study.progress.advance()
        graphs = {learner.kept(): "reinforce"}
        graphs.setdefault(learner.likeliest(), "reinforce, likely edges")
        odds = EdgeOdds(learner.space, learner.policy.probabilities())
        return [
            Candidate(name, Overlay(edges=edges, tunings=learner.tunings), odds)
            for edges, name in graphs.items()
        ]
