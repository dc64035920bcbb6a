"""Serves a swarm over HTTP and as an MCP tool. Keyword arguments are those of `Settings`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from swarmlang.extras import require
from swarmlang.serve.settings import Settings

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from swarmlang.api.spec import Spec

__all__ = ["Settings", "create_app", "serve", "serve_stdio"]


def create_app(spec: Spec, **settings: Any) -> Starlette:
    """Builds an ASGI application, for a server that runs its lifespan."""
    checked = Settings(**settings)
    app: Starlette = require("swarmlang.serve.app", "serve").build(spec.loaded, checked)
    return app


def serve(
    spec: Spec, *, on_ready: Callable[[str], None] = lambda url: None, **settings: Any
) -> None:
    """Serves until the process is interrupted. `on_ready` gets the URL."""
    checked = Settings(**settings)
    require("swarmlang.serve.transports", "serve").listen(spec.loaded, checked, on_ready)


def serve_stdio(spec: Spec, **settings: Any) -> None:
    """Speaks MCP on standard input and output until the input ends."""
    checked = Settings(**settings)
    require("swarmlang.serve.transports", "serve").on_stdio(spec.loaded, checked)
