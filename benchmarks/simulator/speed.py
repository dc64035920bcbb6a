"""The simulator against plain Python, on more threads, and at more steps.

Run from the repository's root: python -m benchmarks.simulator.speed
"""

import random
import resource
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from swarmlang.ir.simulation import Arena, Recursive, Solo, Standard, Synthetic, Team
from swarmlang.simulate.curves import best_of
from swarmlang.simulate.entrants import entrants_of
from swarmlang.simulate.grow import grow
from swarmlang.simulate.replications import Units, run_entrant
from swarmlang.simulate.tasks import stream
from tests.simulate import oracle
from tests.simulate.support import ALIKE, POST, plain, shape, simulated

RUNS = 256
PLAIN_RUNS = 16
TIMES = np.geomspace(1, 4_000, 200).tolist()  # coarser than our grid, which favours the baseline


class Timing(NamedTuple):
    """Seconds for one DAG."""

    ours: float
    plain: float

    @property
    def ratio(self) -> float:
        return self.plain / self.ours


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The quickest of a few tries: the others measure the machine's other work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> Timing:
    timing = Timing(seconds(ours, 15) / RUNS, seconds(theirs) / PLAIN_RUNS)
    rates = [723 / 1e6 / each for each in timing]
    print(f"{name:<14}{rates[0]:5.1f} million steps/s, plain {rates[1]:.2f}: {timing.ratio:.0f}×")
    return timing


def against_plain_python(team: Team) -> Timing:
    """Both sides run a team on ready-made DAGs and turn the runs into curves."""
    (entrant,) = entrants_of([team])
    rng, plain_rng = stream(0, "speed"), random.Random(0)
    dags, picks = grow(shape(), RUNS, rng), np.arange(RUNS, dtype=np.int32)[:, np.newaxis]
    plain_dags = [plain(dags, number) for number in range(PLAIN_RUNS)]
    rules = POST._replace(layers=entrant.layers)

    def ours() -> None:
        tally = run_entrant(entrant, dags, picks, rules, Units(1e-3), rng).tally
        best_of(1, tally.gains, tally.earliest, tally.latest)

    def theirs() -> None:
        for dag in plain_dags:
            oracle.curves(dag, oracle.run(dag, entrant.agents, rules, plain_rng), TIMES)

    return compare(entrant.name, ours, theirs)


def scaling(sizes: tuple[int, int], **settings: float) -> float:
    """How much longer the larger size takes, with an agent for every ten steps."""
    times = []
    for steps in sizes:
        teams = [Standard(agents=steps // 10), Recursive(agents=steps // 10)]
        tasks = Synthetic(count=1, steps=steps, **ALIKE, **settings)
        times.append(seconds(partial(simulated, teams, tasks=tasks, runs=16, threads=1), 2))
    ratio = times[1] / times[0]
    peak = f"peak memory so far {gigabytes():.2f} GB"
    print(f"{settings}, {sizes} steps: {times[0]:.2f} → {times[1]:.2f} s, {ratio:.1f}×; {peak}")
    return ratio


def gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts kilobytes


def main() -> None:
    swarms = [team(agents=2**power) for power in range(1, 7) for team in (Standard, Recursive)]
    timings = [against_plain_python(team) for team in (Solo(), *swarms)]
    together = Timing(*np.sum(timings, axis=0))
    print(f"all {len(timings)} teams together: {together.ratio:.0f}×")
    task, rng, plain_rng = shape(), stream(0, "grow"), random.Random(0)
    growing = compare(
        "growing DAGs",
        lambda: grow(task, RUNS, rng),
        lambda: [oracle.grow(task, plain_rng) for _ in range(PLAIN_RUNS)],
    )
    arena = partial(simulated, [Arena(agents=64)], tasks=Synthetic(count=64), runs=4_096)
    one, two = (seconds(partial(arena, threads=threads), 2) for threads in (1, 2))
    print(f"arena(64), 64 tasks, 4,096 runs: {one:.1f} s on one thread, {two:.1f} s on two")
    sizes = (10_000, 100_000)
    growth, peak = [scaling(sizes, layers=17), scaling(sizes, width=43)], gigabytes()
    large = (100_000, 1_000_000)  # past the processor's caches
    growth += [scaling(large, width=43), scaling(large, layers=17)]
    targets = {
        "the teams together are 50× plain Python": together.ratio >= 50,
        "each team is 50× plain Python": min(timing.ratio for timing in timings) >= 50,
        "growing is 50× plain Python": growing.ratio >= 50,
        "two threads are 1.5× one": one / two >= 1.5,
        "ten times the steps take under 15 times as long": max(growth) < 15,
        "memory stays under 2 GB": peak < 2,
    }
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)


if __name__ == "__main__":
    main()
