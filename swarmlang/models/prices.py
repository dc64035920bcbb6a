"""What tokens cost: the spec's own `price`, or the published one."""

import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from swarmlang.ir.models import Price

_FRESH_SECONDS = 900
"""Some prices depend on the time of day."""


class Usage(NamedTuple):
    read: int
    written: int
    cached: int = 0
    """Of the tokens that were read, those that came from the server's cache."""
    stored: int = 0
    """Likewise, those that went into it."""
    tier: str | None = None


Pricing = Callable[[Usage], float | None]


def unknown(usage: Usage) -> None:
    return None


def stated(price: Price) -> Pricing:
    return lambda usage: price.usd(usage.read, usage.written, usage.cached)


@cache
def published(name: str, url: str) -> Pricing:
    """The price at `url` where that is a known provider's, and else the price of the maker."""
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    try:
        seller = table.find_provider(None, None, url).id
    except LookupError:
        seller = None
    try:
        provider, model = table.find_provider_model(name, None, seller, None)
    except LookupError:
        return unknown

    @lru_cache(maxsize=4096)  # the library's exact arithmetic is slow
    def price(usage: Usage, period: float) -> float:
        tokens = genai_prices.Usage(
            input_tokens=usage.read,
            output_tokens=usage.written,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.stored or None,
        )
        context = {"service_tier": usage.tier} if usage.tier else None
        return float(model.calc_price(tokens, provider, price_context=context).total_price)

    return lambda usage: price(usage, time.time() // _FRESH_SECONDS)
