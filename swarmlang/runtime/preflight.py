"""Finds what a graph's ops lack, before any model is paid."""

import inspect
from functools import partial
from pathlib import Path

from swarmlang import usercode
from swarmlang.diagnostics import SetupError
from swarmlang.extras import CHECK
from swarmlang.ir.graph import Function, Op, Swarm
from swarmlang.runtime.concurrency import gather
from swarmlang.runtime.threads import in_thread
from swarmlang.runtime.tools.mcp import connect


async def check_ops(swarm: Swarm, folder: Path) -> None:
    """Runs the checks of its Python ops and starts its MCP servers, those of its tools too."""
    ops = [op for graph in swarm.graphs() for op in graph.ops]
    for op in ops:
        if op.python:
            await _check_function(op, op.python, folder)
    servers = dict.fromkeys(server for op in ops for server in op.servers)
    await gather(connect(server, folder) for server in servers)


async def _check_function(op: Op, function: Function, folder: Path) -> None:
    if (check := getattr(usercode.load_function(function, folder), CHECK, None)) is None:
        return
    wanted = inspect.signature(check).parameters
    arguments = [argument for argument in op.arguments if argument.name in wanted]
    if any(argument.expression for argument in arguments):
        return
    try:
        checked = await in_thread(partial(check, **{one.name: one.value for one in arguments}))
        if inspect.isawaitable(checked):
            await checked
    except Exception as error:
        cause = usercode.explain(error, Path(function.path).name)
        raise SetupError(f"`{op.name}`: {cause}") from error
