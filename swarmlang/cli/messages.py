from pathlib import Path
from typing import Any

import click

from swarmlang.cli.shared import PATH, job, job_options, read_inputs

_HEADINGS = {"start": "before optimization", "optimized": "with the lock file"}


@click.command("messages")
@click.argument("file", type=PATH)
@click.argument("node")
@click.argument("inputs", nargs=-1, metavar="[NAME=VALUE]...")
@job_options
def command(file: Path, node: str, inputs: tuple[str, ...], **options: Any) -> None:
    """Print the exact messages that a node sends, before and after optimization.

    The node itself is not called. The nodes that feed it are, through the cache.
    """
    with job(file, **options) as current:
        found = current.spec.messages(node, read_inputs(inputs, current.spec))
        if current.as_json:
            as_json = {
                name: [[{"role": m.role, "content": m.text} for m in call] for call in calls]
                for name, calls in found.items()
            }
            return current.show(as_json, str)
        blocks = []
        for name, calls in found.items():
            if not calls:
                blocks.append(f"=== {node}, {_HEADINGS[name]}: it does not run ===")
            for number, call in enumerate(calls, 1):
                which = f", call {number} of {len(calls)}" if len(calls) > 1 else ""
                lines = [f"[{message.role}]\n{message.text}" for message in call]
                blocks.append("\n".join([f"=== {node}, {_HEADINGS[name]}{which} ===", *lines]))
        return current.print("\n\n".join(blocks))
