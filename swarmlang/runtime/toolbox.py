"""Carries out the tool calls of one op."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from swarmlang.contracts import Draw, Tool
from swarmlang.diagnostics import OutageError, SwarmError, listing, suggest
from swarmlang.ir.graph import GraphTool, McpServer, Op
from swarmlang.runtime.gateway import Gateway
from swarmlang.runtime.mcp_client import connect, not_cached, tools_of
from swarmlang.runtime.results import ToolUse
from swarmlang.runtime.scheduler import Runner
from swarmlang.runtime.together import InFlight, gather
from swarmlang.runtime.tool_arguments import unknown_arguments
from swarmlang.runtime.tool_calls import MAX_CALLS_PER_TURN, Call, clipped, describe_tool
from swarmlang.runtime.worker import RowState
from swarmlang.semantics.coercion import MisfitError, OwnFiles, coerce, fold
from swarmlang.semantics.schema import json_schema
from swarmlang.semantics.templates import render
from swarmlang.semantics.values import File, digest, seed_of
from swarmlang.semantics.wiring import Wiring

Action = Callable[[Call, int, RowState, OwnFiles], Awaitable[ToolUse]]
"""Carries out a call, given the seed that makes it a draw of its own."""


class Toolbox:
    def __init__(self, op: Op, gateway: Gateway, folder: Path) -> None:
        self._op, self._gateway, self._folder = op, gateway, folder
        self._actions: dict[str, Action] = {
            tool.name: _Graph(tool, gateway, folder).run for tool in op.tools
        }
        self._remote: list[Tool] | None = None
        self._in_flight = InFlight[dict[str, Any]]()
        self._listing = asyncio.Lock()
        self._permits = asyncio.Semaphore(gateway.concurrency)

    async def offer(self, files: OwnFiles) -> tuple[Tool, ...]:
        async with self._listing:
            if self._remote is None:
                self._remote = await self._list_servers()
        return (*(describe_tool(tool, files.names) for tool in self._op.tools), *self._remote)

    async def use(
        self, state: RowState, files: OwnFiles, calls: list[Call], draw: Draw
    ) -> list[ToolUse]:
        """One turn's calls, at once. What the model got wrong goes back to it as an error."""

        async def one(index: int, call: Call) -> ToolUse:
            if index >= MAX_CALLS_PER_TURN:
                return _failed(call, f"one turn may make at most {MAX_CALLS_PER_TURN} calls")
            if call.name not in self._actions:
                return _failed(call, f"there is no such tool, only {listing(self._actions)}")
            if call.problem:
                return _failed(call, call.problem)
            return await self._actions[call.name](call, seed_of(*draw, index), state, files)

        return await gather([one(index, call) for index, call in enumerate(calls)])

    async def _list_servers(self) -> list[Tool]:
        offered, actions = [], dict(self._actions)
        for server in self._op.servers:
            tools = {
                tool.name: tool for tool in await tools_of(server, self._folder, self._gateway)
            }
            if missing := [name for name in server.only or () if name not in tools]:
                message = f"the MCP server `{server}` has no tool {listing(missing)}"
                raise SwarmError(message, suggest(missing[0], tools, "tools"))
            # In a fixed order, since the list is part of what the cache knows a request by.
            for name in sorted(set(server.only or tools)):
                # MCP allows more in a name than Chat Completions does.
                shown = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]
                if shown in actions:
                    hint = "leave one out, with mcp(..., only = [...])"
                    raise SwarmError(f"`{self._op.name}` has two tools called `{shown}`", hint)
                actions[shown] = partial(self._call_server, server, tools[name])
                # MCP lets a schema leave `properties` out, and OpenAI doesn't.
                schema = {"properties": {}, **tools[name].parameters}
                offered.append(Tool(shown, tools[name].about, schema))
        self._actions = actions
        return offered

    async def _call_server(
        self, server: McpServer, tool: Tool, call: Call, seed: int, state: RowState, files: OwnFiles
    ) -> ToolUse:
        if problem := unknown_arguments(call.arguments, tool.parameters):
            return _failed(call, problem)
        cache, name = self._gateway.cache, tool.name
        key = digest(["mcp", server.server, server.folder, name, call.arguments, seed], 16)

        async def call_and_store() -> dict[str, Any]:
            if self._gateway.offline:
                raise not_cached(server, f"result of `{name}`")
            async with self._permits:
                try:
                    connection = await connect(server, self._folder)
                except SwarmError as error:  # it was up when its tools were listed
                    raise OutageError(error.message, error.hint) from error
                started = time.perf_counter()
                text, failed = await connection.call(name, call.arguments)
            entry = {
                "text": clipped(text),
                "failed": failed,
                "seconds": time.perf_counter() - started,
            }
            return (cache and cache.put(key, entry)) or entry

        if cache:
            stored = cache.get(key) or await self._in_flight.share(key, call_and_store)
        else:
            stored = await call_and_store()
        if stored["failed"]:
            return _failed(call, stored["text"])._replace(seconds=stored["seconds"])
        return ToolUse(call.name, call.arguments, stored["text"], seconds=stored["seconds"])


class _Graph:
    """An op or an agent as a tool. It runs on the same scheduler as the swarm."""

    def __init__(self, tool: GraphTool, gateway: Gateway, folder: Path) -> None:
        wiring = Wiring(tool.graph)
        self._tool, self._runner = tool, Runner(wiring, gateway, folder)
        self._plan = self._runner.plan_of(wiring.start_edges(), {})

    async def run(self, call: Call, seed: int, state: RowState, files: OwnFiles) -> ToolUse:
        tool = self._tool
        if problem := unknown_arguments(call.arguments, json_schema(tool.parameters), fold):
            return _failed(call, problem)
        try:
            arguments = coerce(call.arguments, tool.parameters, True, files)
        except MisfitError as error:
            return _failed(call, str(error))
        outcome = await self._runner.run(self._plan, state.within(seed, tool.variable, arguments))
        if isinstance(outcome.error, OutageError):
            raise outcome.error
        use = ToolUse(call.name, call.arguments, "")
        if outcome.error:
            use = _failed(call, outcome.error.message.removeprefix(f"{tool.name}: "))
        elif outcome.output:
            images: list[File] = []
            try:
                text = render('{{ values | join("\\n\\n") }}', {"values": outcome.output}, images)
                use = use._replace(text=clipped(text), images=tuple(images))
            except (ValueError, OSError) as error:  # a file that no prompt can hold
                use = _failed(call, str(error))
        else:
            use = use._replace(text=clipped("\n".join(["No result.", *outcome.warnings])))
        return use._replace(
            exchanges=outcome.exchanges,
            seconds=outcome.seconds,
            warnings=(*outcome.warnings, *use.warnings),
        )


def _failed(call: Call, cause: str) -> ToolUse:
    warning = f"its call of `{call.name[:64]}` failed: {cause[:300]}"
    return ToolUse(call.name, call.arguments, clipped(f"Error: {cause}"), warnings=(warning,))
