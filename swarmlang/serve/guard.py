"""Decides which requests reach the swarm. Each one that does can spend money."""

import asyncio
import hmac
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swarmlang.serve.inputs import RequestError
from swarmlang.serve.settings import TOKEN_VARIABLE, Settings, is_loopback
from swarmlang.storage import json_line

BODY_SECONDS = 60
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    headers = {"X-Content-Type-Options": "nosniff", **_HEADERS.get(status, {}), **headers}
    return Response(json_line(body), status, headers, "application/json")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings, self._under_way = app, settings, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            self._check_source(request)
            if scope["path"] == scope.get("root_path", "") + "/health":
                return await self._app(scope, receive, send)
            self._check_token(request)
            return await self._admit(request, send)
        except RequestError as error:
            return await json_response({"error": error.message}, error.status)(scope, receive, send)
        except ClientDisconnect:
            return None

    def _check_source(self, request: Request) -> None:
        """Any web page can make its visitor's browser post to loopback.

        The browser then sends an Origin, and a page that points its own name at loopback (DNS
        rebinding) still shows in Host. The peer counts too, since another server may run this app.
        """
        if "origin" in request.headers:
            raise RequestError(403, "requests from web pages are refused")
        if self._settings.token:
            return
        try:
            host = urlsplit("//" + request.headers.get("host", "")).hostname or ""
        except ValueError:
            host = ""
        if not is_loopback(host) or (request.client and not is_loopback(request.client.host)):
            message = f"with no token in {TOKEN_VARIABLE}, only localhost is served"
            raise RequestError(403, message)

    def _check_token(self, request: Request) -> None:
        if token := self._settings.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.encode(), token.encode()
            ):
                raise RequestError(401, "send the token as `Authorization: Bearer TOKEN`")

    async def _admit(self, request: Request, send: Send) -> None:
        """A request counts while its body is read, so the two limits together bound the memory."""
        if self._under_way >= (most := self._settings.max_requests):
            raise RequestError(503, f"the server is at its limit of {most:,} at once; try again")
        self._under_way += 1
        try:
            unread = [{"type": "http.request", "body": await self._read(request)}]

            async def receive() -> Message:
                return unread.pop() if unread else await request.receive()

            await self._app(request.scope, receive, send)
        finally:
            self._under_way -= 1

    async def _read(self, request: Request) -> bytes:
        most, body = self._settings.max_body_bytes, bytearray()
        too_large = RequestError(413, f"the body is past the limit of {most:,} bytes")
        stated = request.headers.get("content-length", "")
        if stated.isdecimal() and float(stated) > most:
            raise too_large
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > most:
                        raise too_large
        except TimeoutError:
            raise RequestError(408, f"the body took more than {BODY_SECONDS} s to come") from None
        return bytes(body)
