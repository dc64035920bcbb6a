"""The search providers. Each gives results as `title`, `url` and `snippet`."""

import asyncio
import json
import os
from typing import Any

from swarmlang import SetupError, SwarmError, require

from . import web_client

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
_SECONDS, _MAX_BYTES = 20, 5_000_000

Results = list[dict[str, str]]


async def ddgs(query: str, count: int) -> Results:
    def ask() -> Any:
        return require("ddgs", "web").DDGS().text(query, max_results=count)

    return _results(await asyncio.to_thread(ask), "href", "body")


async def searxng(query: str, url: str | None) -> Results:
    if not url:
        raise SetupError('SearXNG needs its `url`, such as "http://localhost:8080/search"')
    found = await _ask(url, {"q": query, "format": "json"}, {})
    return _results(found.get("results"), "url", "content")


async def brave(query: str, count: int, url: str | None, api_key_env: str) -> Results:
    if not (key := os.environ.get(api_key_env, "").strip()):
        raise SetupError(f"Brave Search needs a key in the environment variable {api_key_env}")
    fields = {"q": query, "count": str(count), "text_decorations": "false"}
    headers = {"X-Subscription-Token": key, "Accept": "application/json"}
    found = await _ask(url or BRAVE_URL, fields, headers)
    # A search that finds nothing has no `web` section.
    return _results((found.get("web") or {}).get("results", []), "url", "description")


async def _ask(url: str, fields: dict[str, str], headers: dict[str, str]) -> dict[str, Any]:
    # The spec's author chose this server, not a model, so it may be a private one.
    page = await web_client.get(url, _SECONDS, _MAX_BYTES, web_client.ANYWHERE, fields, headers)
    try:
        return dict(json.loads(page.body))
    except (ValueError, TypeError):
        raise SwarmError(
            f"{page.url.host} answered {page.media_type}, not search results"
        ) from None


def _results(items: Any, url: str, snippet: str) -> Results:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise SwarmError("the search provider's reply has no list of results")
    names = {"title": "title", "url": url, "snippet": snippet}
    return [
        {ours: str(item.get(theirs) or "") for ours, theirs in names.items()}
        for item in items
        if item.get(url)
    ]
