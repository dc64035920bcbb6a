"""The frontier of score against cost, as the terminal and the report show it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from swarmlang.ir.overlay import Overlay
from swarmlang.optimize.cost import RankUnit


class Point(NamedTuple):
    """A graph that the job could have kept, with its estimated score and cost for one row."""

    name: str
    score: float
    cost: float
    """In the frontier's unit."""
    calls: float
    usd: float | None
    allowed: bool
    """Whether it meets `subject_to`."""
    rows: int
    """How many rows it really answered. Its other answers were predicted."""
    is_single: bool = False
    is_kept: bool = False
    overlay: Overlay | None = None
    """The graph itself, where a stage that decides found it."""

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "score": self.score,
            "calls_per_row": self.calls,
            "usd_per_row": self.usd,
            "rows": self.rows,
            "allowed": self.allowed,
            "single": self.is_single,
            "kept": self.is_kept,
        }


class Frontier(NamedTuple):
    """The graphs that no cheaper one beats, every single agent, and the kept graph."""

    points: Sequence[Point]
    """From cheap to dear."""
    unit: RankUnit
    evidence: str
    """The rows that the figures come from."""
