"""An MCP server: on standard input and output, or on loopback with `http`."""

import asyncio
import os
import socket
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel
from starlette.responses import Response

shop = MCPServer("shop")
READS = ToolAnnotations(read_only_hint=True)


class Line(BaseModel):
    item: str
    amount: int = 1


@shop.tool(name="stock.count", annotations=READS)
def count(item: str) -> int:
    """How many of an item are in stock."""
    with Path("served").open("a") as log:
        print(os.getpid(), file=log)
    if item != "nail":
        raise ToolError(f"we don't sell {item}")
    return 42


@shop.tool(annotations=READS)
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@shop.tool(annotations=READS)
def credentials(ctx: Context) -> str:
    return ctx.request_context.request.headers["authorization"]


@shop.tool(annotations=READS)
async def hang() -> str:
    await asyncio.Event().wait()
    return ""


@shop.tool(annotations=READS)
def crash() -> str:
    os._exit(1)


@shop.tool(annotations=ToolAnnotations(destructive_hint=True))
def clear_stock() -> str:
    return "cleared"


@shop.tool()
def drop_orders() -> str:
    return "dropped"


@shop.tool(annotations=ToolAnnotations(title="Refund", read_only_hint=False))
def refund() -> str:
    return "refunded"


@shop.tool(annotations=ToolAnnotations(destructive_hint=False))
def order(lines: list[Line], gift: Line | None = None, tags: dict[str, str] | None = None) -> str:
    with Path("ordered").open("a") as log:
        print(len(lines), file=log)
    return "ordered"


async def behind_a_gateway(scope, receive, send):
    """While a file `down` exists, the gateway answers in the shop's place."""
    down = scope["type"] == "http" and Path("down").exists()
    await (Response("<html>", 503) if down else app)(scope, receive, send)


if sys.argv[1:] == ["http"]:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = shop.streamable_http_app()
    uvicorn.Server(uvicorn.Config(behind_a_gateway, log_level="error")).run([listener])
else:
    shop.run()
