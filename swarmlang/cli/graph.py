from pathlib import Path
from typing import Any

import click

from swarmlang.cli.shared import PATH, job, spec_options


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
def command(file: Path, out: Path | None, form: str | None, view: str, **options: Any) -> None:
    """Draw a swarm, with what its lock file has learned."""
    with job(file, **options) as current:
        text = current.spec.graph(out, format=form, view=view)
        if current.as_json:
            current.show({"graph": text}, str)
        elif not out:
            current.print(text.rstrip("\n"))
