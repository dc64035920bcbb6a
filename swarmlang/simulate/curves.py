"""Records scores over time, on one grid of times that all runs share."""

from dataclasses import dataclass

import numpy as np

from swarmlang.simulate.compiled import inner
from swarmlang.simulate.dags import Floats

MEASURES = ("coverage", "best")
# A time's cell is the top of its bits: 64 cells to each doubling, from 2⁻²⁴ T₁ to 2⁸ T₁.
_DROPPED_BITS = 46
_FIRST_CELL = int(np.float64(2.0**-24).view(np.int64)) >> _DROPPED_BITS
CELLS = 32 * 64
_ROUNDING = 1e-9


@inner
def cell_of(time: float) -> int:
    cell = (np.float64(time).view(np.int64) >> _DROPPED_BITS) - _FIRST_CELL
    return min(CELLS - 1, max(0, int(cell)))


@dataclass
class Curves:
    """The mean scores of some runs at the end of each cell.

    The first and last time at which anything happened in a cell are kept too, so that runs with
    no noise give exact times rather than the grid's.
    """

    scores: Floats  # by measure and cell
    earliest: Floats
    latest: Floats


def best_of(copies: int, gains: Floats, earliest: Floats, latest: Floats) -> Curves:
    """Averages the best among `copies` runs, over every way to choose that many.

    `gains` has how much each score rose, by run, cell and measure.
    """
    used = np.flatnonzero(np.isfinite(earliest))
    runs = np.cumsum(gains[:, used], axis=1).T.copy()
    runs.sort()
    scores = np.zeros((len(MEASURES), CELLS))
    scores[:, used] = np.einsum("mcr,r->mc", runs, rank_weights(copies, len(gains)))
    return Curves(np.maximum.accumulate(scores, axis=1), earliest, latest)


def rank_weights(chosen: int, pool: int) -> Floats:
    """Returns the chance that each of a sorted pool is the highest of `chosen` drawn from it."""
    ranks = np.arange(pool, 1, -1)
    falls = np.maximum(0, ranks - chosen) / (ranks - 1)
    weights: Floats = chosen / pool * np.cumprod(np.append(1.0, falls))
    return weights[::-1].copy()


def crossings(scores: Floats, earliest: Floats, latest: Floats, level: float) -> Floats:
    """Returns the time at which each row of scores first reaches the level, or infinity."""
    times = np.full(len(scores), np.inf)
    rows = np.flatnonzero(scores[:, -1] >= level - _ROUNDING)
    cells = np.argmax(scores[rows] >= level - _ROUNDING, axis=1)
    before = np.where(cells > 0, scores[rows, cells - 1], 0.0)
    share = np.minimum(1.0, (level - before) / (scores[rows, cells] - before))
    times[rows] = earliest[cells] + share * (latest[cells] - earliest[cells])
    return times
