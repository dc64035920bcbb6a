"""Connects to a Dask scheduler, and maps self-contained jobs, such as a simulation's, over it."""

import asyncio
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from swarmlang.diagnostics import SwarmError
from swarmlang.extras import require
from swarmlang.runtime.concurrency import start_shared

WORKER_HINT = "each worker needs this swarmlang, and the spec's Python and files at the same paths"
CONNECT_SECONDS = 10
CLOSE_SECONDS = 3.0
NO_WORKER_SECONDS = 60.0
"""How long a job waits with no worker at all, as while the last one restarts."""

_AHEAD = 1_024
"""Jobs that are handed out before the first is read, which bounds the results that wait."""


def _new_client(address: str, asynchronous: bool) -> Any:
    return require("distributed", "cluster").Client(
        address, timeout=CONNECT_SECONDS, asynchronous=asynchronous, set_as_default=False
    )


async def connect(address: str) -> Any:
    with _connection_errors(address):
        starting = _new_client(address, asynchronous=True)
        try:
            return await starting
        except BaseException:
            await close(starting)
            raise


async def close(remote: Any) -> None:
    """Closes a client or an actor in bounded time. A failure to close is not the job's."""

    async def closing() -> None:
        await remote.close()

    # A timeout would wait for its cancellation to take effect, and Dask swallows some.
    await asyncio.wait([task := start_shared(closing())], timeout=CLOSE_SECONDS)
    task.cancel()


@contextmanager
def _connection_errors(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        hint = "give the address that `dask scheduler` prints, such as tcp://10.0.0.5:8786"
        raise SwarmError(f"can't reach the cluster at {address}: {error}", hint) from error


def no_workers(address: str) -> SwarmError:
    return SwarmError(
        f"the cluster at {address} has had no worker for {NO_WORKER_SECONDS:g} s",
        f"start some with `dask worker {address}`, and run the same command again",
    )


@contextmanager
def cluster_map(address: str) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yields a `map` that runs on the cluster. Dask runs a lost worker's jobs again."""
    with _connection_errors(address):
        client = _new_client(address, asynchronous=False)

    def mapper(function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        # Sent once, as bytes, so that Dask neither looks inside it nor copies it for each job.
        sent = client.submit(bytes, pickle.dumps(function), pure=False)
        futures = (client.submit(_apply, sent, pickle.dumps(job), pure=False) for job in jobs)
        ahead = deque(islice(futures, _AHEAD))
        while ahead:
            yield _result(ahead.popleft(), client, address)
            ahead += islice(futures, 1)

    with client:
        yield mapper


def _apply(function: bytes, job: bytes) -> Any:
    return pickle.loads(function)(pickle.loads(job))


def _result(future: Any, client: Any, address: str) -> Any:
    had_workers = time.monotonic()
    while time.monotonic() - had_workers < NO_WORKER_SECONDS:
        try:
            return future.result(timeout=1)
        except TimeoutError:
            with _connection_errors(address):
                had_workers = time.monotonic() if client.nthreads() else had_workers
        except SwarmError:
            raise
        except Exception as error:
            raise SwarmError(f"the cluster at {address} failed: {error}", WORKER_HINT) from error
    raise no_workers(address)
