"""Divides a budget between learning and testing, before any of it is spent."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from swarmlang.contracts import Provider
from swarmlang.data.splits import Splits
from swarmlang.diagnostics import BudgetError
from swarmlang.ir.graph import Swarm
from swarmlang.ir.overlay import Overlay, Tuning
from swarmlang.ir.target import (
    DemosStage,
    EdgesStage,
    ModelsStage,
    Stage,
    Target,
)
from swarmlang.runtime.calls.budget import Amount
from swarmlang.runtime.forecast import Forecast, forecast
from swarmlang.semantics.wiring import Graph, Wiring

MOST_VALIDATION_ROWS = 400
FEWEST_VALIDATION_ROWS = 10
HEADROOM = 1.1
"""For re-asks."""


class Costing:
    """The likely cost of running and scoring one row, with nothing cached."""

    def __init__(
        self, wiring: Wiring, target: Target, models: Mapping[str, Provider], splits: Splits
    ) -> None:
        self.wiring, self.target, self.splits, self._models = wiring, target, splits, models
        self._rows = [example.row for example in (splits.train or splits.test)[:5]]
        score = Wiring(target.score)
        self.scoring = forecast(
            target.score, score.graph(score.start_edges()), {}, models, self._rows
        )

    def forecast(self, graph: Graph, tunings: Mapping[str, Tuning]) -> Forecast:
        return forecast(self.wiring.swarm, graph, tunings, self._models, self._rows).then(
            self.scoring
        )

    def amount(self, graph: Graph, tunings: Mapping[str, Tuning]) -> Amount:
        found = self.forecast(graph, tunings)
        return Amount(found.calls.likely, found.usd or 0)


class Allowance(NamedTuple):
    testing: Amount
    """Set aside for the test rows, and for judging a lock file that is there already."""
    validation_rows: int
    row: Amount
    """The likely cost of one row of a graph that uses every node once."""


def stages_of(target: Target, swarm: Swarm) -> list[Stage]:
    if target.stages is not None:
        return list(target.stages)
    stages: list[Stage] = [EdgesStage()] if any(link.potential for link in swarm.links) else []
    choices = any(len(op.models) > 1 for op in swarm.ops)
    return [*stages, DemosStage(), *([ModelsStage()] if choices else [])]


def divide(costing: Costing, start: Overlay, total: Amount) -> Allowance:
    splits, swarm = costing.splits, costing.wiring.swarm
    first = costing.amount(costing.wiring.graph(start.edges), {})
    agents = sum(
        swarm.op(node).samples for node in range(len(swarm.nodes)) if swarm.op(node).calls_model
    )
    row = first.times(max(1.0, agents / first.calls)) if first.calls else Amount(agents)
    # The least that can be tested is the start, and a graph of one call.
    least = first.times(len(splits.test) * (1 + 1 / max(1.0, first.calls)))
    half = total.times(0.5)
    if not least.fits(half):
        limit = "max_calls" if least.calls > half.calls else "max_usd"
        need = (
            f"{math.ceil(2 * least.calls):,}"
            if limit == "max_calls"
            else f"about {2 * least.usd:.2g}"
        )
        raise BudgetError(
            f"`{limit}` is too small: testing may use half of it, "
            f"and {len(splits.test):,} test rows need {limit} = {need}",
            f"raise `{limit}`, or test on fewer rows with rows(..., limit = n)",
        )
    # Demonstrations lengthen prompts, so more dollars than calls are set aside.
    wanted = Amount(row.calls * 5, row.usd * 10).times(len(splits.test) * HEADROOM)
    testing = Amount(*map(min, wanted, half))
    passes = 4 * (1 + len(stages_of(costing.target, swarm)))
    affordable = total.minus(testing).pays_for(row.times(passes))
    rows = int(
        min(
            len(splits.validation),
            max(FEWEST_VALIDATION_ROWS, min(MOST_VALIDATION_ROWS, affordable)),
        )
    )
    return Allowance(testing.plus(row.times(rows)), rows, row)
