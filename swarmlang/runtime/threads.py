"""Runs blocking code on daemon threads, which can't hold up a timeout or Ctrl-C.

`ThreadPoolExecutor` waits for its threads at exit, and one that hangs keeps its place. It also
wakes a thread and then the loop for each job, which costs ten times as much as a short function.
Here one thread works through all the jobs that wait, and hands their results back together. Any
job may block, so a thread that leaves work behind first calls for another.
"""

import asyncio
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
_Finished = tuple[asyncio.Future[Any], Any, BaseException | None]

_IDLE_SECONDS = 5


def in_thread(function: Callable[[], Result]) -> asyncio.Future[Result]:
    future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
    _crew.jobs.append((future, copy_context(), function))
    try:
        _crew.call_for_thread()
    except RuntimeError:  # the system has no more threads to give
        future.cancel()
        raise
    return future


class _Crew:
    def __init__(self) -> None:
        self.jobs: deque[tuple[asyncio.Future[Any], Context, Callable[[], Any]]] = deque()
        self._finished: deque[_Finished] = deque()
        self._called = threading.Lock()
        """Held while a thread is on its way, which will see all that waits by then."""
        self._idle = threading.Semaphore(0)
        self._bell: SimpleQueue[None] = SimpleQueue()

    def call_for_thread(self) -> None:
        if not self._called.acquire(blocking=False):
            return
        if self._idle.acquire(blocking=False):
            self._bell.put(None)
            return
        try:
            threading.Thread(target=self._serve, daemon=True).start()
        except RuntimeError:
            self._called.release()
            raise

    def _serve(self) -> None:
        while True:
            self._called.release()
            self._hand_back()
            while self._run_one():
                pass
            self._idle.release()  # before the results, so that the next job finds this thread
            self._hand_back()
            if not self._wait_for_bell():
                return

    def _run_one(self) -> bool:
        try:
            future, context, function = self.jobs.popleft()
        except IndexError:
            return False
        if self.jobs or self._finished:
            try:
                self.call_for_thread()
            except RuntimeError:
                self._hand_back()
        try:
            if not future.cancelled():
                self._finished.append((future, context.run(function), None))
        except StopIteration as error:  # a future refuses to carry it
            self._finished.append((future, None, RuntimeError(repr(error))))
        except BaseException as error:
            self._finished.append((future, None, error))
        return True

    def _hand_back(self) -> None:
        by_loop: dict[asyncio.AbstractEventLoop, list[_Finished]] = defaultdict(list)
        with suppress(IndexError):  # another thread took the last
            while self._finished:
                finished = self._finished.popleft()
                by_loop[finished[0].get_loop()].append(finished)
        for loop, results in by_loop.items():
            with suppress(RuntimeError):  # it has closed
                loop.call_soon_threadsafe(_settle, results)

    def _wait_for_bell(self) -> bool:
        while True:
            try:
                self._bell.get(timeout=_IDLE_SECONDS)
            except Empty:
                if self._idle.acquire(blocking=False):  # else the bell is about to ring
                    return False
            else:
                return True


def _settle(results: list[_Finished]) -> None:
    for future, result, error in results:
        if future.done():
            continue
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)


_crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_crew.__init__)  # type: ignore[misc]
