import shlex
from pathlib import Path

import click

from swarmlang.cli.main import debug_option, say
from swarmlang.cli.shared import PATH


@click.command("init")
@click.argument("folder", metavar="DIR", type=PATH)
@debug_option
def command(folder: Path) -> None:
    """Start a project that runs at once, with no key. No file is ever overwritten."""
    from swarmlang.project.scaffold import create_project

    for file in create_project(folder):
        say(f"created {file}", err=False)
    steps = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    steps += ['swarm run triage.swarm ticket="I was charged twice"', "swarm optimize triage.swarm"]
    say("\nnext:\n" + "\n".join(f"  {step}" for step in steps), err=False)
