"""The routes of a served swarm."""

import asyncio
import json
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarmlang.api.loading import Loaded
from swarmlang.ir.graph import Swarm
from swarmlang.serve.guard import Guard, json_response
from swarmlang.serve.inputs import MOST_UPLOADS, RequestError, Upload
from swarmlang.serve.schemas import openapi
from swarmlang.serve.service import Service
from swarmlang.serve.settings import Settings
from swarmlang.serve.tool import mcp_server


def build(loaded: Loaded, settings: Settings) -> Starlette:
    service = Service(loaded)
    document = openapi(service.swarm, needs_token=settings.token is not None)
    mcp = StreamableHTTPSessionManager(
        mcp_server(service, settings),
        stateless=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        max_request_body_size=max(1, settings.max_body_bytes),
    )

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with service.running(), mcp.run():
            yield

    async def run(request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind == "application/json":
            work = service.answer(await _from_json(request))
        elif kind == "multipart/form-data":
            given = await _from_form(request, service.swarm, settings.max_body_bytes)
            work = service.answer(given, lenient=True)
        else:
            raise RequestError(415, "send application/json or multipart/form-data")
        return json_response(await _while_connected(request, work))

    return Starlette(
        routes=[
            Route("/run", run, methods=["POST"]),
            Route("/mcp", StreamableHTTPASGIApp(mcp), methods=["POST"]),
            Route("/openapi.json", lambda request: json_response(document)),
            Route("/health", lambda request: json_response({"ok": True})),
        ],
        middleware=[Middleware(Guard, settings)],
        exception_handlers={HTTPException: _as_json},
        lifespan=lifespan,
    )


def _as_json(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return json_response({"error": error.detail}, error.status_code, error.headers or {})


async def _from_json(request: Request) -> dict[str, Any]:
    try:
        given = json.loads(await request.body())
    except (ValueError, RecursionError) as error:
        raise RequestError(400, f"the body is not JSON: {error}") from None
    if not isinstance(given, dict):
        raise RequestError(422, "the body is a JSON object, with a field for each input")
    return given


async def _from_form(request: Request, swarm: Swarm, most_bytes: int) -> dict[str, Any]:
    """A list comes as a field that is repeated."""
    parts: dict[str, list[str | Upload]] = {}
    async with request.form(max_files=MOST_UPLOADS, max_part_size=most_bytes) as form:
        for name, part in form.multi_items():
            value = (
                part if isinstance(part, str) else Upload(part.filename or "", await part.read())
            )
            parts.setdefault(name, []).append(value)
    types = {c.name: c.type.present for c in swarm.inputs}
    lists = {name for name, type_ in types.items() if type_.kind == "list"}
    for name, values in parts.items():
        if len(values) > 1 and name not in lists:
            raise RequestError(422, f"`{name}` is given twice")
    return {name: values if name in lists else values[0] for name, values in parts.items()}


async def _while_connected(request: Request, work: Coroutine[Any, Any, Any]) -> Any:
    """No more calls are paid for once the caller has gone."""

    async def gone() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, watching = tasks = asyncio.create_task(work), asyncio.create_task(gone())
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise RequestError(400, "the caller hung up")
        return working.result()
    finally:
        working.cancel()
        watching.cancel()
