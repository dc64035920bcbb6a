"""The figures of "Predictable Swarm Scaling", measured on many families of 16 tasks.

Run from the repository's root: python -m benchmarks.simulator.figures [families] [widths] [depth]
"""

import sys
from collections import Counter

import numpy as np

from swarmlang.ir.simulation import Adaptive, Arena, Independent, Recursive, Standard, Synthetic
from swarmlang.simulate.dag_statistics import best_depths
from swarmlang.simulate.grow import grow
from swarmlang.simulate.result import ALL, GOOD, GREAT, HALF, SimulationResult
from swarmlang.simulate.tasks import stream
from tests.simulate.family import family_statistics
from tests.simulate.support import shape, simulated

FAMILIES = 40
WIDTH_FAMILIES = 20
SIZES = (4, 8, 16, 32, 64)


def figures(result: SimulationResult) -> dict[str, float | None]:
    team = result.team
    to_great = ("pass@8 recursive@8", "pass@64", "standard@64", "adaptive@16", "adaptive@64")
    return {
        "standard@64, speedup at half coverage": team("standard@64").speedup[HALF].value,
        "standard@64, speedup at 0.8": team("standard@64").speedup[GOOD].value,
        **{f"standard@{n}, every step": team(f"standard@{n}").time_to[ALL].value for n in (32, 64)},
        **{f"recursive@{n}, λ": team(f"recursive@{n}").exponent.value for n in SIZES},
        **{f"{name}, time to 0.95": team(name).time_to[GREAT].value for name in to_great},
    }


def spread(found: list[float | None]) -> str:
    """The mean over families, and the range that holds 95% of them."""
    values = [value for value in found if value is not None]
    never = f"never in {len(found) - len(values)} families" if len(values) < len(found) else ""
    if not values:
        return never
    low, high = np.percentile(values, [2.5, 97.5])
    return f"{np.mean(values):.3g} ({low:.3g}–{high:.3g}) {never}"


def families() -> None:
    teams = [Arena(agents=64), Standard(agents=32), Adaptive(agents=16), Adaptive(agents=64)]
    teams += [Recursive(agents=agents) for agents in SIZES]
    results = [simulated(teams, seed=seed, runs=4_096) for seed in range(FAMILIES)]
    rows = [figures(result) | family_statistics(result.seed) for result in results]
    for name in rows[0]:
        print(f"{name:<40} {spread([row[name] for row in rows])}")
    fixed = [[t for t in result.teams if t.kind != "adaptive"] for result in results]
    winners = [min(arena, key=lambda t: t.time_to[GREAT].value or np.inf).name for arena in fixed]
    print("winners of the arena:", dict(Counter(winners)))
    # Each family is a fresh draw, so its interval should hold the mean of all 95 times in 100.
    covered = []
    for name, goal in (("standard@64", HALF), ("standard@64", GOOD), ("adaptive@64", GREAT)):
        times = [result.team(name).time_to[goal] for result in results]
        mean = np.mean([time.value for time in times])
        covered += [time.interval[0] <= mean <= (time.interval[1] or np.inf) for time in times]
    print(f"intervals that hold the mean over families: {sum(covered)} of {len(covered)}")


def widths() -> None:
    """The post's arena has a slider for the width of the tasks."""
    teams = [Independent(parts=64), Independent(parts=8, team=Recursive(agents=8))]
    for width in (16, 32, 64):
        tasks = Synthetic(width=width)
        results = [simulated(teams, tasks=tasks, seed=s, runs=4_096) for s in range(WIDTH_FAMILIES)]
        for same in zip(*(result.teams for result in results), strict=True):
            times = [team.time_to[GREAT].value for team in same]
            print(f"width {width}, {same[0].name}, time to 0.95: {spread(times)}", flush=True)


def depth() -> None:
    depths = best_depths(grow(shape(), 4_096, stream(0, "depth")))
    print(f"depth of the best step: median {np.median(depths):.2%}, mean {depths.mean():.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (families, widths, depth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
