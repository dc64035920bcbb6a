"""`edges()`: learns which potential edges earn their cost, in few paid calls."""

from contextlib import suppress

import numpy as np

from swarmlang.diagnostics import BudgetError
from swarmlang.ir.overlay import Edge, Overlay
from swarmlang.ir.target import EdgesStage
from swarmlang.optimize.credit import gradient_of
from swarmlang.optimize.policy import EdgePolicy
from swarmlang.optimize.search import Candidate, Search
from swarmlang.optimize.space import EdgeOdds, EdgeSpace, Floats, live_edges
from swarmlang.optimize.trials import Sitting, TrialRunner
from swarmlang.runtime.pool import gather
from swarmlang.semantics.values import seed_of

GRAPHS = 4
REDRAWS = 16
LR = 0.1
OUTPUT_LR = 0.2
OFFSET_LR = 0.05
DENSE_DEGREE = 2.0


class EdgeLearner:
    def __init__(self, search: Search, current: Candidate) -> None:
        self.search, self.tunings = search, current.overlay.tunings
        self.space = space = EdgeSpace(search.wiring)
        self.policy = EdgePolicy(
            space, space.prior, lr=LR, momentum=0.0, output_lr=OUTPUT_LR, offset_lr=OFFSET_LR
        )
        self._trials = TrialRunner(search, space, self.tunings)
        self._rng = np.random.default_rng(seed_of(search.seed, "edges"))
        self._rows = search.training_rows("edges")

    async def step(self, number: int) -> float:
        space, rng = self.space, self._rng
        probabilities = self.policy.probabilities()
        honoured = space.keep(probabilities)
        sitting, runs = Sitting(next(self._rows)), []
        for _ in range(GRAPHS):
            chances = probabilities * space.forward_edges(honoured, rng)
            on = rng.random(len(space), np.float32) < chances
            redrawn = None
            if self._trials.can_redraw:
                into_output = chances[space.into_output]
                redrawn = rng.random((REDRAWS, len(into_output))) < into_output
            runs.append(self._trials.run(sitting, chances, on, redrawn))
        with self.search.budget.step():
            trials = await gather(runs)
        self.policy.ascend(gradient_of(space, trials))
        return float(np.mean([trial.scores[space.output] for trial in trials]))

    def probabilities(self) -> Floats:
        return self.policy.probabilities()

    def kept(self) -> tuple[Edge, ...]:
        return live_edges(self.search.wiring, self.space.keep(self.probabilities()))


async def run(search: Search, stage: EdgesStage, current: Candidate) -> list[Candidate]:
    learner = EdgeLearner(search, current)
    search.progress.begin("edges")
    with suppress(BudgetError):
        for number in range(1, min(64, stage.steps) + 1):
            score = await learner.step(number)
            search.record(
                "edges", number, score, learner.space.snapshot_at(number, learner.probabilities())
            )
            search.progress.advance()
    overlay = Overlay(edges=learner.kept(), tunings=current.overlay.tunings)
    return [Candidate("edges", overlay, EdgeOdds(learner.space, learner.probabilities()))]
