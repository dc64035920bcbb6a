"""The commands that call no model: `init`, `check`, `fmt`, `compile` and `graph`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from swarmlang.cli.shared import PATH, debug_option, job, print_result, say, spec_options
from swarmlang.diagnostics import SpecError, SwarmError, UsageError, listing, plural, visible
from swarmlang.storage import write_text


@click.command("init")
@click.argument("folder", metavar="DIR", type=PATH)
@debug_option
def init_command(folder: Path) -> None:
    """Start a project that runs at once, with no key. No file is ever overwritten."""
    from swarmlang.project.scaffold import create_project

    for file in create_project(folder):
        say(f"created {file}", err=False)
    steps = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    steps += ['swarm run triage.swarm ticket="I was charged twice"', "swarm optimize triage.swarm"]
    say("\nnext:\n" + "\n".join(f"  {step}" for step in steps), err=False)


@click.command("check")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@spec_options
def check_command(
    paths: tuple[Path, ...], overrides: dict[str, str], lock: bool, as_json: bool
) -> None:
    """Report the errors and warnings of specs and their lock files.

    PATHS are files or folders.
    """
    from swarmlang.api.loading import check_path
    from swarmlang.project.sources import specs_in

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


@click.command("fmt")
@click.argument("paths", nargs=-1, type=PATH)
@click.option("--check", is_flag=True, help="Write nothing; exit with 1 if a file would change.")
@click.option("--diff", is_flag=True, help="As --check, and show the changes.")
@debug_option
def fmt_command(paths: tuple[Path, ...], check: bool, diff: bool) -> None:
    """Put specs in the one style.

    PATHS are files, folders (by default this one), or - for standard input.
    """
    from swarmlang.api.formatting import format_file, format_text
    from swarmlang.project.sources import specs_in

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


@click.command("compile")
@click.argument("file", type=PATH)
@click.option("-o", "--out", type=PATH, help="Where to write it; by default, standard output.")
@spec_options
def compile_command(file: Path, out: Path | None, **options: Any) -> None:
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


@click.command("graph")
@click.argument("file", type=PATH)
@click.option("-o", "--out", type=PATH, help="A .svg, .dot or .mmd file; by default, stdout.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["svg", "dot", "mermaid"]),
    help="By default that of --out's extension, or else dot.",
)
@click.option(
    "--view",
    type=click.Choice(["auto", "drawing", "heatmap"]),
    default="auto",
    help="For SVG. `auto` gives a heat map where a drawing would not be readable.",
)
@click.option("--swarm", metavar="NAME", help="Which swarm, where the file has several.")
@click.option(
    "--backend",
    type=click.Choice(["real", "simulate"]),
    default="real",
    help="`simulate` shows what simulated models learned.",
)
@spec_options
def graph_command(
    file: Path, out: Path | None, form: str | None, view: str, **options: Any
) -> None:
    """Draw a swarm, with what its lock file has learned."""
    with job(file, **options) as current:
        text = current.spec.graph(out, format=form, view=view)
        if current.as_json:
            current.show({"graph": text}, str)
        elif not out:
            current.print(text.rstrip("\n"))
