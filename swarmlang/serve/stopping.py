"""Lets a server clean up before a signal ends its process."""

import asyncio
import signal
import threading
from collections.abc import Awaitable

from swarmlang.runtime.tools.mcp import disconnect


async def stoppable(work: Awaitable[None], *signals: signal.Signals) -> None:
    """One of `signals` cancels `work`, and has its usual effect once that has ended."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        return await work
    loop, task, caught = asyncio.get_running_loop(), asyncio.current_task(), list[int]()
    assert task

    def stop(number: int, frame: object) -> None:
        if not caught:
            caught.append(number)
            loop.call_soon_threadsafe(task.cancel)

    usual = {number: signal.signal(number, stop) for number in signals}
    try:
        await work
    except asyncio.CancelledError:
        if not caught:
            raise
        await disconnect()
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    for first in caught:
        signal.raise_signal(first)
    return None
