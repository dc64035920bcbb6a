"""Runs many things at once without abandoning any that has been paid for."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_IDLE_SECONDS = 5
_idle = threading.Semaphore(0)
"""Counts the threads that wait for a job."""
_jobs: SimpleQueue[Callable[[], Callable[[], object]]] = SimpleQueue()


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


async def in_thread(function: Callable[..., Result], /, **arguments: Any) -> Result:
    """Runs blocking code on a daemon thread, which can't hold up a timeout or Ctrl-C.

    `ThreadPoolExecutor` waits for its threads at exit, and one that hangs keeps its place.
    """
    loop, context = asyncio.get_running_loop(), copy_context()
    future: asyncio.Future[Result] = loop.create_future()

    def settle(set_outcome: Callable[[Any], None], outcome: Any) -> None:
        if not future.done():
            set_outcome(outcome)

    def job() -> Callable[[], object]:
        outcome: tuple[Callable[[Any], None], Any]
        try:
            outcome = future.set_result, context.run(function, **arguments)
        except StopIteration as error:  # a future refuses to carry it
            outcome = future.set_exception, RuntimeError(repr(error))
        except BaseException as error:
            outcome = future.set_exception, error
        return lambda: loop.call_soon_threadsafe(settle, *outcome)

    if _idle.acquire(blocking=False):
        _jobs.put(job)
    else:
        threading.Thread(target=_serve, args=([job],), daemon=True).start()
    return await future


def _serve(held: list[Callable[[], Callable[[], object]]]) -> None:
    """Runs jobs until none has come for a while. The list lets go of a job that is done."""
    while True:
        report = held.pop()()
        _idle.release()  # before the report, so that the caller's next job finds this thread
        with suppress(RuntimeError):  # its loop has closed
            report()
        del report
        while not held:
            try:
                held.append(_jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                if _idle.acquire(blocking=False):  # else a job is on its way
                    return


def _forget_threads() -> None:
    global _idle, _jobs
    _idle, _jobs = threading.Semaphore(0), SimpleQueue()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
