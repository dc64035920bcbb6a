"""A swarm as an MCP server with one tool."""

import asyncio
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server

from swarmlang.ir.graph import Swarm
from swarmlang.semantics.values import to_json
from swarmlang.serve import schemas
from swarmlang.serve.service import RequestError, Service
from swarmlang.serve.settings import Settings


def mcp_server(service: Service, settings: Settings) -> Server[Any]:
    """The low-level server, since `MCPServer` gets schemas only from Python signatures."""
    swarm, turns = service.swarm, asyncio.Semaphore(settings.max_requests)
    tool = types.Tool(
        name=swarm.name,
        description=schemas.about(swarm),
        input_schema=schemas.input_schema(swarm),
        output_schema=schemas.result_schema(swarm),
        annotations=_annotations(swarm),
    )

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool])

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            if params.name != tool.name:
                raise RequestError(404, f"the only tool here is `{tool.name}`")
            async with turns:
                answer = await service.answer(params.arguments or {})
        except RequestError as error:
            return types.CallToolResult(content=[_text(error.message)], is_error=True)
        return types.CallToolResult(content=[_text(to_json(answer))], structured_content=answer)

    return Server(
        swarm.name, version=schemas.VERSION, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _annotations(swarm: Swarm) -> types.ToolAnnotations:
    """Models and the standard library change nothing. Other Python and MCP tools may."""
    ops = [op for graph in swarm.graphs() for op in graph.ops]
    acts = any(op.servers or (op.python and not (op.pure or op.python.library)) for op in ops)
    return types.ToolAnnotations(read_only_hint=not acts, destructive_hint=acts)


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)
