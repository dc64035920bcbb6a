"""Amounts as people read them."""

from swarmlang.diagnostics import plural


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if usd == 0 or usd >= 0.1:
        return f"${usd:,.2f}".removesuffix(".00")
    return "$" + f"{float(f'{usd:.2g}'):.10f}".rstrip("0")


def spending(calls: int, usd: float | None) -> str:
    return f"{plural(calls, 'call')}, {'cost unknown' if usd is None else dollars(usd)}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
