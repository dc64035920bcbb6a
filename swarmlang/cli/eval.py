from pathlib import Path
from typing import Any

import click

from swarmlang.cli.reporting import report_option, write_report
from swarmlang.cli.shared import PATH, job, job_options
from swarmlang.diagnostics import SwarmError


@click.command("eval")
@click.argument("file", type=PATH)
@click.option("--data", metavar="ROWS", help="Score all of these rows in place of the test rows.")
@click.option("--min-score", type=float, help="Exit with 1 where the score is below this.")
@click.option("--by", metavar="COLUMN", help="Break the score down by a column.")
@click.option("--repeat", type=int, default=1, metavar="N", help="Average N seeds.")
@click.option(
    "--sample", type=int, metavar="N", help="Draw N graphs a row from the learned probabilities."
)
@report_option
@job_options
def command(
    file: Path,
    data: str | None,
    min_score: float | None,
    by: str | None,
    repeat: int,
    sample: int | None,
    report: Path | None,
    **options: Any,
) -> None:
    """Score a swarm on its test rows, with an interval and its cost."""
    with job(file, **options) as current:
        result = current.spec.evaluate(data, by=by, repeat=repeat, sample=sample)
        current.show(result.to_json(), lambda: result)
        write_report(current, result, report)
    if min_score is not None and result.score < min_score:
        raise SwarmError(f"the score, {result.score:.4g}, is below --min-score {min_score:g}")
