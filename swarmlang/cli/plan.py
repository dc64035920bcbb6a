from pathlib import Path
from typing import Any

import click

from swarmlang.cli.shared import PATH, job, job_options


@click.command("plan")
@click.argument("file", type=PATH)
@click.option("--data", metavar="ROWS", help="Plan jobs on these rows, as their --data.")
@job_options
def command(file: Path, data: str | None, **options: Any) -> None:
    """Show the calls, tokens, dollars and time of a job before any is spent."""
    with job(file, **options) as current:
        plan = current.spec.plan(data)
        current.show(plan.to_json(), lambda: plan)
