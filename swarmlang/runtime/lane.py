"""Sends one model's requests: within its limits, and again after an outage."""

import asyncio
import random
import time

from aiolimiter import AsyncLimiter

from swarmlang.contracts import Model, Reply, Request, TransientError
from swarmlang.diagnostics import ModelError, OutageError, plural
from swarmlang.semantics.tokens import likely_tokens

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 600.0
OUTAGES_TO_STOP = 20


class Lane:
    def __init__(self, model: Model, permits: asyncio.Semaphore) -> None:
        traits = model.traits
        self._model, self._permits = model, permits
        self._own_permits = asyncio.Semaphore(traits.concurrency or 1 << 30)
        # Servers apply a limit per minute over shorter spans too, so it is spread over seconds.
        self._rpm = _per_second(traits.rpm)
        self._tpm = _per_second(traits.tpm)
        self._paused_until = 0.0
        self._reached = False
        self._outages = 0
        self._fatal: ModelError | None = None

    async def send(self, request: Request) -> Reply:
        traits, tries = self._model.traits, 0
        while True:
            tries += 1
            try:
                reply = await self._once(request)
            except TransientError as error:
                self._reached |= not error.unreachable
                if not self._reached and tries > min(1, traits.retries):
                    self._fatal = traits.unreachable(error.cause)
                    raise self._fatal from error
                if tries > traits.retries or (error.retry_after or 0) > LONGEST_RETRY_AFTER:
                    raise self._give_up(error, tries) from error
                await self._back_off(error, tries)
            else:
                self._reached, self._outages = True, 0
                return reply

    async def _once(self, request: Request) -> Reply:
        async with self._own_permits:
            if self._rpm:
                await self._rpm.acquire()
            if self._tpm:
                await _acquire(
                    self._tpm, likely_tokens(request.messages) + (request.max_tokens or 0)
                )
            async with self._permits:
                while (pause := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                if self._fatal:
                    raise self._fatal
                try:
                    return await self._model.complete(request)
                except ModelError as error:
                    self._fatal = error
                    raise

    async def _back_off(self, error: TransientError, tries: int) -> None:
        if error.retry_after is not None:
            # The server means all of this model's requests, not only the one that it refused.
            self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)
        wait = min(LONGEST_WAIT, FIRST_WAIT * 2 ** (tries - 1)) * random.uniform(0.5, 1)
        await asyncio.sleep(wait if error.retry_after is None else error.retry_after)

    def _give_up(self, error: TransientError, tries: int) -> Exception:
        message = f"{self._model.traits.label} failed {plural(tries, 'time')}: {error.cause}"
        hint = "run the same command again when it is back; finished work is kept"
        self._outages += 1
        if self._outages < OUTAGES_TO_STOP:
            return OutageError(message, hint)
        self._fatal = self._fatal or ModelError(message, hint)
        return self._fatal


def _per_second(per_minute: int | None) -> AsyncLimiter | None:
    if per_minute is None:
        return None
    burst = max(1, per_minute // 60)
    return AsyncLimiter(burst, 60 * burst / per_minute)


async def _acquire(limiter: AsyncLimiter, amount: float) -> None:
    """Takes more than the limiter holds at once, a piece at a time."""
    while amount > 0:
        await limiter.acquire(piece := min(amount, limiter.max_rate))
        amount -= piece
