"""Paid calls to one held-out score: edges(), reinforce(), and REINFORCE with a moving baseline.

    python -m benchmarks.optimizer.calls_to_goal [--seeds 10] [TASK ...]

The agents are mocks. A rival is stopped at a cap and counted as if it had arrived there, so its
figure and the ratio are then lower bounds, marked ">". A run of edges() that never arrives counts
as twice its own cap.
"""

import argparse
import asyncio
from statistics import geometric_mean

import torch

from benchmarks.optimizer import racing
from benchmarks.optimizer.world import TASKS, World

RATES = (0.1, 0.3, 0.9)
OUR_CAP = 30_000
TARGETS = {"liars": 10, "experts": 10, "composition": 5, "key edge": 5, "pair of edges": 1}
TARGET_AGAINST_TUNED = 2


def measure(worlds: list[World], method: racing.Method, cap: int, missed: int) -> tuple[float, int]:
    """The geometric mean of the calls, and how many seeds did not arrive."""
    found = [asyncio.run(racing.calls_to_goal(world, method, cap)) for world in worlds]
    return geometric_mean(min(calls or missed, missed) for calls in found), found.count(None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(
        "| Task | edges() | reinforce() | ratio (target) | tuned baseline | ratio |\n"
        + "| --- " * 6
        + "|"
    )
    ratios = []
    for name in arguments.tasks:
        worlds = [World(TASKS[name], seed) for seed in range(arguments.seeds)]
        target = TARGETS[name.partition(",")[0]]
        ours, failed = measure(worlds, racing.ours, OUR_CAP, 2 * OUR_CAP)
        cap = int(max(2_000, ours * max(2.5, 2 * target)))
        paper, paper_failed = measure(worlds, racing.published, cap, cap)
        cap = int(max(2_000, ours * 3))
        tuned, tuned_failed = min(measure(worlds, racing.tuned(lr), cap, cap) for lr in RATES)
        a, b = (">" * bool(count) for count in (paper_failed, tuned_failed))
        ratios.append(tuned / ours)
        print(
            f"| {name} | {ours:,.0f}{f' ({failed} never)' * bool(failed)} | {a}{paper:,.0f} "
            f"| {a}{paper / ours:.1f} ({target}) | {b}{tuned:,.0f} | {b}{tuned / ours:.1f} |",
            flush=True,
        )
    print(
        f"\nAgainst the tuned baseline: "
        f"{geometric_mean(ratios):.1f} (target {TARGET_AGAINST_TUNED})"
    )


if __name__ == "__main__":
    main()
