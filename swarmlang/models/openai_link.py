"""The connection to one endpoint, on the fastest path that the `openai` package offers.

The package's client decides the headers, and its aiohttp-based HTTP client sends the requests.
Going through `chat.completions.create` or `post` as well would more than double the CPU of a call,
and would read a reply of any size.
"""

import asyncio
import json
import os
import ssl
from collections.abc import Mapping
from typing import Any

from swarmlang.contracts import TransientError
from swarmlang.diagnostics import OutageError

MAX_REPLY_BYTES = 10_000_000
_SHORTEST_KEY = 8


class Link:
    def __init__(self, url: str, key: str, openais_account: bool) -> None:
        import aiohttp
        import httpx2
        import openai

        self._key, self._request = key, httpx2.Request
        # The job's own permits bound the connections; a second queue would eat into the timeout.
        limits = httpx2.Limits(max_connections=100_000)
        self._http = openai.DefaultAioHttpClient(
            follow_redirects=False, timeout=None, limits=limits
        )
        client = openai.AsyncOpenAI(api_key=key, base_url=url, http_client=self._http)
        if not openais_account:
            # The package adds OpenAI's account and custom headers from the environment to any
            # server.
            client.organization = client.project = client.admin_api_key = None
            client._custom_headers = {}
        headers = {**client.auth_headers, **client.default_headers, "Accept-Encoding": "gzip"}
        # Its statistics about this machine are left out, since each header costs time on each call.
        self._headers = httpx2.Headers(
            {k: v for k, v in headers.items() if isinstance(v, str) and "X-Stainless" not in k}
        )
        base = httpx2.URL(url)
        self._urls = {
            path: base.copy_with(path=base.path.rstrip("/") + path)
            for path in ("/chat/completions", "/models")
        }
        # The transport passes on as they are some of aiohttp's errors, such as a reply that isn't
        # HTTP.
        self._failures = (httpx2.RequestError, aiohttp.ClientError, ssl.SSLError, OSError)
        self._never_connected = aiohttp.ClientConnectorError

    async def send(
        self, path: str, body: bytes | None, timeout: float
    ) -> tuple[int, Mapping[str, str], Any]:
        """The status, the headers, and the body as JSON or else as text."""
        method = "GET" if body is None else "POST"
        request = self._request(method, self._urls[path], headers=self._headers, content=body)
        raw = bytearray()
        try:
            async with asyncio.timeout(timeout):
                response = await self._http.send(request, stream=True)
                try:
                    async for chunk in response.aiter_bytes():
                        raw += chunk
                        if len(raw) > MAX_REPLY_BYTES:
                            raise OutageError(
                                f"a reply is past the limit of {MAX_REPLY_BYTES:,} bytes"
                            )
                finally:
                    if not response.is_closed:
                        await response.aclose()
        except TimeoutError as error:
            raise TransientError(f"no reply within {timeout:g} s") from error
        except self._failures as error:
            causes = _causes(error)
            unreachable = any(isinstance(cause, self._never_connected) for cause in causes)
            cause = self._redacted(_describe(causes[-1]))
            raise TransientError(cause, unreachable=unreachable) from error
        text = raw.decode(errors="replace")
        if response.status_code != 200 or '"error"' in text or '"content"' not in text:
            text = self._redacted(text)  # but not in an answer, where it may be ordinary words
        try:
            return response.status_code, response.headers, json.loads(text)
        except (ValueError, RecursionError):
            return response.status_code, response.headers, text

    def _redacted(self, text: str) -> str:
        """Some servers quote the key back in their errors."""
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_KEY else text

    async def close(self) -> None:
        await self._http.aclose()


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__)] if error else []


def _describe(error: BaseException) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return " ".join(str(error).split())[:300] or type(error).__name__
