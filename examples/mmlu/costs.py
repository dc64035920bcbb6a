"""Optimizes and scores the three methods, and prints what each cost.

Arguments are those of `--set`, as in `python costs.py folder=data k=3`.
"""

import sys
from pathlib import Path

import swarmlang

METHODS = [
    ("Debate", "baselines.swarm", False),
    ("Pruned", "baselines.swarm", True),
    ("Adversarial", "mmlu.swarm", True),
]


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(arguments: list[str]) -> None:
    """Calls count whether or not they came from the cache, so a second run gives the same table."""
    overrides = dict(argument.split("=", 1) for argument in arguments)
    row("Swarm", "Calls to learn", "Test: calls", "tokens", "cost", "seconds a row", "Accuracy")
    row(*7 * ["---"])
    for name, file, learns in METHODS:
        spec = swarmlang.load(Path(__file__).with_name(file), swarm=name, set=overrides)
        job = spec.optimize() if learns else None
        test = job.test["optimized"] if job else spec.evaluate()
        row(
            name,
            f"{job.steps[-1].calls:,}" if job and job.steps else "none",
            f"{test.calls_per_row * test.rows:,.0f}",
            f"{test.tokens_per_row * test.rows:,.0f}",
            "unknown" if test.usd_per_row is None else f"${test.usd_per_row * test.rows:.4f}",
            f"{test.seconds_per_row:.2f}",
            f"{test.score:.2f} ({test.interval[0]:.2f} to {test.interval[1]:.2f})",
        )


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except swarmlang.SwarmError as error:
        raise SystemExit(f"error: {error}") from None
