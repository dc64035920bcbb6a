"""A model's tool calls: how one is read, and the limits on what goes back."""

import json
from typing import Any, NamedTuple

from swarmlang.contracts import Tool, ToolCall
from swarmlang.ir.graph import GraphTool
from swarmlang.semantics.schema import json_schema, naming_files
from swarmlang.semantics.values import shorten

MAX_CALLS_PER_TURN = 8
MAX_RESULT_CHARACTERS = 32_000


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]
    problem: str | None
    wire: ToolCall
    """As it goes back in the conversation."""


def read_call(raw: ToolCall, fallback_id: str) -> Call:
    function = raw["function"] if isinstance(raw.get("function"), dict) else {}
    name, written = str(function.get("name") or "unnamed"), function.get("arguments") or "{}"
    try:
        arguments = json.loads(written, strict=False) if isinstance(written, str) else written
        valid = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        valid.encode()  # half a surrogate pair is JSON, and is not text
    except (ValueError, RecursionError):
        arguments = None
    problem = None
    if not isinstance(arguments, dict):
        problem = f"the arguments must be one JSON object, not {shorten(written)}"
        # Some servers parse the calls that they are sent back, and reject broken ones.
        arguments, valid = {}, "{}"
    id_ = str(raw.get("id") or fallback_id)
    function = {**function, "name": name, "arguments": valid}
    wire = {"type": "function", **raw, "id": id_, "function": function}
    return Call(id_, name, arguments, problem, wire)


def describe_tool(tool: GraphTool, file_names: tuple[str, ...]) -> Tool:
    schema = json_schema(naming_files(tool.parameters, file_names))
    schema["required"] = [name for name, t in tool.parameters.fields if t.kind != "optional"]
    return Tool(tool.name, tool.about, schema)


def clipped(text: str) -> str:
    if (over := len(text) - MAX_RESULT_CHARACTERS) <= 0:
        return text
    return f"{text[:MAX_RESULT_CHARACTERS]}\n[{over:,} more characters were left out]"
