"""What tokens cost: the spec's own `price`, or the published one."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache

from swarmlang.ir.models import Price

Pricing = Callable[[int, int, int], float | None]
"""From input tokens, output tokens and those of the input that the server had cached, to
dollars.
"""


def stated(price: Price) -> Pricing:
    return lambda read, written, _: (read * price.input + written * price.output) / 1e6


@cache
def published(name: str, url: str) -> Pricing:
    """By the server's address where that is a known provider's, and else by the model's name."""
    from genai_prices import Usage, calc_price

    probe = Usage(input_tokens=1, output_tokens=1)
    found = None
    with suppress(LookupError):
        found = calc_price(probe, name, provider_api_url=url)
    with suppress(LookupError):
        found = found or calc_price(probe, name)
    if found is None:
        return lambda *_: None
    prices = found.model_price

    @lru_cache(maxsize=4096)  # the library's exact arithmetic is slow
    def price(read: int, written: int, cached: int) -> float:
        usage = Usage(input_tokens=read, output_tokens=written, cache_read_tokens=min(cached, read))
        return float(prices.calc_price(usage)["total_price"])

    return price
