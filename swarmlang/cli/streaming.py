"""Prints a run while it happens, for `swarm run --stream`."""

from collections.abc import Mapping
from contextlib import aclosing
from functools import partial

from swarmlang.api.session import Result, run_one, watched
from swarmlang.api.streams import async_stream
from swarmlang.cli.shared import CommandContext, print_result, say
from swarmlang.semantics.values import to_json


async def print_run(current: CommandContext, inputs: Mapping[str, str]) -> Result:
    """Prints the output on stdout and what the nodes do on stderr; with --json, all on stdout."""
    loaded, line_is_open, result = current.spec.loaded, False, None
    work = watched(partial(run_one, loaded, inputs), check=lambda result: result)
    try:
        async with aclosing(async_stream(work)) as events:
            async for event in events:
                result = event.result
                if current.as_json:
                    marks = {"simulated": loaded.is_simulated} if result else {}
                    print_result(to_json(event.to_json() | marks), current.stdout)
                elif event.text:
                    print_result(event.text, current.stdout, nl=False)
                    line_is_open = True
                elif event.node and not line_is_open:
                    say(f"{event.node}: {event.kind}")
    finally:
        if line_is_open:
            print_result("", current.stdout)
    assert isinstance(result, Result)
    return result
