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


def dollars(usd: float | None, times: int = 1) -> str:
    return "unknown" if usd is None else f"${usd * times:.4f}"


def main(arguments: list[str]) -> None:
    overrides = dict(argument.split("=", 1) for argument in arguments)
    print("| Swarm | Optimizing: calls | cost | Test rows: calls | tokens | cost | Accuracy |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, file, learns in METHODS:
        spec = swarmlang.load(Path(__file__).with_name(file), swarm=name, set=overrides)
        # What came from the cache is not counted here, so start with no `.swarm` folder.
        job = spec.optimize() if learns else None
        test = job.test["optimized"] if job else spec.evaluate()
        cells = [
            name,
            *((f"{job.calls:,}", dollars(job.usd)) if job else ("none", "none")),
            f"{test.calls_per_row * test.rows:,.0f}",
            f"{test.tokens_per_row * test.rows:,.0f}",
            dollars(test.usd_per_row, test.rows),
            f"{test.score:.2f} ({test.interval[0]:.2f} to {test.interval[1]:.2f})",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except swarmlang.SwarmError as error:
        raise SystemExit(f"error: {error}") from None
