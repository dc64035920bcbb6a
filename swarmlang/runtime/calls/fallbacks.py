"""Sends a request on to the next model of a `fallback(...)` while the one before it is down."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from swarmlang.contracts import Message, Provider, RejectedError, Reply, Request, TransientError
from swarmlang.diagnostics import OutageError, SwarmError
from swarmlang.ir.types import TEXT

FIRST_REST, LONGEST_REST = 5.0, 60.0
"""The seconds for which a model that is down is left alone. They double each time."""
LONGEST_WAIT, LONGEST_WAIT_FOR_RATE = 5.0, 60.0
"""A request goes to the next model sooner than wait longer, as a server may ask it to."""


def gives_way(request: Request, error: TransientError, is_last_try: bool = False) -> bool:
    """Whether a request should go to its next model now. A passing rate limit is no outage."""
    if not request.has_fallback:
        return False
    if error.rate_limited:
        return (error.retry_after or 0) > LONGEST_WAIT_FOR_RATE
    return is_last_try or error.timed_out or (error.retry_after or 0) > LONGEST_WAIT


class _DownError(SwarmError):
    """An outage that the next model makes up for, and that so fails no row and stops no job."""


@dataclass
class _Health:
    answers: int = 0
    rest: float = 0
    """Above 0 while the model is down."""
    resting_until: float = 0
    is_being_tried: bool = False


class Fallbacks:
    def __init__(
        self,
        routes: Mapping[str, Sequence[str]],
        models: Mapping[str, Provider],
        note: Callable[[str], None],
    ) -> None:
        """`routes` has, for each `fallback(...)`, the names of the models to ask in turn."""
        self.routes, self._models, self._note = routes, models, note
        self._health = defaultdict[str, _Health](_Health)

    def can_do_without(self, name: str) -> bool:
        """Whether a job may start while this model can't be reached."""
        return any(len(r) > 1 and name in (own, *r) for own, r in self.routes.items())

    async def call(
        self, name: str, request: Request, ask: Callable[[str, Request], Awaitable[Reply]]
    ) -> Reply:
        """Each model is asked under its own name, so it has its own cache, limits and price."""
        route = self.routes[name]
        if len(route) == 1:
            return await ask(route[0], request)
        for place, member in enumerate(route):
            with suppress(_DownError):  # the last has no fallback, so it raises as any model does
                reply = await ask(member, self._for(route, place, request))
                break
        if reply.reasoning is not None:
            reply = reply._replace(reasoning=[place, reply.reasoning])
        return reply._replace(fallback=self._models[member].spec.name) if place else reply

    def _for(self, route: Sequence[str], place: int, request: Request) -> Request:
        """The request as one of the models gets it. None can read another's reasoning."""

        def own(turn: Message) -> Message:
            by, reasoning = turn.reasoning or (place, None)
            return turn._replace(reasoning=reasoning if by == place else None)

        first, this = (self._models[route[at]].traits for at in (0, place))
        is_typed_loop = first.types_beside_tools and request.tools and not request.must_answer
        if is_typed_loop and not this.types_beside_tools:
            request = request._replace(reply_type=TEXT, stated_type=request.reply_type)
        return request._replace(
            messages=tuple(map(own, request.messages)),
            has_fallback=place < len(route) - 1,
            is_fallback=place > 0,
        )

    @contextmanager
    def watching(self, name: str) -> Iterator[None]:
        """Surrounds the sending of a request that has a fallback.

        A model is down once a request has failed while no other was answered. It is then left
        alone, but for one request after each rest, which shows whether it is back.
        """
        health, label = self._health[name], self._models[name].traits.label
        answers, is_trial = health.answers, bool(health.rest)
        if is_trial and (health.is_being_tried or time.monotonic() < health.resting_until):
            raise _DownError(f"{label} is down, and was not asked")
        health.is_being_tried = is_trial
        try:
            yield
        except RejectedError:
            raise
        except OutageError as error:
            if health.answers == answers and (is_trial or not health.rest):
                if not is_trial:
                    self._note(f"{label} is down, so its fallback answers until it is back")
                health.rest = min(LONGEST_REST, 2 * health.rest or FIRST_REST)
                health.resting_until = time.monotonic() + health.rest
            raise _DownError(error.brief, cause=error.cause) from error
        else:
            if health.rest:
                self._note(f"{label} is back")
            health.answers, health.rest = health.answers + 1, 0
        finally:
            if is_trial:
                health.is_being_tried = False
