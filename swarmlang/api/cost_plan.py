"""What `plan` gives, and its table."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rich.console import Group, RenderableType
from rich.text import Text

from swarmlang.api.display import Tabled
from swarmlang.diagnostics import dollars
from swarmlang.report.job.scores import plain_table
from swarmlang.report.style import duration

_LEGEND = (
    "~ marks an estimate. Counts of calls assume that each reply is valid the first time; "
    "one that isn't is asked for again, at most twice."
)


@dataclass(frozen=True)
class Cost:
    """Tokens, dollars and seconds are always estimates. `usd` is None where a price is unknown."""

    rows: int
    calls: float
    calls_are: Literal["exact", "an estimate"]
    """Exact where every node emits, and every reply is valid the first time."""
    least_calls: float
    most_calls: float | None
    """None where nothing but a budget bounds them."""
    input_tokens: float
    output_tokens: float
    usd: float | None
    seconds: float


@dataclass(frozen=True)
class CostPlan(Tabled):
    swarm: str
    run: Cost
    batch: Cost | None
    eval: Cost | None
    optimize: Cost | None
    max_usd: float | None
    notes: list[str]
    teacher: str | None = None
    """What makes the labels, where the rows have none."""
    eval_labels: Cost | None = None
    """The teacher's part of `eval`."""
    optimize_labels: Cost | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __rich__(self) -> RenderableType:
        table = plain_table(
            self.swarm, "rows", "calls", "at most", "tokens in", "tokens out", "cost", "time"
        )
        jobs = [
            ("run", self.run),
            ("run --data", self.batch),
            ("eval", self.eval),
            ("  labels", self.eval_labels),
            ("optimize", self.optimize),
            ("  labels", self.optimize_labels),
        ]
        for name, cost in jobs:
            if cost:
                table.add_row(name, f"{cost.rows:,}", *_cells(cost))
        limit = [f"eval and optimize stop at max_usd = {self.max_usd:g}."] if self.max_usd else []
        taught = [Text(f"The labels come from {self.teacher}.")] if self.teacher else []
        return Group(table, "", _LEGEND, *taught, *limit)


def _cells(cost: Cost) -> list[str]:
    return [
        f"{cost.calls:,.0f}"
        if cost.calls_are == "exact"
        else f"~{round(cost.calls, 1 if cost.calls < 10 else None):,}",
        "no bound" if cost.most_calls is None else f"{math.ceil(cost.most_calls):,}",
        f"~{cost.input_tokens:,.0f}",
        f"~{cost.output_tokens:,.0f}",
        ("~" if cost.usd else "") + dollars(cost.usd),
        f"~{duration(cost.seconds)}",
    ]
