"""Counts the money that a job really spends, and holds it to `max_calls` and `max_usd`."""

import asyncio
import json
import math
import mmap
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from swarmlang.contracts import Reply
from swarmlang.diagnostics import BudgetError, ModelError, SwarmError
from swarmlang.runtime.calls.store import StoreError
from swarmlang.storage import private_folder, write_text

LEDGER_VERSION = 1
_FILE_SIZE = 128


@dataclass(frozen=True)
class Spending:
    """What a job or a session has paid. Replies that came from the cache are not counted."""

    calls: int = 0
    usd: float | None = 0.0
    """With all that may have been billed. None where a price or a reply's usage is unknown."""
    usd_unconfirmed: float = 0.0
    """The part of `usd` that stands for tries with no usable reply, each at its greatest cost."""
    usd_earlier: float = 0.0
    """What earlier runs of the same job paid, or may have, before they stopped."""


class Paid:
    """Gives a job's result the fields of its `Spending`."""

    spent: Spending
    calls = property(lambda self: self.spent.calls)
    usd = property(lambda self: self.spent.usd)
    usd_unconfirmed = property(lambda self: self.spent.usd_unconfirmed)
    usd_earlier = property(lambda self: self.spent.usd_earlier)


class Ledger:
    """Each try's greatest cost is set aside before it is sent, so no limit can be passed.

    With a file, the totals are on disk at every moment, and the limits cover all the job's runs.
    """

    def __init__(
        self, max_calls: int | None = None, max_usd: float | None = None, path: Path | None = None
    ) -> None:
        self.max_calls, self.max_usd, self._path = max_calls, max_usd, path
        self.calls = self._in_flight = self._earlier_calls = 0
        self._usd = self._unconfirmed = self._reserved = self._earlier_usd = 0
        self.abandoned = 0
        """Tries that were cancelled on their way, which the server may have answered."""
        self.overrun: ModelError | None = None
        """Why `max_usd` can't be kept, once a call has shown that. No try is sent after it."""
        self._is_known = True
        self._settled = asyncio.Event()
        self._file: mmap.mmap | None = None
        if path and path.exists():
            self._read(path)

    @property
    def spent(self) -> Spending:
        return Spending(self.calls, self.usd, self._unconfirmed / 1e9, self._earlier_usd / 1e9)

    @property
    def usd(self) -> float | None:
        return self._usd / 1e9 if self._is_known else None

    @property
    def usd_left(self) -> float:
        """Of `max_usd`, before the tries in flight."""
        return (self.max_usd or math.inf) - (self._earlier_usd + self._usd) / 1e9

    async def reserve(self, most_usd: float) -> None:
        most = billionths(most_usd)
        while (passed := self._limit_passed(most)) or self.overrun:
            if self.overrun:
                raise self.overrun
            if not self._in_flight:
                raise BudgetError(f"the next call would go past {passed}", self._hint())
            self._settled.clear()
            await self._settled.wait()  # tries in flight will cost less than was set aside
        if self._path and not self._file:
            self._open(self._path)
        self._in_flight += 1
        self._reserved += most
        self._save()

    def settle(self, most_usd: float, reply: Reply | None, may_be_billed: bool = False) -> None:
        """Replaces a reservation by what the try cost, or by all of it where that is unknown."""
        most = billionths(most_usd)
        self._in_flight -= 1
        self._reserved -= most
        if reply:
            self.calls += not reply.error
            self._usd += most if reply.usd is None else billionths(reply.usd)
            self._is_known &= reply.usd is not None
        elif may_be_billed:
            self._usd += most
            self._unconfirmed += most
        self._save()
        self._settled.set()

    def start_afresh(self) -> None:
        """Forgets the earlier runs: what follows is a new job."""
        self._earlier_calls = self._earlier_usd = 0
        self.close(finished=True)

    def close(self, finished: bool = False) -> None:
        """After a job has finished, the same command is a new job with limits of its own."""
        if self._file:
            self._file.close()
            self._file = None
        if finished and self._path:
            with suppress(OSError):
                self._path.unlink()

    def _limit_passed(self, most: int) -> str | None:
        calls = self._earlier_calls + self.calls + self._in_flight + 1
        if self.max_calls and calls > self.max_calls:
            return f"max_calls = {self.max_calls:,}"
        usd = self._earlier_usd + self._usd + self._reserved + most
        return f"max_usd = {self.max_usd:g}" if self.max_usd and usd > self.max_usd * 1e9 else None

    def _hint(self) -> str:
        parts = [f"this run made {self.calls:,} calls and spent up to ${self._usd / 1e9:.3g}"]
        if self._unconfirmed:
            lost = self._unconfirmed / 1e9
            parts.append(f"${lost:.3g} of that is for tries that failed and may have been billed")
        if self._earlier_calls or self._earlier_usd:
            earlier = (
                f"{self._earlier_calls:,} calls and spent up to ${self._earlier_usd / 1e9:.3g}"
            )
            parts.append(f"earlier runs of this job made {earlier}")
        return "; ".join([*parts, "raise the limit to go on"])

    def _read(self, path: Path) -> None:
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] > LEDGER_VERSION:
                raise SwarmError(f"{path} is from a newer swarmlang", "upgrade swarmlang")
            self._earlier_calls, self._earlier_usd = int(saved["calls"]), int(saved["nano_usd"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            hint = "delete it, and the job's limits count from zero"
            raise StoreError(
                f"can't read what was spent before, in {path}: {error}", hint
            ) from None

    def _open(self, path: Path) -> None:
        # Mapped into memory, so that the two writes of every call need no call to the system.
        try:
            private_folder(path.parent)
            write_text(path, self._totals().decode())
            with path.open("r+b") as file:
                self._file = mmap.mmap(file.fileno(), _FILE_SIZE)
        except OSError as error:
            raise StoreError(f"can't write {path}: {error.strerror}") from None

    def _save(self) -> None:
        if self._file:
            self._file[:] = self._totals()

    def _totals(self) -> bytes:
        """Tries in flight count in full, since the process may be killed before they end."""
        calls = self._earlier_calls + self.calls + self._in_flight + self.abandoned
        usd = self._earlier_usd + self._usd + self._reserved
        text = b'{"version": %d, "calls": %d, "nano_usd": %d}' % (LEDGER_VERSION, calls, usd)
        return text.ljust(_FILE_SIZE)


@lru_cache(maxsize=1024)
def billionths(usd: float) -> int:
    """Money is added up in whole numbers, since a sum of floats depends on their order."""
    return math.ceil(round(usd * 1e9, 3))
