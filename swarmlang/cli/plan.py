import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from swarmlang.cli.shared import PATH, job, job_options
from swarmlang.report.numbers import dollars, duration

if TYPE_CHECKING:
    from rich.console import RenderableType

    from swarmlang.api.planning import Cost, CostPlan

_LEGEND = (
    "~ marks an estimate. Counts of calls assume that each reply is valid the first time; "
    "one that isn't is asked for again, at most twice."
)


@click.command("plan")
@click.argument("file", type=PATH)
@click.option("--data", metavar="ROWS", help="Also plan a batch of these rows.")
@job_options
def command(file: Path, data: str | None, **options: Any) -> None:
    """Show the calls, tokens, dollars and time of a job before any is spent."""
    with job(file, **options) as current:
        plan = current.spec.plan(data)
        for note in plan.notes:
            current.note(note)
        current.show(plan.to_json(), lambda: _table(plan))


def _table(plan: "CostPlan") -> "RenderableType":
    from rich.console import Group

    from swarmlang.report.scores import plain_table

    table = plain_table(
        plan.swarm, "rows", "calls", "at most", "tokens in", "tokens out", "cost", "time"
    )
    jobs = {"run": plan.run, "run --data": plan.batch, "eval": plan.eval, "optimize": plan.optimize}
    for name, cost in jobs.items():
        if cost:
            table.add_row(name, f"{cost.rows:,}", *_cells(cost))
    limit = [f"eval and optimize stop at max_usd = {plan.max_usd:g}."] if plan.max_usd else []
    return Group(table, "", _LEGEND, *limit)


def _cells(cost: "Cost") -> list[str]:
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
