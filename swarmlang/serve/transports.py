"""Opens the port, and serves until the process is told to stop."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable

import uvicorn

from swarmlang.api.loading import Loaded
from swarmlang.api.waiting import wait
from swarmlang.diagnostics import SwarmError
from swarmlang.serve.app import build
from swarmlang.serve.settings import Settings
from swarmlang.serve.stopping import stoppable

GRACE_SECONDS = 30
"""How long requests that are under way get to finish."""


def listen(loaded: Loaded, settings: Settings, on_ready: Callable[[str], None]) -> None:
    """The port and the lifespan are opened here, since uvicorn would only log their errors."""
    app = build(loaded, settings)
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=GRACE_SECONDS
    )

    async def serve(port: socket.socket) -> None:
        async with app.router.lifespan_context(app):
            host, number = port.getsockname()[:2]
            on_ready(f"http://[{host}]:{number}" if ":" in host else f"http://{host}:{number}")
            await uvicorn.Server(config).serve([port])
            # uvicorn ends by raising its signal again, which must cancel this and not the cleanup.
            await asyncio.sleep(0)

    with _bind(settings) as port:
        wait(stoppable(serve(port), signal.SIGTERM))


def _bind(settings: Settings) -> socket.socket:
    host = "127.0.0.1" if settings.host.lower() == "localhost" else settings.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        port = socket.create_server((host, settings.port), family=family)
    except OSError as error:
        number = error.errno or 0  # below zero where a name did not resolve
        cause = os.strerror(number) if number > 0 else "there is no such address"
        raise SwarmError(
            f"can't listen on {host}, port {settings.port}: {cause}",
            "choose another with --host or --port",
        ) from None
    # asyncio does this only for sockets that it made itself. Without it each reply waits 40 ms.
    port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return port
