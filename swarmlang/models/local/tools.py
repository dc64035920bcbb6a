"""Function calling for any local chat model, as a JSON turn that decoding keeps valid.

Chat templates differ in how they spell a call, and many have no way, so none of theirs is used.
"""

import json
from typing import Any

from swarmlang.contracts import Message, Reply, Request
from swarmlang.ir.types import Type
from swarmlang.models.local.template import alternating
from swarmlang.semantics.schema import ANSWER, json_schema
from swarmlang.semantics.values import to_json

_RULES = (
    'To call a tool, reply {"tool": NAME, "arguments": {...}} and wait for its result. '
    f'When you can answer, reply {{"{ANSWER}": ...}}. The tools:'
)
# Without it, a small model makes the same call again until its turns run out.
_REMINDER = f'\n\nIf that is enough, reply {{"{ANSWER}": ...}}.'


def as_plain_chat(request: Request) -> Request:
    """The request in system, user and assistant turns alone.

    Its tools stay if one may be called.
    """
    tools = () if request.must_answer else request.tools
    listed = [f"- {tool.name}: {tool.about} {to_json(tool.parameters)}" for tool in tools]
    turns = [Message("system", "\n".join([_RULES, *listed]))] if tools else []
    if request.messages[0].role == "system":
        turns.insert(0, request.messages[0])
    asked = request.reply_type if tools else None
    turns += [_plain(message, asked) for message in request.messages if message.role != "system"]
    return request._replace(messages=alternating(turns), tools=tools)


def _plain(message: Message, asked: Type | None) -> Message:
    """`asked` is the type of the answer, while a tool may still be called in its place."""
    if message.role == "tool":
        return Message("user", f"The tool's result:\n{message.text}{_REMINDER * bool(asked)}")
    if asked and message.role == "assistant" and not message.tool_calls:
        # An earlier answer, as it would have been decoded.
        text = to_json(message.text) if asked.kind in ("text", "enum") else message.text
        is_wrapped = text.startswith(f'{{"{ANSWER}":') and asked.kind != "record"
        return Message("assistant", text if is_wrapped else f'{{"{ANSWER}": {text}}}')
    calls = [
        to_json({"tool": function["name"], "arguments": json.loads(function["arguments"])})
        for function in (call["function"] for call in message.tool_calls)
    ]
    return Message(message.role, "\n".join(calls) or message.text)


def turn_schema(request: Request) -> dict[str, Any]:
    """One call of one tool, or the answer."""

    def closed(fields: dict[str, Any]) -> dict[str, Any]:
        shape = {"properties": fields, "required": list(fields), "additionalProperties": False}
        return {"type": "object", **shape}

    options, definitions = [], {}
    for tool in request.tools:
        # References in a schema start from its root, which is now this one's.
        definitions[tool.name] = json.loads(
            json.dumps(tool.parameters).replace('"$ref": "#', f'"$ref": "#/$defs/{tool.name}')
        )
        arguments = {"$ref": f"#/$defs/{tool.name}"}
        options.append(closed({"tool": {"const": tool.name}, "arguments": arguments}))
    answer = closed({ANSWER: json_schema(request.reply_type)})
    return {"anyOf": [*options, answer], "$defs": definitions}


def read_turn(reply: Reply, reply_type: Type) -> Reply:
    """A turn of that schema, as the reply that a server would give."""
    if reply.finish != "stop":
        return reply
    turn = json.loads(reply.text, strict=False)
    if ANSWER in turn:
        answer = turn[ANSWER]
        return reply._replace(text=answer if reply_type.kind == "text" else to_json(answer))
    function = {"name": turn["tool"], "arguments": to_json(turn["arguments"])}
    calls = [{"type": "function", "function": function}]
    return reply._replace(text="", tool_calls=calls, confidence=None)
