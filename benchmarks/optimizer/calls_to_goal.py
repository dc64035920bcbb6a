"""Paid calls to one held-out score: edges(), reinforce(), and REINFORCE with a moving baseline.

    python -m benchmarks.optimizer.calls_to_goal [--seeds 5] [--baseline] [TASK ...]

The agents are mocks. A run of edges() that hasn't arrived by its cap counts as twice the cap. A
rival is stopped at ten times the figure of edges() or at that cap, and counted as if it had arrived
there. Its figure and the ratio are then lower bounds, marked ">".
"""

import argparse
import asyncio
from statistics import geometric_mean

import torch

from benchmarks.optimizer import racing
from benchmarks.optimizer.world import FAMILIES, FIRST_SEED, TASKS, World

BASELINE_RATES = (0.1, 0.3, 0.9)
CAP = 15_000


def measure(worlds: list[World], method: racing.Method, cap: int, missed: int) -> tuple[float, int]:
    """Returns the geometric mean of the calls, and how many seeds did not arrive."""
    found = []
    for world in worlds:
        study = world.study()
        found.append(asyncio.run(racing.calls_to_goal(world, study, method(study, world), cap)))
    return geometric_mean(min(calls or missed, missed) for calls in found), found.count(None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*FAMILIES, "liars, 100 agents"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--baseline", action="store_true", help="also run the tuned baseline")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Task | edges() | reinforce() | ratio | tuned baseline | ratio |")
    print("| --- " * 6 + "|")
    for name in arguments.tasks:
        worlds = [World(TASKS[name], FIRST_SEED + n) for n in range(arguments.seeds)]
        ours, missed = measure(worlds, racing.ours, CAP, 2 * CAP)
        cap = int(min(CAP, 10 * ours))
        rivals = [measure(worlds, racing.published, cap, cap)]
        if arguments.baseline:
            rivals.append(min(measure(worlds, racing.tuned(r), cap, cap) for r in BASELINE_RATES))
        cells = [name, f"{ours:,.0f}" + f" ({missed} never)" * bool(missed)]
        for calls, capped in rivals:
            bound = ">" * bool(capped)
            cells += [f"{bound}{calls:,.0f}", f"{bound}{calls / ours:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
