"""Runs many things at once without abandoning any that has been paid for."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


async def gather(awaitables: Iterable[Awaitable[Result]]) -> list[Result]:
    """Like `asyncio.gather`, but all finish before the first failure in order is raised."""
    pending = list(awaitables)
    if len(pending) == 1:
        return [await pending[0]]
    results = await asyncio.gather(*pending, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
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
