"""Prints what each search chooses and pays. See docs/benchmarks/choices.md."""

import argparse
import json
import logging
import math
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.choices import tables, with_swarmlang
from benchmarks.choices.tables import Table
from benchmarks.choices.with_swarmlang import SEARCH_ALL, SPLIT

Choice = tuple[tuple[int, ...], float]
"""A combination, and the dollars paid to find it."""
Method = Callable[[Table, int], Choice]


def _best_of_share(share: float, table: Table, seed: int) -> Choice:
    """Runs a random share of the combinations on every row."""
    scores, bills = table.scores.mean(axis=-1), table.usd.sum(axis=-1)
    tried = np.random.default_rng(seed).permutation(scores.size)[: math.ceil(share * scores.size)]
    best = np.unravel_index(tried[scores.flat[tried].argmax()], scores.shape)
    return tuple(map(int, best)), float(bills.flat[tried].sum())


def _agentopt(python: str, method: str, table: Table, seed: int) -> Choice:
    job = {"method": method, "seed": seed, "sizes": table.truth.shape, "rows": table.rows}
    job |= {"scores": table.scores.tolist(), "usd": table.usd.tolist()}
    command = [python, str(Path(__file__).with_name("with_agentopt.py").resolve())]
    with tempfile.TemporaryDirectory() as folder:  # it keeps a cache in the working folder
        printed = subprocess.check_output(command, input=json.dumps(job), text=True, cwd=folder)
    options, usd = json.loads(printed)
    return tuple(options), usd


def _method(name: str, python: str) -> Method:
    """`name` may be followed by a colon and a statement for the `optimize` block."""
    kind, _, more = name.partition(":")
    if kind in ("choices", "split"):
        rows = SEARCH_ALL if kind == "choices" else SPLIT
        return partial(with_swarmlang.run, settings=f"{rows}\n{more}")
    if kind == "agentopt":
        return partial(_agentopt, python, more)
    return partial(_best_of_share, {"random": 0.25, "grid": 1.0}[kind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help=f"a recording's path, or one of: {', '.join(tables.SHAPES)}")
    parser.add_argument(
        "methods",
        nargs="+",
        help="choices[:STATEMENT], split[:STATEMENT], agentopt:METHOD, random or grid",
    )
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--fresh", action="store_true", help="search half, and score on the rest")
    parser.add_argument("--agentopt-python", default="python", help="one that has agentopt-py")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    recorded = None if given.table in tables.SHAPES else tables.read(Path(given.table))
    cases = [
        tables.shuffled(recorded or tables.made_up(given.table, seed), seed, given.fresh)
        for seed in seeds
    ]
    print("| Method | Score | Below the best | Paid | Of the grid | Its cost for 1,000 rows |")
    for name in given.methods:
        method, found = _method(name, given.agentopt_python), []
        for seed, table in zip(seeds, cases, strict=True):
            chosen, usd = method(table, seed)
            score, cost = table.truth[chosen], 1000 * table.usd[chosen].mean()
            found.append((score, table.truth.max() - score, usd, usd / table.usd.sum(), cost))
        score, regret, usd, share, cost = np.mean(found, axis=0)
        errors = np.std(found, axis=0, ddof=1) / math.sqrt(len(found))
        print(
            f"| {name} | {score:.4f} ± {errors[0]:.4f} | {regret:.4f} "
            f"| ${usd:.2f} ± {errors[2]:.2f} | {share:.2f} | ${cost:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
