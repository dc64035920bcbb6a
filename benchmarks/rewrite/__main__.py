"""`rewrite()` beside GEPA and MIPROv2, on one server and the same rows.

    export LITELLM_LOCAL_MODEL_COST_MAP=True
    python -m benchmarks.rewrite                      # mocks
    python -m benchmarks.rewrite --rows ROWS.jsonl    # real models

It needs `gepa`, `dspy` and `optuna`. The rows have `text` and `label`, as SNIPS does. The peers
get `--budget` calls. The target is their score on fresh rows for half as many.
"""

import argparse
import json
import logging
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.rewrite import mocks
from benchmarks.rewrite.meter import Meter, Models
from benchmarks.rewrite.peers import DEMONSTRATIONS, Client, Prompt, with_gepa, with_mipro
from benchmarks.rewrite.real import RealModels
from benchmarks.rewrite.tasks import Task, read_rows
from benchmarks.rewrite.with_swarmlang import with_swarmlang

Result = tuple[float, Counter[str]]
Method = Callable[[Meter, str, Task, int, int], Result]


def peer(optimize: Callable[[Client, Task, int, int], Prompt]) -> Method:
    def run(meter: Meter, job: str, task: Task, budget: int, seed: int) -> Result:
        client = Client(meter, job, task)
        prompt, bill = optimize(client, task, budget, seed), client.bill.copy()
        return client.score(prompt, task.fresh), bill

    return run


def ours(share: float, settings: str) -> Method:
    return lambda meter, job, task, budget, seed: with_swarmlang(
        meter, job, task, int(share * budget), seed, settings
    )


def methods(is_real: bool) -> dict[str, Method]:
    short = ", max_characters = 500" * is_real
    shown = f"{short}, demonstrations = {DEMONSTRATIONS}"
    return {
        "start": peer(lambda client, task, budget, seed: Prompt(task.instruction)),
        "gepa": peer(with_gepa),
        "gepa-12": peer(partial(with_gepa, minibatch=12)),
        "mipro": peer(partial(with_mipro, brief_proposer=is_real)),
        "rewrite-half": ours(0.5, short),
        "shown-half": ours(0.5, shown),
    }


def settings(arguments: argparse.Namespace) -> Iterator[tuple[str, int, Task, Models]]:
    """Each task's name, with its rows and models for each seed."""
    if arguments.rows:
        real, rows = RealModels(arguments.replies), read_rows(arguments.rows)
        for seed in arguments.seeds:
            task = Task.of(arguments.instruction, rows, arguments.fresh, seed)
            yield arguments.rows.name, seed, task, partial(real.complete, seed=seed)
        return
    for name, seed in product(arguments.worlds, arguments.seeds):
        world = mocks.World(**(mocks.WORLDS | mocks.DEVELOPMENT_WORLDS)[name], seed=seed)
        task = Task.of(mocks.INSTRUCTION, world.rows(1000), arguments.fresh, seed)
        yield name, seed, task, world.complete


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=Path)
    parser.add_argument("--instruction", default="Name the intent of the request.")
    parser.add_argument("--replies", type=Path, default=Path("replies"), help="kept for a rerun")
    parser.add_argument("--worlds", nargs="+", default=list(mocks.WORLDS))
    parser.add_argument("--methods", nargs="+", choices=list(methods(False)))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--budget", type=int, default=600)
    parser.add_argument("--fresh", type=int, default=200)
    arguments = parser.parse_args()
    os.environ["OPENAI_API_KEY"] = "none"
    logging.disable(logging.WARNING)
    known, jobs = methods(bool(arguments.rows)), defaultdict(list)
    # Real jobs all run at once, since a batch of replies takes little longer than one.
    with redirect_stdout(sys.stderr), ThreadPoolExecutor(64 if arguments.rows else 1) as pool:
        for name, seed, task, models in settings(arguments):
            meter = Meter(models)
            for job in arguments.methods or known:
                running = pool.submit(known[job], meter, job, task, arguments.budget, seed)
                jobs[name, job].append(running)
    for (name, job), finished in jobs.items():
        scores, bills = zip(*(one.result() for one in finished), strict=True)
        line = {"task": name, "method": job, "score": round(fmean(scores), 3)}
        line |= {k: round(fmean(bill[k] for bill in bills)) for k in ("calls", "writer", "tokens")}
        print(json.dumps(line | {"scores": [round(score, 3) for score in scores]}))


if __name__ == "__main__":
    main()
