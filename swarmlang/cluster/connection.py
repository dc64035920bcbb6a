"""Reaches a Dask scheduler, and says what is wrong where that fails."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from swarmlang.diagnostics import SwarmError
from swarmlang.extras import require

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60.0
"""How long a job waits with no worker at all, as while the last one restarts."""


def client(address: str, asynchronous: bool) -> Any:
    return require("distributed", "cluster").Client(
        address, timeout=CONNECT_SECONDS, asynchronous=asynchronous, set_as_default=False
    )


async def connected(address: str) -> Any:
    with reaching(address):
        starting = client(address, asynchronous=True)
        try:
            return await starting
        except BaseException:
            with suppress(Exception):
                await starting.close()
            raise


@contextmanager
def reaching(address: str) -> Iterator[None]:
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
