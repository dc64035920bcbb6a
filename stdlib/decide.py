"""The Python behind `std.decide`."""

import json
from typing import Any

from swarmlang import Context


def majority(votes: list[Any], ctx: Context) -> Any:
    camps: dict[str, list[Any]] = {}
    for vote in votes:
        key = vote if isinstance(vote, str) else json.dumps(vote, sort_keys=True, default=str)
        camps.setdefault(key, []).append(vote)
    if not camps:
        return None
    most = max(map(len, camps.values()))
    # Sorted, so that a tie doesn't depend on who voted first.
    tied = sorted(key for key, camp in camps.items() if len(camp) == most)
    return camps[tied[0] if len(tied) == 1 else ctx.rng.choice(tied)][0]
