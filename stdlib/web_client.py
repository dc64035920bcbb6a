"""Makes GET requests, with limits on time, size and the addresses that they may reach."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from swarmlang import SetupError, SwarmError

ANYWHERE = ("0.0.0.0/0", "::/0")
MAX_REDIRECTS = 5
_NAT64 = IPv6Network("64:ff9b::/96")


class Response(NamedTuple):
    url: URL
    """Where the redirects ended."""
    body: bytes
    media_type: str
    charset: str | None
    status: int


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # These forms carry an IPv4 address, and that is where the packets end up.
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def networks(allow: Sequence[str]) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(network, strict=False) for network in allow]
    except ValueError as error:
        raise SetupError(f'`allow` takes networks such as "10.0.0.0/8": {error}') from None


class _SocketFactory:
    """Makes the client's sockets, so it sees the very address that each will connect to.

    Checking a name beforehand would leave its server free to answer otherwise the second time.
    """

    def __init__(self, allow: Sequence[str]) -> None:
        self._allowed = networks(allow)

    def __call__(self, address_info: Any) -> socket.socket:
        family, kind, protocol, _, target = address_info
        address = ip_address(target[0])
        if not is_public(address) and not any(address in network for network in self._allowed):
            raise PermissionError(0, f"{address} is not a public address, and not in `allow`")
        return socket.socket(family, kind, protocol)


async def get(
    url: str,
    seconds: float,
    max_bytes: int,
    allow: Sequence[str],
    query: Mapping[str, str] | None = None,
    key_headers: Mapping[str, str] | None = None,
    any_status: bool = False,
) -> Response:
    """Fetches a URL. With `key_headers` it follows no redirect, which could leak the key."""
    target = _checked(url)
    shown = target.with_user(None).with_query(None)  # those parts may hold a secret
    connector = aiohttp.TCPConnector(socket_factory=_SocketFactory(allow))
    try:
        async with (
            asyncio.timeout(seconds),
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
            session.get(
                target,
                params=query,
                headers={"User-Agent": "swarmlang", **(key_headers or {})},
                allow_redirects=not key_headers,
                max_redirects=MAX_REDIRECTS + 1,  # aiohttp counts the one that it refuses
            ) as response,
        ):
            if not (any_status or 200 <= response.status < 300):
                raise SwarmError(f"the server answered {response.status} {response.reason}")
            body, kind = await _body(response, max_bytes), response.content_type
            return Response(response.url, body, kind, response.charset, response.status)
    except (SwarmError, aiohttp.ClientError, OSError, ValueError) as error:
        raise SwarmError(f"can't fetch {shown}: {_cause(error, seconds)}") from None


def _checked(url: str) -> URL:
    try:
        target = URL(url.strip())
        if target.scheme in ("http", "https") and target.host:
            return target
    except ValueError:
        pass
    raise SwarmError(f"can't fetch {url[:80]!r}: it is not an http:// or https:// URL")


async def _body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    body = bytearray()
    # The chunks are already unpacked, so a small compressed reply can't grow past the limit.
    async for chunk in response.content.iter_chunked(65536):
        body += chunk
        if max(len(body), response.content_length or 0) > max_bytes:
            raise SwarmError(f"it is past the limit of {max_bytes:,} bytes")
    return bytes(body)


def _cause(error: Exception, seconds: float) -> str:
    match error:
        case TimeoutError():
            return f"it took over {seconds:g} s"
        case aiohttp.TooManyRedirects():
            return f"it redirects more than {MAX_REDIRECTS} times"
        case aiohttp.RedirectClientError():
            return "it redirects to what is not an http:// or https:// URL"
        case aiohttp.ClientConnectorError():
            return error.os_error.strerror or str(error.os_error)
        case aiohttp.ClientResponseError():
            return error.message  # its full text has the URL's query in it
    return str(error) or type(error).__name__
