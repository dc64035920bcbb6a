"""Runs a whole `optimize` job on a table, through a spec and `swarmlang.load`."""

import json
import math
import shutil
import tempfile
from pathlib import Path

import numpy as np

import swarmlang
from benchmarks.choices.player import USD_A_TOKEN
from benchmarks.choices.tables import Table

SEARCH_ALL = 'train = "rows.jsonl"\nvalidate = none\ntest = rows("rows.jsonl", limit = 10)'
"""Every row is searched, as the other methods do. A job must test, so it tests on ten of them."""
SPLIT = 'data = "rows.jsonl"'


def _spec(table: Table, folder: Path, settings: str) -> str:
    """Every model has the same list price, so the search learns the costs from its bills."""
    lines, nodes = [], []
    most_tokens = math.ceil(table.usd.max() / USD_A_TOKEN)
    for role, options in enumerate(table.roles.values()):
        names = [f"m{role}_{option}" for option in range(len(options))]
        is_last = role == len(table.roles) - 1
        for option, name in enumerate(names):
            extra = f"{{ option = {option}, table = {json.dumps(str(folder / 'table.npz'))} }}"
            price = f"{{ input = 0, output = {1e6 * USD_A_TOKEN * is_last} }}"
            lines.append(
                f'model {name} = provider("player.py:Player", "{name}", extra = {extra}, '
                f"price = {price}, max_tokens = {most_tokens})"
            )
        op = f"Role[{'float' if is_last else 'text'}]"
        nodes.append(f"role{role} = {op}(model = choose({', '.join(names)}))")
    path = [f"role{role}" for role in range(len(nodes))]
    return "\n".join(
        [
            *lines,
            "op Role[T] -> T { gather heard: text",
            'prompt = "{{ heard[0] if heard else input.row }}" }',
            "swarm Chain { input row: int",
            *nodes,
            " -> ".join(path) if path[1:] else "",
            f"output {path[-1]} }}",
            f"optimize Chain {{ maximize = {{{{ output }}}}\nstages = [choices()]\n{settings} }}",
        ]
    )


def run(table: Table, seed: int, settings: str) -> tuple[tuple[int, ...], float]:
    """The combination that is in use after the job, and the job's whole bill."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(Path(__file__).with_name("player.py"), folder)
        np.savez(folder / "table.npz", scores=table.scores, usd=table.usd)
        rows = "".join(json.dumps({"row": row}) + "\n" for row in range(table.rows))
        (folder / "rows.jsonl").write_text(rows)
        (folder / "chain.swarm").write_text(_spec(table, folder, settings))
        result = swarmlang.load(folder / "chain.swarm", seed=seed).optimize()
    models = [result.kept.tuning(f"role{role}").model for role in range(len(table.roles))]
    options = [int(model.split("_")[1]) if model and result.written else 0 for model in models]
    return tuple(options), result.spent.usd or 0.0
