"""The search providers. Each gives results as `title`, `url` and `snippet`."""

import asyncio
import html
import json
import os
import random
from contextlib import suppress
from typing import Any

from swarmlang import SetupError, SwarmError, require
from swarmlang.extras import look_for

from . import web_client

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
MAX_RESULTS = 20
WAITS = [1, 2, 4, 8, 16, 30, 30]
"""The most seconds before each retry. Brave's smallest plan serves one query a second."""
_SECONDS, _MAX_BYTES = 20, 5_000_000
_COMMON_QUERY = "weather forecast"

Results = list[dict[str, str]]


def check(count: int, provider: str, url: str | None, api_key_env: str) -> None:
    if not 1 <= count <= MAX_RESULTS:
        raise SetupError(f"`count` must be from 1 to {MAX_RESULTS}, not {count}")
    if provider == "searxng" and not url:
        raise SetupError('SearXNG needs its `url`, such as "http://localhost:8080/search"')
    if provider == "brave" and not os.environ.get(api_key_env, "").strip():
        raise SetupError(f"Brave Search needs a key in the environment variable {api_key_env}")
    if provider == "ddgs":
        if url:
            raise SetupError('`url` needs `provider = "searxng"` or `provider = "brave"`')
        look_for("ddgs", "web")


async def ddgs(query: str, count: int) -> Results:
    def ask() -> Any:
        library = require("ddgs", "web")
        try:
            return library.DDGS().text(query, max_results=count)
        except library.exceptions.DDGSException as error:
            if str(error) != "No results found.":
                raise
        # It says the same where the engines are blocked, and then a common query fails too. The
        # encyclopedias are left out, since their answering says nothing of the others.
        engines = [name for name in library.engines.ENGINES["text"] if "pedia" not in name]
        library.DDGS().text(_COMMON_QUERY, max_results=1, backend=",".join(engines))
        return []

    return _results(await asyncio.to_thread(ask), "href", "body")


async def searxng(query: str, url: str) -> Results:
    found = await _ask(url, {"q": query, "format": "json"}, {}, "that its JSON format is on")
    results = _results(found.get("results"), "url", "content")
    if not results and (failed := found.get("unresponsive_engines")):
        raise SwarmError(f"SearXNG found nothing, and these of its engines failed: {failed}")
    return results


async def brave(query: str, count: int, url: str | None, api_key_env: str) -> Results:
    fields = {"q": query, "count": str(count), "text_decorations": "false"}
    key = os.environ[api_key_env].strip()
    headers = {"X-Subscription-Token": key, "Accept": "application/json"}
    found = await _ask(url or BRAVE_URL, fields, headers, f"the key in {api_key_env} and its plan")
    # A search that finds nothing has no `web` section.
    results = _results((found.get("web") or {}).get("results", []), "url", "description")
    return [
        result | {name: html.unescape(result[name]) for name in ("title", "snippet")}
        for result in results
    ]


async def _ask(
    url: str, fields: dict[str, str], headers: dict[str, str], to_check: str
) -> dict[str, Any]:
    """Queries a provider. A fault that every query would meet stops the job, to save its budget."""
    page = await _get_with_retries(url, fields, headers)
    answered = f"{page.url.host} answered {page.status}"
    # Brave has one status for a query that is too long and for a wrong key.
    if page.status in (400, 414, 422) and b"SUBSCRIPTION_" not in page.body:
        raise SwarmError(f"{answered} to this query")
    if page.status != 200:
        raise SetupError(f"{answered}; check {to_check}")
    with suppress(ValueError, TypeError):
        return dict(json.loads(page.body))
    raise SetupError(f"{page.url.host} answered {page.media_type}, not search results")


async def _get_with_retries(
    url: str, fields: dict[str, str], headers: dict[str, str]
) -> web_client.Response:
    for wait in [*WAITS, 0]:
        try:
            # The spec's author chose this server, not a model, so it may be a private one.
            page = await web_client.get(
                url, _SECONDS, _MAX_BYTES, web_client.ANYWHERE, fields, headers, any_status=True
            )
        except SwarmError as error:
            cause = error.message
        else:
            if page.status != 429 and page.status < 500:
                return page
            cause = f"{page.url.host} answered {page.status}"
        await asyncio.sleep(wait * random.uniform(0.5, 1))
    raise SetupError(f"the search failed {len(WAITS) + 1} times: {cause}")


def _results(items: Any, url: str, snippet: str) -> Results:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise SwarmError("the search provider's reply has no list of results")
    names = {"title": "title", "url": url, "snippet": snippet}
    return [
        {ours: str(item.get(theirs) or "") for ours, theirs in names.items()}
        for item in items
        if item.get(url)
    ]
