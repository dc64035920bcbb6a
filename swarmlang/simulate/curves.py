"""Scores over time, on one grid of times that all runs share."""

from dataclasses import dataclass

import numpy as np

from swarmlang.simulate.dags import Floats

MEASURES = ("coverage", "best")
# Where each cell ends, in units of T₁: 128 cells to a factor of ten, and one for all later times.
CELL_ENDS = np.append(np.logspace(-7, 3, 1_281), np.inf)
_ROUNDING = 1e-9


@dataclass
class Curves:
    """The mean scores of some runs at the end of each cell.

    The first and last time at which anything happened in a cell are kept too, so that runs with
    no noise give exact times rather than the grid's.
    """

    scores: Floats  # by measure and cell
    earliest: Floats
    latest: Floats


def best_of(copies: int, marks: Floats, earliest: Floats, latest: Floats) -> Curves:
    """The mean of the best among `copies` runs, over every way to choose that many.

    `marks` is by measure, cell and run, and is zero where a run finished no step in a cell.
    """
    used = np.flatnonzero(np.isfinite(earliest))
    runs = np.maximum.accumulate(marks[:, used], axis=1)
    if copies > 1:
        runs.sort(axis=2)
    scores = np.zeros(marks.shape[:2])
    scores[:, used] = np.einsum("mcr,r->mc", runs, rank_weights(copies, runs.shape[2]))
    return Curves(np.maximum.accumulate(scores, axis=1), earliest, latest)


def rank_weights(chosen: int, pool: int) -> Floats:
    """The chance that each of a sorted pool is the highest of `chosen` drawn from it."""
    ranks = np.arange(pool, 1, -1)
    falls = np.maximum(0, ranks - chosen) / (ranks - 1)
    weights: Floats = chosen / pool * np.cumprod(np.append(1.0, falls))
    return weights[::-1].copy()


def crossings(scores: Floats, earliest: Floats, latest: Floats, level: float) -> Floats:
    """When each row of scores first reaches the level; infinity where it never does."""
    times = np.full(len(scores), np.inf)
    rows = np.flatnonzero(scores[:, -1] >= level - _ROUNDING)
    cells = np.argmax(scores[rows] >= level - _ROUNDING, axis=1)
    before = np.where(cells > 0, scores[rows, cells - 1], 0.0)
    share = np.minimum(1.0, (level - before) / (scores[rows, cells] - before))
    times[rows] = earliest[cells] + share * (latest[cells] - earliest[cells])
    return times
