"""Limits on how many requests a server is sent: at once, and in a minute."""

import asyncio
import time
from collections import deque

# Growth speeds up with each answer in a row. A server at its capacity then refuses about one
# request in twenty, and one that has recovered is back at 32 after about a hundred answers.
_ANSWERS_TO_FULL_SPEED = 200


class AdaptiveLimit:
    """A semaphore that shrinks when the server is overloaded, and grows as it answers."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._size = float(most)
        self._taken = self._streak = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> None:
        if not self._waiting and self._taken + 1 <= self._size:
            self._taken += 1
            return
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # its turn had just come
                self.release()
            raise

    def release(self) -> None:
        self._taken -= 1
        while self._waiting and self._taken + 1 <= self._size:
            if not (turn := self._waiting.popleft()).cancelled():
                self._taken += 1
                turn.set_result(None)

    def answered(self) -> None:
        self._streak += 1
        self._size = min(self._most, self._size + min(1, self._streak / _ANSWERS_TO_FULL_SPEED))

    def overloaded(self) -> None:
        """Each refusal gives up one place, so the size falls to what the server accepted."""
        self._streak = 0
        self._size = max(1.0, self._size - 1)

    @property
    def is_lowest(self) -> bool:
        return self._size < 2


class Rate:
    """A limit per minute. A request is charged after it is sent, so its own size never holds it."""

    def __init__(self, per_minute: int | None) -> None:
        # Servers apply the limit over shorter spans too, so it is spread over seconds. The first
        # second's share and one request come on top of the steady rate, hence the margin.
        self._seconds_each = 62 / per_minute if per_minute else 0.0
        self.ready = 0.0
        """When the next request may go, on the clock of `time.monotonic`."""

    def spend(self, amount: int) -> None:
        if self._seconds_each and amount > 0:
            self.ready = max(self.ready, time.monotonic() - 1) + amount * self._seconds_each
