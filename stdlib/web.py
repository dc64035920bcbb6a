"""The Python behind `std.web`."""

import asyncio
import re

from swarmlang import SetupError, SwarmError

from . import documents, web_client, web_search
from .excerpts import cut

MAX_RESULTS = 20
_SNIPPET_CHARACTERS = 1000
# Brackets belong to a URL only in pairs, as in Wikipedia's titles.
_URL = re.compile(r"""https?://(?:[^\s<>"`()\[\]]|\([^\s<>"()]*\))+""")


async def search(
    query: str, count: int, provider: str, url: str | None, api_key_env: str
) -> web_search.Results:
    if not 1 <= count <= MAX_RESULTS:
        raise SwarmError(f"`count` must be from 1 to {MAX_RESULTS}, not {count}")
    if not query.strip():
        return []
    if provider == "searxng":
        results = await web_search.searxng(query, url)
    elif provider == "brave":
        results = await web_search.brave(query, count, url, api_key_env)
    elif url:
        raise SetupError('`url` needs `provider = "searxng"` or `provider = "brave"`')
    else:
        results = await web_search.ddgs(query, count)
    return [
        result | {"snippet": cut(result["snippet"], _SNIPPET_CHARACTERS)}
        for result in results[:count]
    ]


async def fetch(
    url: str, max_characters: int, seconds: float, max_bytes: int, allow: list[str]
) -> str:
    page = await web_client.get(url, seconds, max_bytes, allow)
    name = str(page.url.with_user(None).with_query(None))
    text = await asyncio.to_thread(
        documents.to_text, page.body, name, page.url.suffix, page.media_type, page.charset
    )
    if not text.strip():
        raise SwarmError(f"no text was found at {name}; it may be a scan, or drawn by scripts")
    return cut(text, max_characters)


def links(source: str, most: int) -> list[str]:
    found = dict.fromkeys(url.rstrip(".,;:!?'") for url in _URL.findall(source))
    return list(found)[:most]
