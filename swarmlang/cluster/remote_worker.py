"""The driver's view of one worker: the line to its station, and how busy it is."""

import asyncio
import pickle
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from swarmlang.cluster.channel import Line
from swarmlang.cluster.worker import Setup, Station
from swarmlang.diagnostics import SwarmError

SAME_EVERYWHERE = (
    "each worker needs this swarmlang, and the spec's Python and files at the same paths"
)


class Member:
    def __init__(
        self, client: Any, address: str, setup: Setup, handle: Callable[..., Awaitable[Any]]
    ) -> None:
        self.address, self.line = address, Line(handle)
        self.load = Counter[str]()
        self.graphs: dict[int, asyncio.Task[None]] = {}
        self.failure: SwarmError | None = None
        """Why it can't take part, as opposed to having died."""
        self._station: Any = None
        self._carrying = asyncio.create_task(self._carry(client, setup))

    def lose(self) -> None:
        self.line.lose()
        self._carrying.cancel()

    def unfit(self, error: BaseException) -> SwarmError:
        cause = error.message if isinstance(error, SwarmError) else repr(error)
        return SwarmError(f"the worker {self.address} can't run this job: {cause}", SAME_EVERYWHERE)

    async def close(self) -> None:
        was_there = not self.line.is_lost
        self.lose()
        if was_there and self._station is not None:
            with suppress(Exception):
                async with asyncio.timeout(2):
                    await self._station.close()

    async def _carry(self, client: Any, setup: Setup) -> None:
        try:
            self._station = await client.submit(
                Station, pickle.dumps(setup), actor=True, workers=[self.address], pure=False
            )
            async with asyncio.TaskGroup() as both:
                both.create_task(self._send())
                both.create_task(self._listen())
        except Exception as error:
            error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            # These are Dask's ways to say that a worker has died.
            died = isinstance(error, OSError | RuntimeError)
            if not died and type(error).__name__ != "KilledWorker":
                self.failure = self.unfit(error)
        finally:
            self.line.lose()

    async def _send(self) -> None:
        while True:
            await self._station.deliver(await self.line.collect())

    async def _listen(self) -> None:
        while True:
            self.line.receive(await self._station.collect())
