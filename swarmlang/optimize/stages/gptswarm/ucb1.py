"""GPTSwarm's rule for crosswords: each node is a bandit over one demonstration or none."""

import math
import random
from contextlib import suppress
from dataclasses import dataclass

from swarmlang.diagnostics import BudgetError
from swarmlang.ir.overlay import Demonstration
from swarmlang.ir.target import Ucb1Stage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.demonstrations import demonstrations_in
from swarmlang.optimize.study import Candidate, Stage, Study

Arm = tuple[Demonstration, ...]


class Bandit:
    def __init__(self, arms: list[Arm], rng: random.Random) -> None:
        self.arms, self._rng = arms, rng
        self._pulls, self._rewards = [0] * len(arms), [0.0] * len(arms)

    def choose(self) -> int:
        """An arm not yet tried, else the highest bound.

        Ties fall at random, so nodes don't move in step.
        """
        log = math.log(max(1, sum(self._pulls)))
        bounds = [
            reward / pulls + math.sqrt(2 * log / pulls) if pulls else math.inf
            for reward, pulls in zip(self._rewards, self._pulls, strict=True)
        ]
        highest = max(bounds)
        return self._rng.choice([arm for arm, bound in enumerate(bounds) if bound == highest])

    def reward(self, arm: int, reward: float) -> None:
        self._pulls[arm] += 1
        self._rewards[arm] += reward

    def best(self) -> int:
        """The highest mean, and the first arm where none was tried."""
        means = [r / n if n else -math.inf for r, n in zip(self._rewards, self._pulls, strict=True)]
        return max(range(len(means)), key=lambda arm: (means[arm], self._pulls[arm]))


@dataclass
class Ucb1(Stage):
    settings: Ucb1Stage
    name = "ucb1"

    def estimate(self, outline: Outline) -> Effort:
        return Effort(self.settings.iterations + self.settings.history, self.settings.iterations, 1)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        stage = self.settings
        bandits: dict[str, Bandit] = {}

        def dressed(arms: dict[str, int]) -> Candidate:
            return current.tuned(
                "ucb1", {n: {"demonstrations": bandits[n].arms[arm]} for n, arm in arms.items()}
            )

        with suppress(BudgetError):
            count = study.affordable_rows(current, 3, stage.history)
            study.progress.begin("ucb1", min(count, len(study.train)) + stage.iterations)
            history = await study.run(current, study.shuffled("ucb1")[:count])
            for node in study.tunable_nodes(current):
                name, rng = study.runner.names[node], study.rng("ucb1", node)
                own = current.tuning(name).demonstrations
                found = [demonstrations_in(study, node, run) for run in history]
                bandits[name] = Bandit(
                    [own, *((*own, rng.choice(calls)) for calls in found if calls)], rng
                )
            rows = study.training_rows("ucb1 rows")
            for number in range(1, stage.iterations + 1 if bandits and history else 0):
                arms = {name: bandit.choose() for name, bandit in bandits.items()}
                score = (await study.measure(dressed(arms), [next(rows)])).runs[0].score
                for name, arm in arms.items():
                    bandits[name].reward(arm, max(0.0, study.scale.relative(score)))
                study.record("ucb1", number, score)
        return [dressed({name: bandit.best() for name, bandit in bandits.items()})]
