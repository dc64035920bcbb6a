"""The Python behind `std.web`."""

import asyncio
import re
from collections import Counter

from swarmlang import Context, SetupError, SwarmError
from swarmlang.extras import look_for, needs

from . import documents, web_client, web_search
from .excerpts import cut

FAILURES_TO_STOP = 20
"""One search may fail for its query, but this many in a row fail for the provider."""
_failures = Counter[str]()
_SNIPPET_CHARACTERS = 1000
# Brackets belong to a URL only in pairs, as in Wikipedia's titles.
_URL = re.compile(r"""https?://(?:[^\s<>"`()\[\]]|\([^\s<>"()]*\))+""")


def _check_online(ctx: Context, what: str) -> None:
    if ctx.offline:
        raise SetupError(f"the cache doesn't have {what}", "run it once without --offline")


@needs(web_search.check)
async def search(
    query: str, count: int, provider: str, url: str | None, api_key_env: str, ctx: Context
) -> web_search.Results:
    _check_online(ctx, "this search")
    web_search.check(count, provider, url, api_key_env)
    if not query.strip():
        return []
    try:
        if provider == "searxng":
            results = await web_search.searxng(query, url or "")
        elif provider == "brave":
            results = await web_search.brave(query, count, url, api_key_env)
        else:
            results = await web_search.ddgs(query, count)
    except Exception as error:
        _failures[provider] += 1
        if _failures[provider] < FAILURES_TO_STOP:
            raise
        del _failures[provider]
        raise SetupError(f"{FAILURES_TO_STOP} searches in a row failed: {error}") from error
    del _failures[provider]
    return [
        result | {"snippet": cut(result["snippet"], _SNIPPET_CHARACTERS)}
        for result in results[:count]
    ]


def _can_fetch(allow: list[str]) -> None:
    web_client.networks(allow)
    look_for("trafilatura", "web")
    documents.check()


@needs(_can_fetch)
async def fetch(
    url: str, max_characters: int, seconds: float, max_bytes: int, allow: list[str], ctx: Context
) -> str:
    _check_online(ctx, "this page")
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
