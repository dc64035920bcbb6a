import sys
from pathlib import Path

import click

from swarmlang.cli.main import debug_option, print_result, say
from swarmlang.cli.shared import PATH
from swarmlang.diagnostics import SpecError, SwarmError, UsageError, plural, visible


@click.command("fmt")
@click.argument("paths", nargs=-1, type=PATH)
@click.option("--check", is_flag=True, help="Write nothing; exit with 1 if a file would change.")
@click.option("--diff", is_flag=True, help="As --check, and show the changes.")
@debug_option
def command(paths: tuple[Path, ...], check: bool, diff: bool) -> None:
    """Put specs in the one style.

    PATHS are files, folders (by default this one), or - for standard input.
    """
    from swarmlang.api.formatting import format_file, format_text
    from swarmlang.project.finding import specs_in

    check = check or diff
    if Path("-") in paths:
        if len(paths) > 1 or check:
            raise UsageError("`-` goes alone, with no other path and no --check or --diff")
        return print_result(format_text(sys.stdin.read(), "<stdin>"), sys.stdout, nl=False)
    files = specs_in(paths or [Path()])
    changed = failed = 0
    for file in files:
        try:
            change = format_file(file, write=not check)
        except SwarmError as error:
            say(f"{error}\n" if isinstance(error, SpecError) else f"error: {error}")
            failed += 1
            continue
        if change:
            changed += 1
            verb = "would format" if check else "formatted"
            print_result(change.diff() if diff else visible(f"{verb} {file}"), sys.stdout)
    summary = f"{plural(len(files), 'file')}: {changed:,} {'to format' if check else 'formatted'}"
    click.echo(summary + (f", {failed:,} with errors, not touched" if failed else ""), err=True)
    if failed or (check and changed):
        raise click.exceptions.Exit(1)
    return None
