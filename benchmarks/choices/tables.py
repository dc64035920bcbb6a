"""Tables of what every combination of options scores and costs on every row."""

import gzip
import itertools
import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr


@dataclass(frozen=True)
class Table:
    roles: dict[str, list[str]]
    """The options of each role. The arrays have an axis for each role, and then one for rows."""
    scores: Any
    usd: Any
    truth: Any
    """Each combination's mean score: on these rows if recorded, and on all rows if made up."""

    @property
    def rows(self) -> int:
        return int(self.scores.shape[-1])


def read(path: Path) -> Table:
    """Reads AgentOpt's `*_lookup.pkl`, or a JSON list of `{models, score, usd}`, gzipped or not."""
    if path.suffix == ".pkl":
        return _table(_from_lookup(path))
    data = path.read_bytes()
    return _table(json.loads(gzip.decompress(data) if path.suffix == ".gz" else data))


def _table(entries: list[dict[str, Any]]) -> Table:
    """A cell that is missing gets its combination's mean, which leaves every mean as published."""
    roles = {
        role: list(dict.fromkeys(entry["models"][role] for entry in entries))
        for role in entries[0]["models"]
    }
    shape = (*map(len, roles.values()), len(entries[0]["score"]))
    scores, usd = np.zeros(shape), np.zeros(shape)
    for entry in entries:
        at = tuple(options.index(entry["models"][role]) for role, options in roles.items())
        for array, key in ((scores, "score"), (usd, "usd")):
            cells = np.array(entry[key], float)
            array[at] = np.where(np.isnan(cells), np.nanmean(cells), cells)
    return Table(roles, scores, usd, scores.mean(axis=-1))


class _Record:
    """Stands for any class that a lookup file names, so that reading one runs none of its code."""


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Record


def _from_lookup(path: Path) -> list[dict[str, Any]]:
    with path.open("rb") as file:
        lookup = _DataOnly(file).load()
    entries = []
    for name, cells in lookup["table"].items():
        by_row = cells if isinstance(cells, dict) else dict(enumerate(cells))
        found = [by_row.get(row) for row in lookup["datapoints"]]
        entries.append(
            {
                "models": dict(part.split("=", 1) for part in name.split(" + ")),
                "score": [cell and cell.score for cell in found],
                "usd": [cell and cell.cost for cell in found],
            }
        )
    return entries


SHAPES: dict[str, tuple[tuple[int, ...], float, float, float]] = {
    # The options of each role; how much options and pairs differ; how far price buys skill.
    "additive": ((8, 8), 0.5, 0.05, 0.5),
    "interacting": ((8, 8), 0.15, 0.5, 0.0),
    "dear is best": ((6, 6), 0.6, 0.15, 0.95),
    "three roles": ((5, 5, 5), 0.4, 0.2, 0.3),
    "one role": ((20,), 0.5, 0.0, 0.5),
    "no difference": ((6, 6), 0.0, 0.0, 0.0),
    "six roles": ((4,) * 6, 0.25, 0.08, 0.3),
}


def made_up(shape: str, seed: int, rows: int = 200) -> Table:
    """Right or wrong answers from a probit model of skill and luck, at widely spread prices."""
    sizes, alone, paired, bought = SHAPES[shape]
    rng = np.random.default_rng([seed, *shape.encode()])
    skill, usd, luck = np.zeros(sizes), np.zeros(sizes), np.zeros((*sizes, rows))

    def along(values: Any, *axes: int) -> Any:
        return values.reshape([n if axis in axes else 1 for axis, n in enumerate(sizes)] + [-1])

    for axis, size in enumerate(sizes):
        price = rng.normal(size=size)
        own = bought * price + np.sqrt(1 - bought**2) * rng.normal(size=size)
        skill += along(alone * own, axis)[..., 0]
        usd += along(1e-3 * np.exp(1.3 * price), axis)[..., 0]
        luck += along(rng.normal(size=(size, rows)), axis) / np.sqrt(len(sizes))
    for a, b in itertools.combinations(range(len(sizes)), 2):
        skill += along(paired * rng.normal(size=(sizes[a], sizes[b])), a, b)[..., 0]
    luck += 1.7 * rng.normal(size=rows) + rng.normal(size=luck.shape)
    return Table(
        {f"role{axis}": [f"m{axis}x{i}" for i in range(n)] for axis, n in enumerate(sizes)},
        (skill[..., None] + luck > 0).astype(float),
        usd[..., None] * rng.lognormal(-0.08, 0.4, size=rows),
        ndtr(skill / np.sqrt(1.7**2 + 2)),
    )


def shuffled(table: Table, seed: int, fresh: bool) -> Table:
    """The table with its rows and each role's options in a new order, so that the start is random.

    With `fresh`, half of the rows are left to search, and the truth is the mean of the others.
    """
    rng = np.random.default_rng(seed)
    orders = [rng.permutation(size) for size in table.scores.shape]
    scores, usd = table.scores[np.ix_(*orders)], table.usd[np.ix_(*orders)]
    pairs = zip(table.roles.items(), orders, strict=False)
    roles = {role: [options[index] for index in order] for (role, options), order in pairs}
    if fresh:
        half = table.rows // 2
        return Table(roles, scores[..., :half], usd[..., :half], scores[..., half:].mean(axis=-1))
    return Table(roles, scores, usd, table.truth[np.ix_(*orders[:-1])])
