"""Runs many things at once without abandoning any that has been paid for."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import Context
from typing import Any, Generic, TypeVar

from swarmlang.diagnostics import OutageError, RunError

Item = TypeVar("Item")
Result = TypeVar("Result")


def mildness(error: BaseException) -> int:
    """What stops the job outranks an outage, and that a row's own failure."""
    return 1 if isinstance(error, OutageError) else 2 if isinstance(error, RunError) else 0


async def gather(awaitables: Iterable[Awaitable[Result]]) -> list[Result]:
    """Like `asyncio.gather`, but all finish before the first of the gravest failures is raised."""
    pending = list(awaitables)
    if len(pending) == 1:
        return [await pending[0]]
    results = await asyncio.gather(*pending, return_exceptions=True)
    if failures := [result for result in results if isinstance(result, BaseException)]:
        raise min(failures, key=mildness)
    return results  # type: ignore[return-value]


async def for_each(
    items: Iterable[Item], work: Callable[[Item], Awaitable[object]], width: int
) -> None:
    """Works on `width` items at a time, taking the next as each ends. A failure stops new ones."""
    iterator, failed = iter(items), False

    async def worker() -> None:
        nonlocal failed
        try:
            for count, item in enumerate(iterator):
                await work(item)
                if failed:
                    return
                if count % 64 == 63:
                    await asyncio.sleep(0)  # work that never waits must not keep Ctrl-C out
        except BaseException:
            failed = True
            raise

    await gather(worker() for _ in range(width))


def start_shared(
    work: Coroutine[Any, Any, Result], context: Context | None = None
) -> asyncio.Task[Result]:
    """Starts a task that may outlive all who wait for it. Its failure is then not logged."""
    task = asyncio.create_task(work, context=context)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


class InFlight(Generic[Result]):
    """Work that is asked for again while it runs is done once."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[Result]] = {}
        self._waiting = Counter[str]()

    async def share(self, key: str, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
        self._waiting[key] += 1
        try:
            return await asyncio.shield(self._tasks[key])
        finally:
            self._waiting[key] -= 1
            if not self._waiting[key]:  # it is given up only by the last that waits for it
                del self._waiting[key]
                self._tasks.pop(key).cancel()
