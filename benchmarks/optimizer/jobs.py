"""Whole optimizations on mock agents: what the kept graph costs, scale, and false alarms.

python -m benchmarks.optimizer.jobs [kept] [hundred] [thousand] [null]
"""

import asyncio
import random
import resource
import sys
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch

from benchmarks.optimizer import racing, tasks
from benchmarks.optimizer.world import FAMILIES, FIRST_SEED, TASKS, Task, World
from swarmlang.ir.target import EdgesStage, ReinforceStage, Stage
from swarmlang.optimize.result import Optimization

SEEDS = range(FIRST_SEED, FIRST_SEED + 10)


def job(world: World, stage: Stage, max_calls: int | None = None) -> Optimization:
    async def run() -> Optimization:
        return await world.optimize(max_calls, stage)

    return asyncio.run(run())


def kept() -> None:
    """Target: at most half of reinforce()'s calls a row, at no lower score."""
    for name in FAMILIES:
        worlds = [World(TASKS[name], seed) for seed in SEEDS]
        for stage in [EdgesStage(), *[ReinforceStage()] * (name == "liars")]:
            results = [job(world, stage) for world in worlds]
            found = [w.held_out(r.kept.overlay.edges) for w, r in zip(worlds, results, strict=True)]
            first = fmean(world.held_out(world.wiring.start_edges())[0] for world in worlds)
            print(
                f"{name}, {stage.kind}(): {first:.3f} to "
                f"{fmean(score for score, _ in found):.3f} at "
                f"{fmean(calls for _, calls in found):.1f} calls a row; the job paid for "
                f"{fmean(result.calls for result in results):,.0f}",
                flush=True,
            )


def hundred() -> None:
    """Target: a few thousand calls, and under 1 ms of CPU for each."""
    scores, calls, seconds = [], 0, 0.0
    for seed in SEEDS:
        world = World(TASKS["liars, 100 agents"], seed)
        study = world.study()
        learner, started = racing.ours(study, world), time.process_time()

        async def learn(
            learner: racing.Learner = learner, gateway: Any = study.evaluator.gateway
        ) -> None:
            for number in range(1, 1000):
                await learner.step(number)
                if gateway.ledger.spent.calls >= 3_000:
                    return

        asyncio.run(learn())
        seconds += time.process_time() - started
        calls += study.evaluator.gateway.ledger.spent.calls
        scores.append(
            (world.held_out(world.wiring.start_edges())[0], *world.held_out(learner.kept()))
        )
    first, score, per_row = map(fmean, zip(*scores, strict=True))
    print(
        f"100 agents: {first:.3f} to {score:.3f} at {per_row:.1f} "
        f"calls a row after {calls // len(SEEDS):,} "
        f"calls; {1000 * seconds / calls:.2f} ms of CPU a call, the runtime and the mock included"
    )


def thousand() -> None:
    """Target: under 2 GB."""
    world = World(Task("panel", {"size": 1000}, tasks.Liars, 0), FIRST_SEED)
    study, steps = world.study(), 20
    learner, started = racing.ours(study, world), time.process_time()

    async def learn() -> None:
        for number in range(1, steps + 1):
            await learner.step(number)

    asyncio.run(learn())
    edges = sum(fan.targets.bit_count() for fan in world.wiring.potential)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"1,000 agents, {edges:,} edges: "
        f"{(time.process_time() - started) / steps:.2f} s a step, {peak:.2f} GB"
    )


class _Alike:
    """Nothing that an agent hears matters, and the last one ignores the rest."""

    def __init__(self, names: list[str], rng: random.Random) -> None:
        pass

    def reply(
        self, name: str, asked: tasks.Question, heard: Sequence[Any], rng: random.Random
    ) -> Any:
        return asked.answer if rng.random() < 0.6 else asked.distractor


def null() -> None:
    """Target: `improved` in at most 5% of the seeds."""
    task = Task("panel", {"size": 4, "judged": 1}, _Alike, 0)
    results = [job(World(task, FIRST_SEED + n), EdgesStage(steps=32)) for n in range(100)]
    moved = sum(result.kept.name != "start" for result in results)
    print(
        f"no graph is better: improved in {sum(r.improved for r in results)} "
        f"of 100 seeds; {moved} kept another graph"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (kept, hundred, thousand, null)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
