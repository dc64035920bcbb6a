"""Decides when failures are the server's and not a row's, and then stops the job.

The evidence is what happens to other requests, and not how an error is worded.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from swarmlang.contracts import RejectedError
from swarmlang.diagnostics import ModelError, OutageError, SwarmError, plural

FAILURES_TO_STOP = 20
_NOT_MARKED = nullcontext()

Caller = tuple[str, str | None]
"""A model, and one node that calls it, or None for all of them."""


class CircuitBreaker:
    def __init__(self, enabled: bool) -> None:
        """It is not `enabled` where requests belong to different callers."""
        self._enabled = enabled
        self.counts_failures = enabled
        """False while requests are sent that are known to have failed before."""
        self.error: SwarmError | None = None
        self._changed, self._tripped = asyncio.Event(), asyncio.Event()
        self._outages = Counter[str]()
        self._answered: set[Caller] = set()
        self._waiting = Counter[Caller]()
        self._rejected: dict[Caller, dict[str, RejectedError]] = defaultdict(dict)

    def trip(self, error: SwarmError) -> SwarmError:
        """Every request that has not been sent yet fails with the error, which is returned."""
        if self._enabled and not self.error:
            self.error = error
            self._tripped.set()
        return self.error or error

    async def sleep(self, seconds: float) -> None:
        """Waits, but only until the job is stopped."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._tripped.wait()

    def answered(self, model: str, node: str, just_now: bool) -> None:
        """A stored reply shows that the request was good, but not that the server is up."""
        if (model, node) not in self._answered:
            self._answered.update(((model, None), (model, node)))
        if just_now:
            self._outages[model] = 0

    def outage(self, model: str, error: OutageError) -> SwarmError:
        """An outage fails its row. Many in a row stop the job, since the rest would fail too."""
        self._outages[model] += 1
        if self.counts_failures and self._outages[model] >= FAILURES_TO_STOP:
            return self.trip(error.as_fatal())
        return self.error or error

    def waiting_for(self, model: str, node: str) -> AbstractContextManager[None]:
        """Marks a request that may yet show that the node's requests can be answered."""
        if (model, node) in self._answered:
            return _NOT_MARKED
        return self._marking((model, None), (model, node))

    @contextmanager
    def _marking(self, *callers: Caller) -> Iterator[None]:
        for caller in callers:
            self._waiting[caller] += 1
        try:
            yield
        finally:
            for caller in callers:
                self._waiting[caller] -= 1
                self._changed.set()

    async def rejected(self, model: str, node: str, row: str, error: RejectedError) -> None:
        """Raises where a model or a node has only ever been rejected, on many rows."""
        if not self._enabled and error.may_be_general and (model, None) not in self._answered:
            raise error.as_fatal()
        if not self.counts_failures:
            return
        for caller in ((model, None), (model, node)):
            if caller not in self._answered:
                self._rejected[caller][row] = error
        for caller in ((model, None), (model, node)):
            # Rejections come back sooner than answers, so the requests in flight are waited for.
            while self._is_hopeless(caller, FAILURES_TO_STOP):
                if not self._waiting[caller]:
                    raise self.trip(self._conclusion(caller))
                self._changed.clear()
                await self._changed.wait()

    def check_answered(self, rows: int) -> None:
        """Raises where a job too small to trip the breaker had a node rejected on every row."""
        for caller, errors in self._rejected.items():
            is_general = any(error.may_be_general for error in errors.values())
            if self._is_hopeless(caller, rows) and (rows > 1 or is_general):
                raise self._conclusion(caller)

    def _is_hopeless(self, caller: Caller, rows: int) -> bool:
        return caller not in self._answered and len(self._rejected.get(caller, ())) >= rows

    def _conclusion(self, caller: Caller) -> ModelError:
        errors = self._rejected[caller]
        error = errors[min(errors)]
        message = f"{error.brief} on {plural(len(errors), 'row')}, and answered it on none"
        return ModelError(message, error.hint, error.cause)
