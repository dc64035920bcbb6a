"""Controls how a job uses its process: native threads, garbage collection and the event loop."""

import gc
import os
import threading
from collections.abc import Coroutine
from contextlib import ContextDecorator
from typing import Any, TypeVar

_OBJECTS_BETWEEN_COLLECTIONS = 20_000

Value = TypeVar("Value")


def stop_threads_spinning() -> None:
    """Limits the busy-waiting of native threads. Call it before torch and numpy are imported."""
    # OpenMP's default busy-waiting slows torch many times over on a machine that has other work.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # OpenBLAS's threads spin too: from the import of numpy, for up to 0.1 s on each core.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


class _RarerCollection(ContextDecorator):
    """Collects garbage less often. At Python's default rate it takes a third of a job's CPU.

    Jobs and runs overlap, so the first to begin changes the rate and the last to end restores it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.RLock(), 0
        self._before: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if (
                self._users == 1
                and 0 < (own := gc.get_threshold()[0]) < _OBJECTS_BETWEEN_COLLECTIONS
            ):
                self._before = own
                gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and self._before:
                if gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:  # else the program set it
                    gc.set_threshold(self._before)
                self._before = None


_rarer_collection = _RarerCollection()


def rarer_garbage_collection() -> _RarerCollection:
    return _rarer_collection


@rarer_garbage_collection()
def run_sync(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Runs a coroutine to its end. Under a running loop, as in a notebook, it uses a new thread."""
    import asyncio  # here, since `swarm check` imports this module and runs no loop
    from concurrent.futures import ThreadPoolExecutor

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
