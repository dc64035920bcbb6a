"""Sends one model's requests: within its limits, and again after an outage."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress

from aiolimiter import AsyncLimiter

from swarmlang.contracts import BilledOutageError, Model, Reply, Request, TransientError
from swarmlang.diagnostics import ModelError, OutageError, SwarmError, plural
from swarmlang.runtime.calls.budget import Budget
from swarmlang.runtime.calls.limits import Window
from swarmlang.semantics.tokens import likely_tokens

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 600.0
OUTAGES_TO_STOP = 20
MOST_TRIES_WHILE_BUSY = 30
_LATER = "run the same command again when it is back; finished work is kept"


class Lane:
    """A `TransientError` with a `retry_after`, even of 0, says that the server is overloaded.
    One that was raised from another error says that the connection failed.
    """

    def __init__(
        self,
        model: Model,
        permits: asyncio.Semaphore,
        concurrency: int,
        budget: Budget,
        note: Callable[[str], None],
    ) -> None:
        traits = model.traits
        self._model, self._permits, self._note = model, permits, note
        self._budget = budget
        self._window = Window(min(concurrency, traits.concurrency or concurrency))
        self._rpm = _Rate(traits.rpm) if traits.rpm else None
        self._tpm = _Rate(traits.tpm) if traits.tpm else None
        self._turn = asyncio.Lock()
        self._paused_until = 0.0
        self._reached = self._noted = False
        self._answers = self._outages = 0
        self._fatal: SwarmError | None = None
        self._stopped = asyncio.Event()

    def stop(self, error: SwarmError) -> None:
        """Every request that has not been sent yet fails with `error`."""
        self._fatal = self._fatal or error
        self._stopped.set()
        for rate in filter(None, (self._rpm, self._tpm)):
            rate.forgive()

    def resume(self) -> None:
        if self._fatal:
            self._fatal, self._outages = None, 0
            self._stopped.clear()

    async def send(self, request: Request, most_usd: float) -> Reply:
        """`most_usd` is what the budget has set aside for one try."""
        traits, tries, failures, answers = self._model.traits, 0, 0, self._answers
        while True:
            tries += 1
            try:
                reply = await self._once(request, most_usd)
            except TransientError as error:
                self._reached |= not error.unreachable
                if not self._reached and tries > min(1, traits.retries):
                    self.stop(unreachable := traits.unreachable(error.cause))
                    raise unreachable from error
                # A busy server that answers others is not down: this request only lost its turn.
                busy = error.retry_after is not None and answers != self._answers
                failures += not (busy and traits.retries and tries < MOST_TRIES_WHILE_BUSY)
                answers = self._answers
                if failures > traits.retries:
                    raise self._count(_outage(traits.label, error, tries)) from error
                if self._reached and not self._noted:
                    self._noted = True
                    self._note(f"trying {traits.label} again after {error.cause}")
                wait = min(LONGEST_WAIT, FIRST_WAIT * 2 ** max(0, failures - 1))
                await self._sleep(max(error.retry_after or 0, wait * random.uniform(0.5, 1)))
                if _was_lost(error):
                    self._budget.check_reserved()
            except OutageError as error:
                raise self._count(error) from error
            else:
                self._reached, self._outages = True, 0
                self._answers += 1
                return reply

    async def _once(self, request: Request, most_usd: float) -> Reply:
        tokens = likely_tokens(request.messages, request.tools) if self._tpm else 0
        tokens += request.max_tokens or 0
        await self._window.acquire()
        try:
            await self._take_permit(tokens)
            try:
                reply = await self._model.complete(request)
            except BaseException as error:
                if _was_lost(error):
                    self._budget.forfeit(most_usd)
                raise
            finally:
                self._permits.release()
            self._window.answered()
        except TransientError as error:
            # A server that queues what it can't serve shows its load only by timing out.
            if error.retry_after is not None or isinstance(error.__cause__, TimeoutError):
                self._window.overloaded()
                self._pause(error)
            raise
        except ModelError as error:
            self.stop(error)
            raise
        finally:
            self._window.release()
        if self._tpm:
            self._tpm.spend((reply.input_tokens or 0) + (reply.output_tokens or 0) - tokens)
        return reply

    async def _take_permit(self, tokens: int) -> None:
        """One request at a time waits here, so none saves up its rate for a burst, and a lane
        that is held back leaves the job's permits to other models.
        """
        async with self._turn:
            for rate in (self._rpm, self._tpm):
                if rate and not self._fatal:
                    await rate.paid_off()
            while True:
                await self._permits.acquire()
                if not self._fatal and (pause := self._paused_until - time.monotonic()) <= 0:
                    break
                self._permits.release()
                if self._fatal:
                    raise self._fatal
                await self._sleep(pause)
            if self._rpm:
                self._rpm.spend(1)
            if self._tpm:
                self._tpm.spend(tokens)

    async def _sleep(self, seconds: float) -> None:
        """A job that has stopped doesn't sit out its waits."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()

    def _pause(self, error: TransientError) -> None:
        """The server means all of this model's requests, not only the one that it refused."""
        wait = error.retry_after or 0
        if wait <= LONGEST_RETRY_AFTER:
            self._paused_until = max(self._paused_until, time.monotonic() + wait)
        else:
            message = f"{self._model.traits.label} asks for a wait of {wait / 60:,.0f} minutes"
            self.stop(fatal := ModelError(f"{message}: {error.cause}", _LATER))
            raise fatal from error

    def _count(self, outage: OutageError) -> SwarmError:
        """An outage fails its row. Many in a row stop the job, since the rest would fail too."""
        self._outages += 1
        if self._outages >= OUTAGES_TO_STOP:
            self.stop(ModelError(outage.message, outage.hint))
        return self._fatal or outage


def _was_lost(error: BaseException) -> bool:
    """Whether a request went out and no usable reply came back, so that the server may have
    billed it.
    """
    if isinstance(error, TransientError):
        return error.billed or (error.__cause__ is not None and not error.unreachable)
    return isinstance(error, asyncio.CancelledError | BilledOutageError)


def _outage(label: str, error: TransientError, tries: int) -> OutageError:
    return OutageError(f"{label} failed {plural(tries, 'time')}: {error.cause}", _LATER)


class _Rate:
    """A limit per minute. A request goes first and is paid for after, so a large one isn't held
    back by its own size, and tokens that were not foreseen can be added.
    """

    def __init__(self, per_minute: int) -> None:
        # Servers apply the limit over shorter spans too, so it is spread over seconds. The first
        # second's share and one request come on top of the steady rate, hence the margin.
        self._limiter = AsyncLimiter(per_minute / 62, 1)
        self._owed = 0.0
        self._paying: asyncio.Task[None] | None = None

    def spend(self, amount: int) -> None:
        self._owed += max(0, amount)
        if self._paying is None or self._paying.done():
            self._paying = asyncio.create_task(self._pay())

    def forgive(self) -> None:
        if self._paying:
            self._paying.cancel()

    async def paid_off(self) -> None:
        while self._paying and not self._paying.done():
            await asyncio.wait([self._paying])

    async def _pay(self) -> None:
        while self._owed > 0:
            await self._limiter.acquire(piece := min(self._owed, self._limiter.max_rate))
            self._owed -= piece
