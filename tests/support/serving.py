"""A swarm that is served from a thread, on a real port of loopback."""

import socket
import threading
from contextlib import contextmanager

import httpx2
import pytest

from swarmlang.serve import create_app

PATIENCE = 60


def client_of(url):
    return httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False)


@contextmanager
def served(spec, **settings):
    """Yields a client of the server."""
    uvicorn = pytest.importorskip("uvicorn")
    config = uvicorn.Config(create_app(spec, **settings), ws="none", log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as port:
        running = uvicorn.Server(config)
        thread = threading.Thread(target=running.run, args=([port],), daemon=True)
        thread.start()
        try:
            with client_of(f"http://127.0.0.1:{port.getsockname()[1]}") as client:
                yield client
        finally:
            running.should_exit = True
            thread.join(PATIENCE)
