"""The Python behind `std.learn`. The runtime gives it the labels, from likeliest to least."""

from typing import Any


async def classify(ranking: list[Any]) -> Any:
    return ranking[0]


async def shortlist(ranking: list[Any], top: int) -> list[Any]:
    if top < 1:
        raise ValueError(f"`top` must be 1 or more, not {top}")
    return ranking[:top]
