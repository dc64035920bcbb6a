"""Hard limits on calls and dollars, reserved before each call."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from swarmlang.diagnostics import BudgetError


class Amount(NamedTuple):
    calls: float = 0
    usd: float = 0

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self.calls + other.calls, self.usd + other.usd)

    def times(self, factor: float) -> "Amount":
        return Amount(self.calls * factor, self.usd * factor)

    def minus(self, other: "Amount") -> "Amount":
        return Amount(self.calls - other.calls, self.usd - other.usd)

    def pays_for(self, cost: "Amount") -> float:
        """How many times over; infinite where there is no limit on what it costs."""
        return min(
            (have / need for have, need in zip(self, cost, strict=True) if need), default=math.inf
        )

    def fits(self, limit: "Amount") -> bool:
        return self.calls <= limit.calls and self.usd <= limit.usd


class Budget:
    """Counts each distinct request of a job once, cached or not.

    So a job that resumes makes the same decisions as one that was never stopped.
    """

    def __init__(self, max_calls: int | None = None, max_usd: float | None = None) -> None:
        self.total = Amount(max_calls or math.inf, max_usd or math.inf)
        self.limits_usd = max_usd is not None
        self._limit = self.total
        self._calls = 0
        # In billionths of a dollar: sums of floats would depend on the order of the replies.
        self._spent = self._reserved = self._largest = 0
        self._counted: dict[str, None] = {}
        self._settled = asyncio.Event()

    @property
    def used(self) -> Amount:
        return Amount(self._calls, self._spent / 1e9)

    @property
    def left(self) -> Amount:
        return self._limit.minus(self.used)

    def has_counted(self, key: str | None) -> bool:
        return key in self._counted

    async def reserve(self, key: str | None, most_usd: float) -> None:
        most = _billionths(most_usd)
        self._largest = max(self._largest, most)
        while self._spent + self._reserved + most > self._limit.usd * 1e9:
            if not self._reserved:
                raise self._past_usd()
            self._settled.clear()
            await self._settled.wait()  # calls in flight will cost less than was set aside
        if self._calls + 1 > self._limit.calls:
            raise self._exceeded(f"max_calls = {self.total.calls:,.0f}")
        self._calls += 1
        self._reserved += most
        if key:
            self._counted[key] = None

    def settle(self, most_usd: float, usd: float | None) -> None:
        """Replaces a reservation by what the call cost; by all of it where that is unknown."""
        self._reserved -= _billionths(most_usd)
        self._spent += _billionths(most_usd if usd is None else usd)
        self._settled.set()

    def forget(self, key: str | None) -> None:
        """A request that got no reply counts anew when it is made again."""
        self._counted.pop(key or "", None)

    def forfeit(self, most_usd: float) -> None:
        """Counts a try that may have been billed, though no reply says for how much."""
        self._spent += _billionths(most_usd)

    def check_reserved(self) -> None:
        """After a forfeit, what is set aside may no longer fit."""
        if self._spent + self._reserved > self._limit.usd * 1e9:
            raise self._past_usd()

    @contextmanager
    def allow(self, amount: Amount) -> Iterator[None]:
        """Lets the block spend no more than `amount`."""
        outer = self._limit
        wanted = self.used.plus(Amount(max(0, amount.calls), max(0, amount.usd)))
        self._limit = Amount(min(outer.calls, wanted.calls), min(outer.usd, wanted.usd))
        try:
            yield
        finally:
            self._limit = outer

    @contextmanager
    def step(self) -> Iterator[None]:
        """Work that counts only if all of it fits. One step runs at a time.

        Which calls of an unfinished step got through depends on timing. So such a step is
        forgotten and uses up the whole allowance, and what follows is the same at any concurrency.
        """
        before, self._largest = len(self._counted), 0
        try:
            yield
            if self._largest and self._spent + self._largest > self._limit.usd * 1e9:
                # In another order, the last reservation would not have fitted.
                raise self._past_usd()
        except BudgetError:
            while len(self._counted) > before:
                self._counted.popitem()
            if math.isfinite(self._limit.calls):
                self._calls = math.floor(self._limit.calls)
            if self.limits_usd:
                self._spent = max(self._spent, math.floor(self._limit.usd * 1e9))
            raise

    def _past_usd(self) -> BudgetError:
        return self._exceeded(f"max_usd = {self.total.usd:g}")

    def _exceeded(self, limit: str) -> BudgetError:
        return BudgetError(f"the next call would go past {limit}", "raise the limit to go on")


def _billionths(usd: float) -> int:
    return math.ceil(usd * 1e9)
