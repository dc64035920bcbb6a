"""Threads whose jobs can be called off.

Compiled code hears no signal, so jobs call it for a fraction of a second at a time, and pass a
`checkpoint` between calls.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from numba.core import event

_called_off: ContextVar[threading.Event | None] = ContextVar("called_off", default=None)


@contextmanager
def thread_map(threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` on that many threads. Leaving it, as on Ctrl-C, ends the jobs that are left."""
    called_off = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=_called_off.set, initargs=(called_off,))
    with event.install_listener("numba:compile", _WhileCompiling()):
        try:
            yield pool.map
        finally:
            called_off.set()
            pool.shutdown(cancel_futures=True)


def checkpoint() -> None:
    """End this thread's job if nobody waits for it any more."""
    if (called_off := _called_off.get()) and called_off.is_set():
        raise _CalledOff


class _CalledOff(BaseException):
    """Not an `Exception`, which numba's compiler would take for an error in the code."""


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """The first job compiles the simulator, which takes seconds."""

    def on_start(self, _: event.Event) -> None:
        checkpoint()

    def on_end(self, _: event.Event) -> None:
        pass
