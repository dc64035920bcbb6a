"""Amounts as people read them."""

from typing import TYPE_CHECKING

from swarmlang.diagnostics import dollars, plural

if TYPE_CHECKING:
    from swarmlang.runtime.calls.ledger import Spending


def spending(calls: int, usd: float | None) -> str:
    return f"{plural(calls, 'call')}, {'cost unknown' if usd is None else dollars(usd)}"


def bill(spent: "Spending") -> str:
    said = spending(spent.calls, spent.usd)
    if spent.usd_unconfirmed:
        said += (
            f" ({dollars(spent.usd_unconfirmed)} of it for failed tries that may have been billed)"
        )
    if spent.usd_earlier:
        said += f", after up to {dollars(spent.usd_earlier)} in earlier runs"
    return said


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
