"""The connection to one endpoint, on the fastest path that the `openai` package offers.

The package's HTTP client sends the requests, so proxies and certificates are handled as it does.
Going through `chat.completions.create` or `post` as well would more than double the CPU of a call,
and would read a reply of any size.
"""

import asyncio
import json
import os
import ssl
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies, proxy_bypass

from pydantic_core import from_json, to_json

from swarmlang.contracts import TransientError
from swarmlang.diagnostics import ModelError, OutageError
from swarmlang.models.headers import FilledHeaders, redacted

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 10_000_000
MAX_STREAM_BYTES = 100_000_000
"""Each token comes in an event of a few hundred bytes."""
STREAMED = object()
_CONNECT_SECONDS = 10
_END_SECONDS = 0.25
_EVENTS = "text/event-stream"
_PROXIES = "HTTP_PROXY, HTTPS_PROXY and ALL_PROXY take an http:// or https:// address"

Listener = Callable[[str], bool]
"""Takes the data of an event, and says whether that was the last."""


class Connection:
    def __init__(
        self, url: str, key: str | None, headers: FilledHeaders, openais_account: bool
    ) -> None:
        import aiohttp
        import httpx2
        import openai

        self._secrets = [key or "", *headers.secrets]
        self._request, self._events = httpx2.Request, httpx2.EventSource
        base, proxies = httpx2.URL(url), getproxies()
        proxy = proxies.get(base.scheme) or proxies.get("all", "")
        if proxy.startswith("socks") and not proxy_bypass(base.host):
            raise ModelError(_PROXIES)  # aiohttp would speak HTTP to it
        # The job's own permits bound the connections; a second queue would eat into the timeout.
        limits = httpx2.Limits(max_connections=100_000)
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        try:
            self._http = openai.DefaultAioHttpClient(
                follow_redirects=False, timeout=timeout, limits=limits
            )
        except OSError as error:
            raise ModelError(f"can't read SSL_CERT_FILE: {error.strerror}") from None
        except (ValueError, httpx2.InvalidURL):  # their text may hold the proxy's password
            raise ModelError(_PROXIES) from None
        self._headers = httpx2.Headers(
            {
                **({"Authorization": f"Bearer {key}"} if key else {}),
                "Content-Type": "application/json",
                "Accept-Encoding": "gzip",
                "User-Agent": "swarmlang",
            }
        )
        if openais_account and key:
            # Only here: the package would send the account's headers to any server.
            client = openai.AsyncOpenAI(api_key=key, base_url=url, http_client=self._http)
            for name, value in client.default_headers.items():
                # Its statistics about this machine would cost time on each call.
                if isinstance(value, str) and not name.startswith("X-Stainless"):
                    self._headers[name] = value
        self._headers.update(headers.values)
        self._urls = {
            path: base.copy_with(path=base.path.rstrip("/") + path)
            for path in ("/chat/completions", "/responses", "/models")
        }
        # The transport passes on as they are some of aiohttp's errors, such as a reply that isn't
        # HTTP.
        self._failures = (httpx2.RequestError, aiohttp.ClientError, ssl.SSLError, OSError)

    async def send(
        self, path: str, body: Any, timeout: float, listener: Listener | None = None
    ) -> tuple[int, Mapping[str, str], Any]:
        """The status, the headers, and the body as JSON or else as text.

        A stream of events goes to the `listener`, and then the body is `STREAMED`.
        """
        method, content = ("GET", None) if body is None else ("POST", _encoded(body))
        request = self._request(method, self._urls[path], headers=self._headers, content=content)
        raw = bytearray()
        try:
            async with asyncio.timeout(timeout):
                response = await self._http.send(request, stream=True)
                try:
                    status, headers = response.status_code, response.headers
                    if listener and status == 200 and _EVENTS in headers.get("content-type", ""):
                        await self._listen(response, listener)
                        return status, headers, STREAMED
                    async for chunk in response.aiter_bytes():
                        raw += chunk
                        if len(raw) > MAX_REPLY_BYTES:
                            raise _past(MAX_REPLY_BYTES)
                finally:
                    if not response.is_closed:
                        await response.aclose()
        except TimeoutError as error:
            raise TransientError(f"no reply within {timeout:g} s", timed_out=True) from error
        except self._failures as error:
            cause, unreachable = _describe(error)
            raise TransientError(redacted(cause, self._secrets), unreachable=unreachable) from error
        return status, headers, _parsed(raw)

    async def _listen(self, response: "httpx2.Response", listener: Listener) -> None:
        size, events = 0, aiter(self._events(response, MAX_REPLY_BYTES))
        async with aclosing(events):  # type: ignore[type-var]
            async for event in events:
                if (size := size + len(event.data)) > MAX_STREAM_BYTES:
                    raise _past(MAX_STREAM_BYTES)
                if event.data and listener(event.data):
                    break
            # A connection is used again only if it was read to its end, but the reply is whole.
            with suppress(TimeoutError, *self._failures):
                async with asyncio.timeout(_END_SECONDS):
                    async for _ in events:
                        pass

    def redacted(self, body: Any) -> Any:
        """A body that is fit for an error. An answer is left alone: a key may be a plain word."""
        text = body if isinstance(body, str) else json.dumps(body)
        return _parsed(redacted(text, self._secrets).encode(errors="replace"))

    async def close(self) -> None:
        await self._http.aclose()


def _past(limit: int) -> OutageError:
    return OutageError(f"a reply is past the limit of {limit:,} bytes")


# pydantic's JSON takes a third of the time, but it has no place for half a surrogate pair.
def _encoded(body: Any) -> bytes:
    try:
        return to_json(body)
    except ValueError:
        return json.dumps(body).encode()


def _parsed(raw: bytes | bytearray) -> Any:
    try:
        return from_json(raw)
    except ValueError:
        text = raw.decode(errors="replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__)] if error else []


def _describe(error: BaseException) -> tuple[str, bool]:
    """The cause in words, and whether the server was never reached."""
    import aiohttp

    causes = _causes(error)
    root = causes[-1]

    def among(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if isinstance(root, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {root.status}", True
    if among(aiohttp.ConnectionTimeoutError):
        return f"no connection within {_CONNECT_SECONDS} s", True
    if isinstance(root, ssl.SSLCertVerificationError):
        return f"{root.verify_message}; SSL_CERT_FILE can name the authorities to trust", True
    if isinstance(root, ConnectionError) and root.errno:
        text = os.strerror(root.errno).lower()
    else:
        text = " ".join(str(root).split())[:300] or type(root).__name__
    if among(aiohttp.ClientProxyConnectionError):
        return f"the proxy can't be reached: {text}", True
    return text, among(aiohttp.ClientConnectorError)
