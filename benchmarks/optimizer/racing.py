"""How many paid calls a method needs before the graph that it would keep reaches the goal."""

from collections.abc import Callable
from typing import Protocol

from benchmarks.optimizer.world import World
from swarmlang.ir.overlay import Edge, Overlay
from swarmlang.ir.target import ReinforceStage
from swarmlang.optimize.stages.edges.learner import EdgeLearner
from swarmlang.optimize.stages.gptswarm.reinforce import ReinforceLearner
from swarmlang.optimize.study import Candidate, Study

_START = Candidate("start", Overlay())
MOST_STEPS = 20_000


class Learner(Protocol):
    async def step(self, number: int) -> float: ...

    def kept(self) -> tuple[Edge, ...]: ...


Method = Callable[[Study, World], Learner]


class MovingBaseline(ReinforceLearner):
    async def step(self, number: int) -> float:
        score = await super().step(number)
        self.baseline += (score - self.baseline) * max(0.1, 1 / number)
        return score


class InRounds(EdgeLearner):
    async def step(self, number: int) -> float:
        return (await self.round())[-1]


def ours(study: Study, world: World) -> Learner:
    return InRounds(study, {})


def paper_settings(world: World) -> ReinforceStage:
    """GPTSwarm's own settings: those for crosswords on composition, and else those for MMLU."""
    return (
        ReinforceStage(samples=20, lr=0.4, baseline=0.4)
        if world.task.spec == "boards"
        else ReinforceStage()
    )


def published(study: Study, world: World) -> Learner:
    return ReinforceLearner(study, paper_settings(world), _START)


def tuned(lr: float) -> Method:
    return lambda study, world: MovingBaseline(study, ReinforceStage(lr=lr), _START)


async def calls_to_goal(world: World, study: Study, learner: Learner, cap: int) -> int | None:
    """Returns the calls paid when the learner's graph reached the goal for good, or None at `cap`.

    The graph is checked whenever the calls have grown by a quarter or the steps by half. Once at
    the goal, it must stay there until the calls double or reach `cap`, or the steps quadruple.
    """
    reached, check_at = None, (0.0, 0.0)
    for number in range(1, MOST_STEPS):
        await learner.step(number)
        calls = int(study.budget.used.calls)
        if calls < check_at[0] and number < check_at[1]:
            continue
        check_at = (1.25 * calls, 1.5 * number)
        if not world.reaches_goal(learner.kept()):
            reached = None
        elif reached is None:
            reached = (calls, number)
        elif calls >= min(cap, 2 * reached[0]) or number >= 4 * reached[1]:
            return reached[0]
        if reached is None and (calls >= cap or number > cap / 8):
            break
    return None
