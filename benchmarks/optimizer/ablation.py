"""What each part of edges() is worth: it is turned off, and compared seed by seed with the whole.

    python -m benchmarks.optimizer.ablation [--seeds 3] [--first-seed 2000] [PART ...]

The agents are mocks. The learner is the real one, but its graphs are run by calling the mocks
directly, which is several times faster than the runtime.
"""

import argparse
import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import fmean, stdev
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.optimizer import racing, tasks
from benchmarks.optimizer.world import FAMILIES, FIRST_SEED, TASKS, World
from swarmlang.optimize.edge_space import Flags, Floats
from swarmlang.optimize.stages.edges import learner, stage, trials
from swarmlang.optimize.stages.edges.trials import RowCache, Trial, TrialRunner
from swarmlang.optimize.study import Study

CAP = 8_000
"""A run that hasn't reached the goal by this many calls counts as twice as many."""


class DirectRunner(TrialRunner):
    """Runs a graph as the runtime would, with one reply for each thing that a node hears."""

    def use(self, world: World) -> None:
        self._world, self._rng = world, random.Random(world.seed)
        self._replies: dict[str, Any] = {}

    async def run(
        self, row: RowCache, chances: Floats | Flags, on: Flags, redrawn: Flags | None
    ) -> Trial:
        space, world, number = self._space, self._world, row.example.row.inputs["id"]
        if redrawn is not None:
            on[space.into_output] = redrawn.any(axis=0)
        graph, asked = world.wiring.graph(space.edges(on)), tasks.question(number)

        def reply(name: str, item: int, heard: list[Any]) -> Any:
            if (key := f"{number} {name} {item} {heard}") not in self._replies:
                self._study.budget.count(key, 0)
                self._replies[key] = world.agents.reply(name, asked, heard, self._rng)
            return self._replies[key]

        values, calls = world.run(world.in_order(graph), reply)
        if space.output not in values:  # it took too many calls
            return Trial(chances, on, graph, {space.output: 0.0}, None, calls)
        scored = [node for node in values if node in self.scored_nodes or node == space.output]
        scores = {node: world.score(values[node], asked, self._rng) for node in scored}
        redraws, seen = None, list(scores.values())
        if redrawn is not None:
            redraws = redrawn, self._votes(redrawn, values, asked, number)
            scores[space.output] = float(redraws[1].mean())
            seen += [redraws[1].min(), redraws[1].max()]
        row.grades |= {str(score): (float(score), None) for score in seen}
        return Trial(chances, on, graph, scores, redraws, calls)

    def _votes(
        self, redrawn: Flags, values: dict[int, list[Any]], asked: tasks.Question, row: int
    ) -> Floats:
        """Returns whether each draw of the voters elects the answer. The row breaks ties."""
        voters = self._space.source[self._space.into_output].tolist()
        letters = [tasks.letter_of(values[v][0]) if v in values else "" for v in voters]
        counts = redrawn @ np.array([[float(a == b) for b in tasks.OPTIONS] for a in letters])
        winners = (counts + np.roll([0.3, 0.2, 0.1, 0], row)).argmax(axis=1)
        return (winners == tasks.OPTIONS.index(asked.answer)) * redrawn.any(axis=1).astype(float)


class Result(NamedTuple):
    calls_to_goal: float
    score: float
    """Of the first proposal, on fresh rows, where the stage stops by itself."""
    calls_per_row: float
    calls_paid: float


class Watched(racing.InRounds):
    """A learner that notes what the stage would propose first, at the step where it would stop."""

    def __init__(self, study: Study, world: World) -> None:
        with patch.object(learner, "TrialRunner", DirectRunner):
            super().__init__(study, {})
        self._trials.use(world)
        self._world, self._stopping = world, stage.EarlyStopping(self)
        self.at_stop: tuple[float, float, float] | None = None

    async def step(self, number: int) -> float:
        first, scores = self.steps + 1, await self.round()
        if not self.at_stop and any(
            [*map(self._stopping.should_stop, range(first, 10**9), scores)]
        ):
            proposal = stage.graphs_to_validate(self)[0]
            self.at_stop = (*self._world.held_out(proposal), self.study.budget.used.calls)
        return scores[-1]


async def measure(world: World) -> Result:
    study = world.study()
    watched = Watched(study, world)
    calls = await racing.calls_to_goal(world, study, watched, CAP)
    while not watched.at_stop:
        await watched.step(0)
    return Result(calls or 2 * CAP, *watched.at_stop)


def _after_init(cls: type, **attributes: Any) -> AbstractContextManager[Any]:
    """Patches a class so that each new instance has these attributes."""
    original = cls.__init__

    def init(self: Any, *arguments: Any) -> None:
        original(self, *arguments)
        vars(self).update(attributes)

    return patch.object(cls, "__init__", init)


def _beliefs_from_policy() -> AbstractContextManager[Any]:
    original = learner.EdgeLearner._update

    def update(self: learner.EdgeLearner, found: list[Trial]) -> None:
        original(self, found)
        logits = self._policy.logits.detach().numpy()
        moved = logits - np.log(self._first_chances() / (1 - self._first_chances()))
        evidence = 1 / (1 + np.exp(-self._prior_log_odds - moved))
        self.beliefs = np.where(self.inner, evidence, self.beliefs)

    return patch.object(learner.EdgeLearner, "_update", update)


MULTIPLYING = ["composition"]
INNER = [name for name in FAMILIES if name != "correlated voters"]
POTENTIAL_OUTPUT = [name for name in FAMILIES if name not in MULTIPLYING]

PARTS: dict[str, tuple[list[str], Callable[[], AbstractContextManager[Any]]]] = {
    "node scores": (FAMILIES, lambda: _after_init(TrialRunner, scored_nodes=set())),
    "upstream credit": (INNER, lambda: patch.object(trials, "up_to", lambda graph, _: graph)),
    "redraws": (
        [name for name in POTENTIAL_OUTPUT if name != "revisers"],
        lambda: _after_init(TrialRunner, can_redraw=False),
    ),
    "evidence": (INNER, _beliefs_from_policy),
    "boosted paths": (INNER, lambda: patch.object(learner, "PATHS_BOOSTED", 0)),
    "raised first chances": (
        [name for name in INNER if name not in MULTIPLYING],
        lambda: patch.object(learner, "EDGES_DRAWN_PER_NODE", 0),
    ),
    "shortlists": (
        POTENTIAL_OUTPUT,
        lambda: _after_init(learner.Shortlist, sizes=[learner.BY_POLICY]),
    ),
    "charge": (MULTIPLYING, lambda: patch.object(learner, "CHARGE_PER_DOUBLING", 0)),
    "typical graph": (
        MULTIPLYING,
        lambda: patch.object(learner.EdgeLearner, "typical", learner.EdgeLearner.believed),
    ),
}
"""For each part: the tasks in which it acts, and how it is turned off."""


def _mean_and_error(values: list[float]) -> tuple[float, float]:
    return fmean(values), stdev(values) / math.sqrt(len(values))


def _cells(pairs: list[tuple[Result, Result]]) -> list[str]:
    """Returns the paired differences: of the score, and of the logarithm of each count of calls."""
    cells = []
    for field in Result._fields:
        both = [(getattr(whole, field), getattr(without, field)) for whole, without in pairs]
        if field == "score":
            cells.append("{:+.3f} ± {:.3f}".format(*_mean_and_error([b - a for a, b in both])))
        else:
            mean, error = _mean_and_error([math.log(max(1, b) / max(1, a)) for a, b in both])
            cells.append(f"{math.exp(mean):.2f} ± {math.exp(mean) * error:.2f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    def run(world: World, change: AbstractContextManager[Any]) -> Result:
        with change:
            return asyncio.run(measure(world))

    pairs = defaultdict(list)
    for name in FAMILIES:
        parts = [part for part in arguments.parts if name in PARTS[part][0]]
        for offset in range(arguments.seeds if parts else 0):
            world = World(TASKS[name], arguments.first_seed + offset)
            whole = run(world, nullcontext())
            for part in parts:
                pairs[part].append((whole, run(world, PARTS[part][1]())))
    print("| Without | Pairs | Calls to goal, × | Score | Calls a row, × | Calls paid, × |")
    print("| --- " * 6 + "|")
    for part in arguments.parts:
        print(f"| {' | '.join([part, str(len(pairs[part])), *_cells(pairs[part])])} |")


if __name__ == "__main__":
    main()
