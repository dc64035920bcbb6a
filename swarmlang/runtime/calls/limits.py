"""How many requests a server is sent at once: fewer when it says that it is overloaded."""

import asyncio
from collections import deque

# Growth speeds up with each answer in a row. A server at its capacity then refuses about one
# request in twenty, and one that has recovered is back at 32 after about a hundred answers.
_ANSWERS_TO_FULL_SPEED = 200


class Window:
    """A semaphore whose size changes, which asyncio's can't."""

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
