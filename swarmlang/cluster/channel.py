"""Carries requests and answers in both directions between the driver and one worker."""

import asyncio
import itertools
import pickle
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from swarmlang.diagnostics import SwarmError


class ChannelLostError(Exception):
    """The other end is gone."""


class Channel:
    """One end of a channel. Its owner passes what `collect` returns to the other's `receive`."""

    def __init__(self, handle: Callable[..., Awaitable[Any]]) -> None:
        self._handle = handle
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._outbox: list[bytes] = []
        self._posted = asyncio.Event()
        self.is_lost = False

    async def ask(self, *request: Any) -> Any:
        if self.is_lost:
            raise ChannelLostError
        number = next(self._numbers)
        self._post("ask", number, request)
        self._asked[number] = asyncio.get_running_loop().create_future()
        try:
            return await self._asked[number]
        finally:
            del self._asked[number]

    async def collect(self, timeout: float | None = None) -> list[bytes]:
        """Waits for messages to send, for up to `timeout` seconds, and returns all there are."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._posted.wait()
        self._posted.clear()
        batch, self._outbox = self._outbox, []
        return batch

    def receive(self, batch: list[bytes]) -> None:
        for kind, number, content in map(pickle.loads, batch):
            if kind == "ask":
                self._answering.add(task := asyncio.create_task(self._answer(number, content)))
                task.add_done_callback(self._answering.discard)
            elif (future := self._asked.get(number)) and not future.done():
                (future.set_result if kind == "result" else future.set_exception)(content)

    def disconnect(self) -> None:
        self.is_lost = True
        self._posted.set()
        for task in self._answering:
            task.cancel()
        for future in self._asked.values():
            if not future.done():
                future.set_exception(ChannelLostError())

    async def _answer(self, number: int, request: tuple[Any, ...]) -> None:
        try:
            self._post("result", number, await self._handle(*request))
        except SwarmError as error:
            self._post("error", number, error)
        except Exception as error:  # it may be of a class that the other end can't rebuild
            self._post("error", number, RuntimeError(repr(error)))

    def _post(self, kind: str, number: int, content: Any) -> None:
        self._outbox.append(pickle.dumps((kind, number, content)))
        self._posted.set()
