"""Runs a job to its end, for a caller that doesn't `await`."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from swarmlang.process import collecting_less

Value = TypeVar("Value")


@collecting_less()
def wait(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Where a loop is already running, as in a notebook, the job gets a thread of its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        in_loop = False
    else:
        in_loop = True
    if not in_loop:
        return asyncio.run(coroutine)
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def run() -> Value:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(run).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)  # or the job would go on spending unseen
            raise
