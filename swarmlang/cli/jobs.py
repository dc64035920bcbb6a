from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from swarmlang.cli.main import print_result, say
from swarmlang.cli.reporting import report_option, write_report
from swarmlang.cli.shared import PATH, Job, job, job_options, read_inputs
from swarmlang.diagnostics import RunError, UsageError, plural
from swarmlang.report.style import bill
from swarmlang.semantics.values import to_json, to_python, to_text

if TYPE_CHECKING:
    from swarmlang.api.session import Result


@click.command("run")
@click.argument("file", type=PATH)
@click.argument("inputs", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("--data", metavar="ROWS", help="Run every row of this file, glob or URL.")
@click.option(
    "--out", type=PATH, help="A .jsonl, .csv or .xlsx file for the results. It lets a batch resume."
)
@click.option("--overwrite", is_flag=True, help="Replace --out in place of resuming it.")
@click.option("--cache", is_flag=True, help="Use and fill the cache of replies.")
@report_option
@job_options
def command(
    file: Path,
    inputs: tuple[str, ...],
    data: str | None,
    out: Path | None,
    overwrite: bool,
    report: Path | None,
    **options: Any,
) -> None:
    """Run a swarm on one input, or on a batch of rows.

    NAME=@path reads a file, and NAME=- standard input.
    """
    if data and inputs:
        raise UsageError("give either NAME=VALUE or --data, not both")
    if (out and not data) or (overwrite and not out):
        raise UsageError("--out goes with --data, and --overwrite with --out")
    with job(file, **options) as current:
        program = current.spec.program
        if options["backend"] == "simulate" and program.simulations and not program.swarms:
            from swarmlang.cli.simulate import show_simulations

            results = current.spec.simulate(detail=report is not None)
            show_simulations(current, results)
            write_report(current, results, report)
        elif data:
            _run_batch(current, data, out, overwrite, report)
        else:
            _run_one(current, read_inputs(inputs, current.spec), report)


def _run_one(current: Job, inputs: dict[str, str], report: Path | None) -> None:
    from swarmlang.api.session import run_one
    from swarmlang.api.waiting import wait

    loaded = current.spec.loaded
    result = wait(run_one(loaded, inputs))
    for warning in result.warnings:
        say(f"warning: {warning}")
    if current.as_json:
        current.show(result.to_json() | {"simulated": loaded.is_simulated}, str)
    elif not result.error:
        current.print(to_text(to_python(result.output, str)))
    write_report(current, result, report)
    if result.error:
        raise RunError(result.error)


def _run_batch(
    current: Job, data: str, out: Path | None, overwrite: bool, report: Path | None
) -> None:
    waiting: dict[int, Result] = {}
    printed, simulated = 0, current.spec.loaded.is_simulated

    def print_row(number: int) -> None:
        line = waiting.pop(number).as_line(number, simulated)
        print_result(to_json(line), current.stdout)

    def print_in_order(number: int, result: "Result") -> None:
        nonlocal printed
        waiting[number] = result
        while printed in waiting:
            print_row(printed)
            printed += 1

    if out:
        batch = current.spec.run_batch(data, out, overwrite=overwrite)
    else:
        try:
            batch = current.spec.run_batch(data, on_result=print_in_order)
        except KeyboardInterrupt:
            click.echo("\nstopped; with --out, a batch can go on where it was", err=True)
            raise click.exceptions.Exit(130) from None
        finally:  # these are paid for, though a row before them never ended
            for number in sorted(waiting):
                print_row(number)
    current.finish()
    earlier = f", {batch.already_done:,} done before" if batch.already_done else ""
    earlier += f", {batch.empty:,} with no input" * bool(batch.empty)
    warned = f", {batch.warned:,} with warnings" * bool(batch.warned)
    counts = f"{plural(batch.rows, 'row')}{earlier}, {batch.failed:,} failed{warned}"
    click.echo(f"{counts}; {bill(batch.spent)}", err=True)
    if out and current.as_json:
        current.show(batch.to_json(), str)
    write_report(current, batch, report)
    if batch.failed:
        raise click.exceptions.Exit(1)
