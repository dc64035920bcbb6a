"""Connections to MCP servers: one to each, opened on first use and kept while the event loop
runs.
"""

import asyncio
import os
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import IO, Any

from swarmlang.contracts import Tool
from swarmlang.diagnostics import OutageError, SwarmError
from swarmlang.extras import require
from swarmlang.ir.graph import McpServer
from swarmlang.semantics.values import to_json

MAX_PAGES = 100

_open: dict[tuple[asyncio.AbstractEventLoop, McpServer, Path], "Connection"] = {}


async def connect(server: McpServer, folder: Path) -> "Connection":
    """The server's connection; a new one where the last was lost."""
    key = (asyncio.get_running_loop(), server, folder.resolve())
    if (connection := _open.get(key)) is None or connection.is_lost:
        connection = _open[key] = Connection(server, folder)
        connection.task.add_done_callback(lambda _: _open.get(key) is connection and _open.pop(key))
    await connection.opened()
    return connection


class Connection:
    """The library's client must be left by the task that entered it, so it gets a task of its own.

    An event loop cancels its tasks as it ends, which stops the server's process.
    """

    def __init__(self, server: McpServer, folder: Path) -> None:
        self._mcp = require("mcp", "mcp")
        self._server, self._folder = server, folder / server.folder
        self._secrets = {
            name: self._variable(name) for name in (*server.env, server.api_key_env) if name
        }
        self.tools: list[Tool] = []
        self._client: Any = None
        self._cause = "it was closed"
        self._settled, self._lost = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._hold())

    @property
    def is_lost(self) -> bool:
        return self._lost.is_set()

    async def opened(self) -> None:
        await self._settled.wait()
        if self._client is None:
            hint = "check its address and key" if self._server.url else "try the command by itself"
            raise SwarmError(f"can't use the MCP server `{self._server}`: {self._cause}", hint)

    async def call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result as text, and whether it is an error. No answer at all is an outage."""
        try:
            async with asyncio.timeout(self._server.timeout):
                result = await self._client.call_tool(name, arguments)
        except TimeoutError:
            raise self._outage(name, f"no result after {self._server.timeout:g} s") from None
        except Exception as error:
            refused = isinstance(error, self._mcp.MCPError) and not self.is_lost
            if refused and getattr(error, "code", None) != self._mcp.types.CONNECTION_CLOSED:
                return self._redacted(str(error)), True
            self._lost.set()
            raise self._outage(name, _cause_of(error)) from error
        parts = [_text_of(block) for block in result.content]
        if not parts and result.structured_content is not None:
            parts = [to_json(result.structured_content)]
        return self._redacted("\n\n".join(parts) or "No result."), bool(result.is_error)

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    async with asyncio.timeout(self._server.timeout):
                        client = await stack.enter_async_context(self._new_client(log))
                        self.tools = await _list_tools(client)
                    self._client = client
                    self._settled.set()
                    with suppress(asyncio.CancelledError):
                        await self._lost.wait()
            except Exception as error:
                log.seek(0)
                said = "".join(
                    f"; it said: {line[:300]}" for line in log.read().split("\n")[-2:] if line
                )
                self._cause = self._redacted(_cause_of(error) + said)
            finally:
                self._lost.set()
                self._settled.set()

    def _new_client(self, log: IO[str]) -> Any:
        mcp, server = self._mcp, self._server
        if server.url:
            bearer = require("mcp.client.oauth", "mcp").BearerAuth
            auth = bearer(self._secrets[server.api_key_env]) if server.api_key_env else None
            return mcp.Client(server.url, auth=auth, keep_open_on_network_error=True)
        program, *arguments = server.command
        parameters = mcp.StdioServerParameters(
            command=sys.executable if program == "python" else program,
            args=arguments,
            env=self._secrets,
            cwd=self._folder,
        )
        return mcp.Client(mcp.stdio_client(parameters, errlog=log))

    def _variable(self, name: str) -> str:
        if not (value := os.environ.get(name, "").strip()):
            message = f"the MCP server `{self._server}` needs {name}, which is not set"
            raise SwarmError(message, f"set it, as in `export {name}=...`")
        return value

    def _redacted(self, text: str) -> str:
        """Whatever comes back goes on to a model, the cache and the terminal."""
        for name, value in self._secrets.items():
            text = text.replace(value, f"[{name}]") if len(value) >= 8 else text
        return text

    def _outage(self, tool: str, cause: str) -> OutageError:
        message = f"the MCP server `{self._server}` did not answer `{tool}`: {cause}"
        return OutageError(self._redacted(message), "run the same command again when it is back")


async def _list_tools(client: Any) -> list[Tool]:
    tools, cursor = list[Tool](), None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += [Tool(tool.name, tool.description or "", tool.input_schema) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools is past the limit of {MAX_PAGES} pages")


def _text_of(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    if text is None:
        return str(getattr(block, "uri", None) or f"[{block.type} content was left out]")
    return str(text)


def _cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "it did not answer within its `timeout`"
    return str(error) or type(error).__name__
