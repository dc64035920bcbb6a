from pathlib import Path
from typing import Any

import click

from swarmlang.cli.reporting import report_option, write_report
from swarmlang.cli.shared import PATH, job, job_options
from swarmlang.diagnostics import SwarmError


@click.command("optimize")
@click.argument("file", type=PATH)
@click.option("--data", metavar="ROWS", help="Use these rows in place of `data` or `train`.")
@report_option
@job_options
def command(file: Path, data: str | None, report: Path | None, **options: Any) -> None:
    """Learn edges and prompts, write FILE.lock, and report on the test rows.

    Where the test rows show a loss, it leaves FILE.lock as it was and exits with 1.
    """
    with job(file, **options) as current:
        result = current.spec.optimize(data)
        current.show(result.to_json(), lambda: result)
        write_report(current, result, report)
    if not result.written:
        rival = "the lock file" if result.worse_than == "previous" else "the spec as written"
        raise SwarmError(
            f"the result scored below {rival} on the test rows, "
            f"so nothing was written to {result.lock_file}"
        )
