"""How much sooner `racing` reaches a best score of 0.95 than the post's adaptive swarm.

Run from the repository's root: python -m benchmarks.simulator.racing
"""

import numpy as np

from swarmlang.ir.simulation import Adaptive, Racing, Synthetic
from swarmlang.simulate.result import GREAT
from tests.simulate.support import simulated

SEEDS = range(100, 108)  # a family of 16 tasks each; the policy's constants came from other tasks
CASES = [
    *((agents, {}) for agents in (8, 16, 32, 64, 128)),
    *((agents, {"fertility": 0}) for agents in (16, 64)),
    *((agents, {"width": width}) for width in (8, 16, 32, 64, 128) for agents in (16, 64)),
]


def main() -> None:
    for agents, settings in CASES:
        teams, tasks = [Adaptive(agents=agents), Racing(agents=agents)], Synthetic(**settings)
        results = [simulated(teams, tasks=tasks, seed=seed, runs=1_024) for seed in SEEDS]
        times = np.array([[t.time_to[GREAT].value or np.inf for t in r.teams] for r in results])
        never = np.isinf(times).sum(axis=0)
        both = times[np.isfinite(times).all(axis=1)]
        (theirs, ours), ratios = both.mean(axis=0), both[:, 0] / both[:, 1]
        print(
            f"{agents:>3} agents {settings!s:<17} adaptive {theirs:.3f}, racing {ours:.3f}: "
            f"{theirs / ours:.2f}× ({ratios.min():.2f}–{ratios.max():.2f})"
            + (f"; never: adaptive {never[0]}, racing {never[1]}" if never.any() else ""),
            flush=True,
        )


if __name__ == "__main__":
    main()
