"""Chooses `max_tokens` for requests that have none: `max_usd` is hard only if replies are bounded.

A low cap sets little money aside, so many calls can be in flight. A high one lets a model reason.
So a model's cap starts low, and once that proves too low it follows the length of its replies.
"""

import asyncio
from collections.abc import Awaitable, Callable

from swarmlang.contracts import Provider, RejectedError, Reply, Request
from swarmlang.diagnostics import BudgetError, OutageError
from swarmlang.runtime.calls.ledger import Ledger

# Round thousands, since some models stop at 32,000 or 64,000.
CAPS = (4096, 8_000, 16_000, 32_000, 64_000, 128_000)
FIRST_CAP = CAPS[0]
_FOR_REASONING = 32_000
_FOR_A_FULL_CONTEXT = 256
_HEADROOM = 3
"""A cap is this many times the longest reply so far, so that few replies are cut off."""
_STEP = 64
_SHARE_AT_RISK = 1 / 8


class Caps:
    """What is known of the length of one model's replies."""

    def __init__(self, model: Provider, most_usd: Callable[[Request], float]) -> None:
        self._model, self._most_usd = model, most_usd
        self._longest, self._ceiling = 0, CAPS[-1]
        self._scouts: asyncio.Semaphore | None = None
        self._has_answered = False

    def likely(self, request: Request) -> int:
        """The cap of its first try, where there is money for that."""
        effort = request.reasoning or getattr(self._model.spec, "reasoning", None)
        wanted = _HEADROOM * self._longest
        if effort not in (None, "none", "minimal"):
            wanted = max(wanted, _FOR_REASONING)
        return min(_at_least(wanted), self._ceiling)

    async def cautiously(
        self, request: Request, max_usd: float, ask: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Stakes only a share of the limit until the model has answered once.

        Its first replies may all be cut off, or cost more than they should.
        """
        if not self._has_answered:
            if self._scouts is None:
                stake = self._most_usd(request) or max_usd * 1e-9
                self._scouts = asyncio.Semaphore(max(1, int(max_usd * _SHARE_AT_RISK / stake)))
            async with self._scouts:
                if not self._has_answered:
                    reply = await ask()
                    self._has_answered |= not reply.error
                    return reply
        return await ask()

    async def reply(
        self, request: Request, ledger: Ledger, pay: Callable[[Request, bool], Awaitable[Reply]]
    ) -> Reply:
        """A reply that no cap has cut off. `pay` is told where the cap may be too high."""
        # The caps that have cut the reply off, and that the server would not take.
        cap, too_few, too_many = self.likely(request), 0, 0
        while True:
            least = too_few + _STEP if too_few else min(cap, FIRST_CAP)
            cap = max(least, self._affordable(request, cap, ledger))
            lower = [n for n in (_FOR_A_FULL_CONTEXT, *CAPS) if too_few < n < cap]
            may_be_too_high = cap > FIRST_CAP
            try:
                reply = await pay(request._replace(max_tokens=cap), may_be_too_high)
            except RejectedError:  # few models can write as much as the highest cap
                if not may_be_too_high:
                    raise
                reply = Reply("", "too long")
            except BudgetError as error:
                if cap > max(least, self._affordable(request, cap, ledger)):
                    continue  # other calls were paid while this one waited
                if too_few:
                    message = f"{self._passed(request, too_few)}, and {error.brief}"
                    raise BudgetError(message, error.hint) from None
                raise
            if reply.finish == "too long" and lower:
                cap, too_many = lower[-1], cap
                continue
            if reply.finish != "too long" and too_many > cap >= FIRST_CAP:
                self._ceiling = min(self._ceiling, cap)
            if reply.finish == "cut off":
                too_few, self._longest = cap, max(self._longest, cap)
                cap = _at_least(max(_FOR_REASONING, 4 * cap))
                if cap > too_few and not too_many:
                    continue
            elif not (too_few and reply.finish == "too long"):
                if cap > FIRST_CAP:
                    self._longest = max(self._longest, reply.output_tokens or 0)
                return reply
            # It was cut off by the budget and not by the spec, so it has no score.
            raise OutageError(
                f"{self._passed(request, too_few)}, and it can't be given more",
                "to count such a reply as no answer, give the model a `max_tokens` of its own",
            )

    def _affordable(self, request: Request, cap: int, ledger: Ledger) -> int:
        """The cap, or as much of it as the money that is left pays for."""
        if cap <= FIRST_CAP:
            return cap
        usd, left = self._most_usd(request._replace(max_tokens=cap)), ledger.usd_left
        if usd <= left:
            return cap
        prompt = self._most_usd(request._replace(max_tokens=1))
        return int(cap * (left - prompt) / (usd - prompt)) // _STEP * _STEP

    def _passed(self, request: Request, tokens: int) -> str:
        return (
            f"{self._model.traits.label} passed the {tokens:,} tokens that `max_usd` "
            f"allowed `{request.draw.node}`"
        )


def _at_least(tokens: int) -> int:
    return next((cap for cap in CAPS if cap >= tokens), CAPS[-1])
