"""The `compare` command."""

from pathlib import Path
from typing import Any

import click

from swarmlang.cli.jobs import report_option, split_option, write_report
from swarmlang.cli.shared import PATH, job, job_options
from swarmlang.diagnostics import SwarmError, UsageError


@click.command("compare")
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="[OLD] NEW")
@click.option("--against", metavar="REVISION", help="Take the old version from this git revision.")
@click.option("--data", metavar="ROWS", help="Score these rows in place of the test rows.")
@split_option
@click.option("--repeat", type=int, default=1, metavar="N", help="Average N seeds.")
@click.option("--fail-if-worse", is_flag=True, help="Exit with 1 where the rows show a loss.")
@click.option("--markdown", is_flag=True, help="Print the result as Markdown, for a pull request.")
@report_option
@job_options
def compare_command(
    files: tuple[Path, ...],
    against: str | None,
    data: str | None,
    split: str | None,
    repeat: int,
    fail_if_worse: bool,
    markdown: bool,
    report: Path | None,
    **options: Any,
) -> None:
    """Compare two versions of a swarm on the same rows.

    It shows the change in score, cost and time, and the rows that broke and were mended. Each
    version runs with its own lock file and Python. The rows and the score are those of NEW.
    """
    if len(files) > 2:
        raise UsageError("give one spec with --against, or two: OLD NEW")
    if markdown and options["as_json"]:
        raise UsageError("give either --markdown or --json, not both")
    old = files[0] if files[1:] else None
    with job(files[-1], **options) as current:
        result = current.spec.compare(old, against=against, data=data, split=split, repeat=repeat)
        if markdown:
            current.print(result.markdown().rstrip("\n"))
        else:
            current.show(result.to_json() if current.as_json else None, lambda: result)
        write_report(current, result, report)
    if fail_if_worse and result.worse:
        raise SwarmError(result.verdict[0].lower() + result.verdict[1:])
