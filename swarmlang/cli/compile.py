from pathlib import Path
from typing import Any

import click

from swarmlang.cli.shared import PATH, job, spec_options
from swarmlang.diagnostics import UsageError
from swarmlang.storage import write_text


@click.command("compile")
@click.argument("file", type=PATH)
@click.option("-o", "--out", type=PATH, help="Where to write it; by default, standard output.")
@spec_options
def command(file: Path, out: Path | None, **options: Any) -> None:
    """Write the IR as JSON, with the lock file applied."""
    if out and out.suffix in (".swarm", ".lock"):
        raise UsageError(
            f"{out} is not a name for IR", f"write it to {file.stem}.json, for example"
        )
    with job(file, **options) as current:
        if out:
            write_text(out, current.spec.compile(out.parent))
        else:
            current.print(current.spec.compile().rstrip("\n"))
