"""Runs jobs that need nothing but their arguments, such as a simulation's, as Dask tasks."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from swarmlang.cluster import connection
from swarmlang.cluster.remote_worker import SAME_EVERYWHERE
from swarmlang.diagnostics import SwarmError

_AHEAD = 1_024
"""Jobs that are handed out before the first is read, which bounds the results that wait."""


@contextmanager
def cluster_map(address: str) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that runs on the cluster. Dask runs a lost worker's jobs again."""
    with connection.reaching(address):
        client = connection.client(address, asynchronous=False)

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
    staffed = time.monotonic()
    while time.monotonic() - staffed < connection.NO_WORKER_SECONDS:
        try:
            return future.result(timeout=1)
        except TimeoutError:
            with connection.reaching(address):
                staffed = time.monotonic() if client.nthreads() else staffed
        except SwarmError:
            raise
        except Exception as error:
            raise SwarmError(
                f"the cluster at {address} failed: {error}", SAME_EVERYWHERE
            ) from error
    raise connection.no_workers(address)
