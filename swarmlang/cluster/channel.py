"""Carries requests and answers in both directions between the driver and one worker."""

import asyncio
import io
import itertools
import pickle
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from swarmlang.diagnostics import SwarmError

_FRAMES_SENT = 10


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
        """Posts exactly one answer, however the work ends, since the other end waits for it."""
        try:
            kind, content = "result", await self._handle(*request)
        except asyncio.CancelledError:
            self._post("error", number, SwarmError("the work was stopped before it ended"))
            raise
        except GeneratorExit:  # the loop is gone
            raise
        except BaseException as error:
            kind, content = "error", error
        try:
            self._post(kind, number, content)
        except Exception as error:
            self._post("error", number, SwarmError(f"an answer can't be sent: {error!r}"))

    def _post(self, kind: str, number: int, content: Any) -> None:
        _Pickler(message := io.BytesIO()).dump((kind, number, content))
        self._outbox.append(message.getvalue())
        self._posted.set()


class _Pickler(pickle.Pickler):
    """Sends an error without its traceback and causes, as a class that the other end has.

    Importing Dask makes `pickle` take those along. The error that stops a job is raised by every
    row, so its traceback grows longer than `pickle` can recurse.
    """

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, SwarmError):
            own = next(c for c in type(value).__mro__ if c.__module__.startswith("swarmlang."))
            return _rebuilt, (own, value.args), vars(value)
        if isinstance(value, BaseException):  # a bug, so its place is kept as text
            place = "".join(traceback.format_tb(value.__traceback__, limit=-_FRAMES_SENT))
            return RuntimeError, (repr(value),), {"__notes__": [place]}
        return NotImplemented


def _rebuilt(kind: type[SwarmError], arguments: tuple[Any, ...]) -> SwarmError:
    return kind.__new__(kind, *arguments)  # a subclass's `__init__` may take other arguments
