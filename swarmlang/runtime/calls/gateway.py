"""The one way from a node to a model: through the budget, the cache and the model's lane."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from swarmlang.contracts import Model, Progress, Reply, Request
from swarmlang.diagnostics import ModelError, OutageError, SwarmError
from swarmlang.ir.types import Type
from swarmlang.runtime.calls.budget import Budget
from swarmlang.runtime.calls.store import Cache, Journal, Store, StoreError
from swarmlang.runtime.calls.lane import Lane
from swarmlang.runtime.concurrency import InFlight
from swarmlang.runtime.tracing.tracer import CallRecord, Tracer
from swarmlang.semantics.tokens import most_tokens
from swarmlang.semantics.values import digest

if TYPE_CHECKING:
    from swarmlang.runtime.scheduler import Elsewhere

MAX_TOKENS_UNDER_MAX_USD = (4096, 256)
"""A dollar limit is hard only if replies are bounded, so this applies where the spec sets none.

The second is for a prompt that leaves no room for the first in the model's context.
"""


class Gateway:
    """One job has one, so it also holds what all the job's runners share."""

    def __init__(
        self,
        models: Mapping[str, Model],
        *,
        budget: Budget,
        cache: Cache | None = None,
        remember: bool = False,
        offline: bool = False,
        concurrency: int = 32,
        progress: Progress | None = None,
        tracer: Tracer | None = None,
    ) -> None:
        """With `remember`, a request that repeats is made and counted once."""
        self.models, self.budget, self.cache = models, budget, cache
        self.concurrency, self.tracer = concurrency, tracer
        self.journal: Journal | None = None
        """Keeps the calls of unfinished rows, where there is no cache."""
        self.cluster: Elsewhere | None = None
        self.paid_calls = 0
        self.paid_usd: float | None = 0.0
        self.checks: list[Callable[[], Awaitable[None]]] = []
        """Each raises where something that the job needs is missing."""
        self._remember, self.offline = remember, offline
        self.progress = progress or Progress()
        permits = asyncio.Semaphore(concurrency)
        self._lanes = {
            name: Lane(model, permits, concurrency, budget, self.progress.note)
            for name, model in models.items()
        }
        self._in_flight = InFlight[Reply]()
        self._preparing: asyncio.Task[None] | None = None
        self._prepared = False
        self._capped: set[str] = set()
        if budget.limits_usd:
            self.need_prices("`max_usd`")
            self._capped = {name for name, model in models.items() if model.price(0, 1_000)}

    def need_prices(self, reader: str) -> None:
        for model in self.models.values():
            if model.price(1, 1) is None:
                raise ModelError(
                    f"{reader} needs the price of {model.traits.label}, which is unknown",
                    "give it in dollars per million tokens: price = { input = 0.15, output = 0.6 }",
                )

    def stop(self, error: SwarmError) -> None:
        """No call is paid for from here on, since its reply could not be kept."""
        for lane in self._lanes.values():
            lane.stop(error)

    def resume(self) -> None:
        """Tries again the models that were given up on: a server has to outlive their outages."""
        for lane in self._lanes.values():
            lane.resume()

    async def call(self, name: str, request: Request) -> Reply:
        traits = self.models[name].traits
        if request.max_tokens is None and traits.max_tokens:
            request = request._replace(max_tokens=traits.max_tokens)
        if request.max_tokens is not None or name not in self._capped:
            return await self._traced(name, request)
        for most in MAX_TOKENS_UNDER_MAX_USD:
            reply = await self._traced(name, request._replace(max_tokens=most))
            if reply.finish != "too long":
                break
        if reply.finish == "cut off":  # by the budget and not by the spec, so it has no score
            raise OutageError(
                f"{traits.label} passed the {most:,} tokens that `max_usd` "
                f"allows `{request.draw.node}`; give the model a `max_tokens` of its own",
                "a model that reasons needs tens of thousands",
            )
        return reply

    async def _traced(self, name: str, request: Request) -> Reply:
        call = self._shared if self._remember else self._charged
        if self.tracer is None:
            return await call(name, request, None)
        with self.tracer.call(name, request) as record:
            record.reply = await call(name, request, record)
            return record.reply

    def key(self, name: str, request: Request) -> str:
        """Two calls with the same key are the same call."""
        identity = self.models[name].traits.identity or name
        return digest([identity, _type_name(request.reply_type), request[0], *request[2:6]], 16)

    async def _shared(self, name: str, request: Request, record: CallRecord | None) -> Reply:
        key = self.key(name, request)
        return await self._in_flight.share(key, partial(self._charged, name, request, record, key))

    async def _charged(
        self, name: str, request: Request, record: CallRecord | None, key: str | None = None
    ) -> Reply:
        model, budget = self.models[name], self.budget
        if budget.has_counted(key):
            return await self._answer(name, request, record, key, most_usd=None)
        most = 0.0
        if budget.limits_usd:
            bound = model.price(
                most_tokens(request.messages, request.tools), request.max_tokens or 0
            )
            most = math.inf if bound is None else bound
        await budget.reserve(key, most)
        usd: float | None = 0.0
        try:
            reply = await self._answer(name, request, record, key, most)
            usd = reply.usd
            return reply
        except BaseException:
            budget.forget(key)
            raise
        finally:
            budget.settle(most, usd)

    async def _answer(
        self,
        name: str,
        request: Request,
        record: CallRecord | None,
        key: str | None,
        most_usd: float | None,
    ) -> Reply:
        """`most_usd` is None for a request that has been counted before."""
        model = self.models[name]
        traits = model.traits
        store: Store | None = self.cache if traits.identity else None
        if self.journal and traits.identity:
            store, key = self.journal, request.draw.row + self.key(name, request)
        if store and key and (stored := store.get(key)):
            return _priced(Reply(**stored), model)
        if self.offline and traits.identity:
            message = f"the cache has no reply from {traits.label} for `{request.draw.node}`"
            raise ModelError(message, "run it once without --offline")
        if not self._prepared:
            self._preparing = self._preparing or asyncio.create_task(self.prepare())
            await self._preparing
        reply = await self._lanes[name].send(request, most_usd or 0)
        if most_usd is not None:
            self._count_paid(reply, record)
        try:
            earlier = store and key and store.put(key, reply._asdict())
        except StoreError as error:
            self.stop(error)
            raise
        return Reply(**earlier) if earlier else reply

    def _count_paid(self, reply: Reply, record: CallRecord | None) -> None:
        self.paid_calls += 1
        known = self.paid_usd is not None and reply.usd is not None
        self.paid_usd = (self.paid_usd or 0) + (reply.usd or 0) if known else None
        self.progress.spent(self.paid_calls, self.paid_usd)
        if record:
            record.paid = True

    async def prepare(self) -> None:
        """Before the first call is paid for, makes sure that the job has all that it needs."""
        for check in self.checks:
            await check()
        for model in self.models.values():
            await model.prepare(probe=len(self.models) > 1)
        self._prepared = True


def _priced(reply: Reply, model: Model) -> Reply:
    """A stored reply keeps its cost, unless it had none and the model has got a price since."""
    if reply.usd is None and reply.input_tokens is not None and reply.output_tokens is not None:
        return reply._replace(usd=model.price(reply.input_tokens, reply.output_tokens))
    return reply


_type_name = lru_cache(maxsize=1024)(Type.__str__)
