"""Controls how a job uses its process: native threads, garbage collection and the event loop."""

import gc
import os
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

_OBJECTS_BETWEEN_COLLECTIONS = 20_000

Value = TypeVar("Value")


def stop_threads_spinning() -> None:
    """Limits the busy-waiting of native threads. Call it before torch and numpy are imported."""
    # OpenMP's default busy-waiting slows torch many times over on a machine that has other work.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # OpenBLAS's threads spin too: from the import of numpy, for up to 0.1 s on each core.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


@contextmanager
def rarer_garbage_collection() -> Iterator[None]:
    """Collects garbage less often. At Python's default rate it takes a third of a job's CPU."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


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
