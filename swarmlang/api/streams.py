"""Turns work that reports to a callback into an iterator, for async code or for plain code.

The work never waits for the reader, so a slow one holds no permit and no connection to a model.
When the reader closes the iterator, the work is cancelled.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from swarmlang.runtime.concurrency import start_shared

Item = TypeVar("Item")
Work = Callable[[Callable[[Item], None]], Coroutine[Any, Any, None]]
"""It is given the callback."""


async def async_stream(work: Work[Item]) -> AsyncGenerator[Item]:
    items = asyncio.Queue[Item | None]()
    task = start_shared(work(items.put_nowait))
    task.add_done_callback(lambda _: items.put_nowait(None))
    try:
        while (item := await items.get()) is not None:
            yield item
        task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])


def sync_stream(work: Work[Item]) -> Generator[Item]:
    items, loop = SimpleQueue[Item | None](), asyncio.new_event_loop()
    task = loop.create_task(work(items.put))

    def run() -> None:
        with suppress(BaseException), asyncio.Runner(loop_factory=lambda: loop):
            loop.run_until_complete(task)  # the reader raises its failure
        items.put(None)

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        while (item := items.get()) is not None:
            yield item
        task.result()
    finally:
        with suppress(RuntimeError):  # the loop has ended
            loop.call_soon_threadsafe(task.cancel)
        thread.join()
