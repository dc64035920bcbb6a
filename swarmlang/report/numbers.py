"""Amounts as people read them."""

from swarmlang.diagnostics import dollars, plural


def spending(calls: int, usd: float | None) -> str:
    return f"{plural(calls, 'call')}, {'cost unknown' if usd is None else dollars(usd)}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
