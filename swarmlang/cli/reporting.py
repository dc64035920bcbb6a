"""`--report`: its path is checked before a job, and its page written after the result is out."""

import tempfile
from pathlib import Path
from typing import Any

import click

from swarmlang.cli.main import say
from swarmlang.cli.shared import PATH, Job
from swarmlang.diagnostics import SwarmError, UsageError


def _check(ctx: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    if path is None or ctx.resilient_parsing:
        return path
    # This also keeps a slip of the hand from replacing a spec, its rows or its lock file.
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} is not a name for a report", "end it in .html")
    folder = path.resolve().parent
    if path.is_dir() or not folder.is_dir():
        cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise SwarmError(f"can't write {path}: {cause}")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SwarmError(f"can't write {path}: {error.strerror}") from None
    return path


report_option = click.option(
    "--report",
    type=PATH,
    metavar="OUT.html",
    callback=_check,
    help="Also write the result as one HTML page.",
)


def write_report(current: Job, result: Any, path: Path | None) -> None:
    """The job has been paid for, so a page that fails changes neither its output nor its status."""
    if path is None:
        return
    ctx = click.get_current_context()
    try:
        for flag in ("out", "trace"):
            if (other := ctx.params.get(flag)) and other.resolve() == path.resolve():
                raise SwarmError(f"{path} is the file of --{flag}")
        current.spec.report(result, path)
    except Exception as error:
        if ctx.meta.get("debug"):
            raise
        cause = error.message if isinstance(error, SwarmError) else repr(error)
        say(f"warning: no report was written: {cause}")
    else:
        current.note(f"wrote {path}")
