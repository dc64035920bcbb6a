"""Reads a request's JSON, and sends an answer: whole, or as server-sent events."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Mapping
from contextlib import aclosing
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from swarmlang.api.streams import Work, async_stream
from swarmlang.serve.service import RequestError
from swarmlang.storage import json_line

READER_SECONDS = 60
"""How long a caller may leave a stream unread, since it holds a place among the requests."""
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}


def content_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def json_object(request: Request, holding: str) -> dict[str, Any]:
    try:
        given = json.loads(await request.body())
    except (ValueError, RecursionError) as error:
        raise RequestError(400, f"the body is not JSON: {error}") from None
    if not isinstance(given, dict):
        raise RequestError(422, f"the body is a JSON object, with {holding}")
    return given


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    headers = {**_NO_SNIFFING, **_HEADERS.get(status, {}), **headers}
    return Response(json_line(body), status, headers, "application/json")


async def while_connected(receive: Receive, work: Coroutine[Any, Any, Any]) -> Any:
    """Awaits `work`, and cancels it if the caller hangs up, so that no more calls are paid for."""

    async def gone() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, watching = tasks = asyncio.create_task(work), asyncio.create_task(gone())
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise RequestError(400, "the caller hung up")
        return working.result()
    finally:
        working.cancel()
        watching.cancel()


def event(data: Any) -> bytes:
    """One server-sent event, of one line of JSON."""
    return b"data: " + json_line(data) + b"\n"


class EventStream(Response):
    """Sends the events that `work` makes. It answers only with the first of them.

    So a failure before that has its own status. A later one is the last event, made by `failure`.
    """

    def __init__(self, work: Work[bytes], failure: Callable[[RequestError], Any]) -> None:
        self._work, self._failure, self._has_begun = work, failure, False
        # The last of these keeps nginx from holding the events back.
        headers = {**_NO_SNIFFING, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        self.status_code, self.media_type = 200, "text/event-stream"
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await while_connected(receive, self._send_all(send))
        except (RequestError, TimeoutError):  # once it has begun, the caller is gone or not reading
            if not self._has_begun:
                raise

    async def _send_all(self, send: Send) -> None:
        last = b""
        async with aclosing(async_stream(self._work)) as events:
            try:
                async for body in events:
                    await self._send(send, body, more=True)
            except RequestError as error:
                if not self._has_begun:
                    raise
                last = event(self._failure(error))
        await self._send(send, last, more=False)

    async def _send(self, send: Send, body: bytes, more: bool) -> None:
        async with asyncio.timeout(READER_SECONDS):
            if not self._has_begun:
                self._has_begun = True
                head = {"status": self.status_code, "headers": self.raw_headers}
                await send({"type": "http.response.start", **head})
            await send({"type": "http.response.body", "body": body, "more_body": more})
