"""The driver's view of one worker: the channel to its actor, and how busy it is."""

import asyncio
import pickle
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from swarmlang.cluster.channel import Channel
from swarmlang.cluster.worker import Setup, WorkerActor
from swarmlang.diagnostics import SwarmError

SAME_EVERYWHERE = (
    "each worker needs this swarmlang, and the spec's Python and files at the same paths"
)


class RemoteWorker:
    def __init__(
        self, client: Any, address: str, setup: Setup, handle: Callable[..., Awaitable[Any]]
    ) -> None:
        self.address, self.channel = address, Channel(handle)
        self.load = Counter[str]()
        self.graphs: dict[int, asyncio.Task[None]] = {}
        self.failure: SwarmError | None = None
        """Why it can't take part, as opposed to having died."""
        self._actor: Any = None
        self._carrying = asyncio.create_task(self._carry(client, setup))

    def lose(self) -> None:
        self.channel.lose()
        self._carrying.cancel()

    def unfit(self, error: BaseException) -> SwarmError:
        cause = error.message if isinstance(error, SwarmError) else repr(error)
        return SwarmError(f"the worker {self.address} can't run this job: {cause}", SAME_EVERYWHERE)

    async def close(self) -> None:
        was_there = not self.channel.is_lost
        self.lose()
        if was_there and self._actor is not None:
            with suppress(Exception):
                async with asyncio.timeout(2):
                    await self._actor.close()

    async def _carry(self, client: Any, setup: Setup) -> None:
        try:
            self._actor = await client.submit(
                WorkerActor, pickle.dumps(setup), actor=True, workers=[self.address], pure=False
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
            self.channel.lose()

    async def _send(self) -> None:
        while True:
            await self._actor.deliver(await self.channel.collect())

    async def _listen(self) -> None:
        while True:
            self.channel.receive(await self._actor.collect())
