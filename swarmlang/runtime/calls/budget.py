"""Shares out the calls and dollars of a scored job among its parts."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from swarmlang.diagnostics import BudgetError
from swarmlang.runtime.calls.ledger import billionths


class Amount(NamedTuple):
    """A number of model calls, and their dollars."""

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
    """Counts each distinct request of a job once, at its reply's cost, whether cached or not.

    Retries, outages and restarts change nothing here, so a job that met them makes the same
    decisions as one that did not. The money that they cost is the `Ledger`'s to count.
    """

    def __init__(self, max_calls: int | None = None, max_usd: float | None = None) -> None:
        self.total = self._limit = self._stated = Amount(max_calls or math.inf, max_usd or math.inf)
        self._calls = self._spent = self._reserved = 0
        self._counted: dict[str, None] = {}
        self._held: set[str] = set()
        self._settled = asyncio.Event()

    @property
    def used(self) -> Amount:
        return Amount(self._calls, self._spent / 1e9)

    @property
    def left(self) -> Amount:
        return self._limit.minus(self.used)

    @property
    def limits_usd(self) -> bool:
        return self._limit.usd < math.inf

    def set_apart(self, used: Amount) -> None:
        """Takes calls that were counted out of `total`, of which the parts of a job get shares."""
        self.total = self.total.minus(used)

    def has_counted(self, key: str) -> bool:
        return key in self._counted

    def count(self, key: str, usd: float) -> None:
        """Counts a request that has been answered, unless it has been counted before."""
        if key not in self._counted:
            if key not in self._held:
                self._check_room()
            self._held.discard(key)
            self._counted[key] = None
            self._calls += 1
            self._spent += billionths(usd)

    async def hold(self, key: str, most_usd: float) -> None:
        """Keeps a place for a request while it is paid for, until `release`.

        Near the limit, requests go one at a time, so the limit is passed by one reply at most.
        """
        most = billionths(most_usd)
        if key not in self._counted:
            while self._reserved and self._spent + self._reserved + most > self._limit.usd * 1e9:
                self._settled.clear()
                await self._settled.wait()
            self._check_room()
            self._held.add(key)
        self._reserved += most

    def release(self, key: str, most_usd: float) -> None:
        self._held.discard(key)
        self._reserved -= billionths(most_usd)
        self._settled.set()

    def _check_room(self, calls: int = 1) -> None:
        if self._calls + len(self._held) + calls > self._limit.calls:
            limit = f"max_calls = {self._stated.calls:,.0f}"
        elif self._spent > self._limit.usd * 1e9:
            limit = f"max_usd = {self._stated.usd:g}"
        else:
            return
        raise BudgetError(f"the next call would go past {limit}", "raise the limit to go on")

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
        before = len(self._counted)
        try:
            yield
            self._check_room(calls=0)
        except BudgetError:
            while len(self._counted) > before:
                self._counted.popitem()
            if math.isfinite(self._limit.calls):
                self._calls = math.floor(self._limit.calls)
            if math.isfinite(self._limit.usd):
                self._spent = math.floor(self._limit.usd * 1e9)
            raise
