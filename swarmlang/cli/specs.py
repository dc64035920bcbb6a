import json
import sys
from pathlib import Path

import click

from swarmlang.cli.main import print_result
from swarmlang.cli.shared import PATH, spec_options
from swarmlang.diagnostics import SwarmError, listing, plural, visible


@click.command("check")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@spec_options
def command(paths: tuple[Path, ...], overrides: dict[str, str], lock: bool, as_json: bool) -> None:
    """Report the errors and warnings of specs and their lock files.

    PATHS are files or folders.
    """
    from swarmlang.api.loading import check_path
    from swarmlang.project.finding import specs_in

    if not (files := specs_in(paths)):
        raise SwarmError(f"there is no spec in {listing(map(str, paths))}")
    compilations = [check_path(file, overrides, lock) for file in files]
    sources = {file: text for found in compilations for file, text in found.sources.items()}
    # A file that several of them import is reported once.
    diagnostics = list(dict.fromkeys(d for found in compilations for d in found.diagnostics))
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    if as_json:
        found = {"diagnostics": [d.to_json() for d in diagnostics]}
        print_result(json.dumps(found, indent=2, ensure_ascii=False), sys.stdout)
    else:
        for diagnostic in diagnostics:
            heading, _, rest = visible(diagnostic.render(sources)).partition("\n")
            colour = "red" if diagnostic.severity == "error" else "yellow"
            click.echo(
                f"{click.style(heading, fg=colour, bold=True)}\n{rest}".rstrip() + "\n", err=True
            )
        counts = f"{plural(errors, 'error')}, {plural(len(diagnostics) - errors, 'warning')}"
        click.echo(f"{plural(len(files), 'file')} checked: {counts}", err=bool(errors))
    if errors:
        raise click.exceptions.Exit(1)
