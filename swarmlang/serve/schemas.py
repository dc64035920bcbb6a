"""Describes what a served swarm takes and returns, as JSON Schema and as OpenAPI."""

from importlib.metadata import version
from typing import Any

from swarmlang.ir.graph import Swarm
from swarmlang.ir.types import BOOL, FLOAT, INT, TEXT, Type, list_of, optional, record
from swarmlang.semantics.schema import json_schema

Schema = dict[str, Any]
VERSION = version("swarmlang")

_IN_JSON = json_schema(record({"name": TEXT, "base64": TEXT})) | {
    "description": "A file: its name with its extension, and its content in base64."
}
_IN_FORM = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
_FAILURES = {
    400: "The body can't be read.",
    401: "The token is missing or wrong.",
    402: "The server's budget is spent.",
    403: "The request came from a web page, or by another name than a loopback one.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    415: "The body is neither JSON nor a form.",
    422: "An input is missing, unknown or of the wrong type.",
    500: "The run ended with no output.",
    502: "A model could not be used.",
    503: "Too many requests are under way.",
}


def about(swarm: Swarm) -> str:
    said = swarm.op(swarm.output).about
    inputs = ", ".join(f"{column.name}: {column.type}" for column in swarm.inputs) or "no input"
    text = f"Runs the swarm `{swarm.name}` on {inputs}, and returns {swarm.output_type}."
    return f"{text} Its last step: {said}" if said else text


def input_schema(swarm: Swarm, file: Schema = _IN_JSON) -> Schema:
    return _request_schema(record({column.name: column.type for column in swarm.inputs}), file)


def _request_schema(type_: Type, file: Schema) -> Schema:
    """Builds an input's schema. Unlike a reply, a request holds files and may omit fields."""
    match type_.kind:
        case "file":
            return file
        case "list":
            return {"type": "array", "items": _request_schema(type_.inner, file)}
        case "optional":
            return {"anyOf": [_request_schema(type_.inner, file), {"type": "null"}]}
        case "record":
            return json_schema(type_) | {
                "properties": {name: _request_schema(field, file) for name, field in type_.fields},
                "required": [name for name, field in type_.fields if field.kind != "optional"],
            }
    return json_schema(type_)


def result_schema(swarm: Swarm) -> Schema:
    costs = {"calls": INT, "usd": optional(FLOAT), "seconds": FLOAT}
    marks = {"warnings": list_of(TEXT), "simulated": BOOL}
    schema = json_schema(record({"output": swarm.output_type} | costs | marks))
    # It is there only where it is true.
    return schema | {"properties": schema["properties"] | {"fallback": json_schema(BOOL)}}


def openapi(swarm: Swarm, needs_token: bool) -> Schema:
    def body(name: str) -> Schema:
        return {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}

    form = {"multipart/form-data": {"schema": input_schema(swarm, _IN_FORM)}}
    responses = {"200": {"description": "The output, and its cost.", "content": body("Result")}}
    for status, meaning in _FAILURES.items():
        responses[str(status)] = {"description": meaning, "content": body("Failure")}
    run = {
        "operationId": swarm.name,
        "description": about(swarm),
        "requestBody": {"required": True, "content": body("Inputs") | form},
        "responses": responses,
        "security": [{"token": []}] if needs_token else [],
    }
    events = {"description": "The run's events, each JSON.", "content": {"text/event-stream": {}}}
    stream = run | {"operationId": f"{swarm.name}_stream", "responses": responses | {"200": events}}
    health = {"operationId": "health", "responses": {"200": {"description": "The server is up."}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": swarm.name, "version": VERSION},
        "paths": {"/run": {"post": run}, "/stream": {"post": stream}, "/health": {"get": health}},
        "components": {
            "schemas": {
                "Inputs": input_schema(swarm),
                "Result": result_schema(swarm),
                "Failure": json_schema(record({"error": TEXT})),
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
