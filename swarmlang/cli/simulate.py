from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from swarmlang.cli.reporting import report_option, write_report
from swarmlang.cli.shared import PATH, Job, cluster_option, job, spec_options
from swarmlang.diagnostics import plural

if TYPE_CHECKING:
    from swarmlang.simulate.result import SimulationResult


@click.command("simulate")
@click.argument("file", type=PATH)
@click.argument("name", required=False)
@report_option
@click.option("--export", type=PATH, metavar="FOLDER", help="Also write the generated DAGs there.")
@click.option("--threads", type=click.IntRange(1), help="By default, one for each core.")
@click.option(
    "--seed", type=int, default=0, show_default=True, help="Decides the tasks and the runs."
)
@cluster_option
@spec_options
def command(
    file: Path,
    name: str | None,
    report: Path | None,
    export: Path | None,
    threads: int | None,
    **options: Any,
) -> None:
    """Run the `simulate` blocks: how teams of agents scale, with no model called."""
    with job(file, **options) as current:
        if export:
            paths = current.spec.export_dags(export, name)
            current.note(f"wrote {plural(len(paths), 'DAG')} to {export}")
        results = current.spec.simulate(name, threads=threads, detail=report is not None)
        show_simulations(current, results)
        write_report(current, results, report)


def show_simulations(current: Job, results: list["SimulationResult"]) -> None:
    from rich.console import Group

    from swarmlang.report.simulation_table import render

    as_json = {"simulations": [result.to_json() for result in results]}
    current.show(
        as_json, lambda: Group(*(part for result in results for part in (render(result), "")))
    )
