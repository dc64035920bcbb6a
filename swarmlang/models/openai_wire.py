"""Chat Completions as servers really speak it: bodies out, replies and errors in."""

import base64
import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from swarmlang.contracts import Message, Tool, ToolCall, TransientError
from swarmlang.ir.types import Type
from swarmlang.semantics.fitting import holds
from swarmlang.semantics.schema import as_asked, json_schema
from swarmlang.semantics.templates import IMAGE_TYPES

# Hosts that want another name for `max_tokens`, by the end of their address.
MAX_TOKENS_FIELD = {
    "api.openai.com": "max_completion_tokens",
    ".azure.com": "max_completion_tokens",
}

# A strict schema must have an object at its root.
WRAPS = frozenset(["enum", "bool", "int", "float", "list", "optional"])

_SPENT = re.compile(r"insufficient_quota|billing_hard_limit|credit balance|insufficient credits")
_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|maximum context|too long|too many (input )?tokens"
    r"|exceeds the maximum number of tokens|request too large"
)
_FILTERED = re.compile(r"content[ _](filter|policy|management)|invalid_prompt|moderation")
_NO_SCHEMA = re.compile(r"response_format|json_schema|response_schema|structured output")
# What is wrong with the model's settings or key is wrong with every request.
_SETTINGS = re.compile(
    r"parameter|argument|unknown (name|field)|extra inputs|temperature|max_(completion_)?tokens"
    r"|api[ _]key|not a valid model|invalid model|unknown model|model.{0,80}not (found|exist)"
    r"|not support|unsupported value"
)
_OVERLOADED = (429, 503, 529)

Verdict = Literal["transient", "fatal", "bad request", "too long", "refused", "no schema"]


class Completion(NamedTuple):
    text: str
    finish: Literal["stop", "cut off", "refused"]
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int
    tool_calls: list[ToolCall]


def wire_tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.about, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def wire_message(message: Message) -> dict[str, Any]:
    if message.call_id is not None:
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.tool_calls:
        return {
            "role": "assistant",
            "content": message.text or None,
            "tool_calls": message.tool_calls,
        }
    if not message.images:
        return {"role": message.role, "content": message.text}
    parts: list[dict[str, Any]] = [{"type": "text", "text": message.text}]
    for image in message.images:
        data = base64.b64encode(Path(image).read_bytes()).decode()
        url = f"data:{IMAGE_TYPES[image.suffix.lower()]};base64,{data}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return {"role": message.role, "content": parts}


@lru_cache(maxsize=1024)
def response_format(type_: Type) -> dict[str, Any] | None:
    """A strict schema, for the types that have one."""
    if type_.kind == "text" or holds(type_, "any"):
        return None
    schema = json_schema(as_asked(type_, WRAPS))
    return {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": schema},
    }


def read_completion(body: Any) -> Completion:
    """Reads a reply that came with status 200. Any other shape is an outage."""
    try:
        choice = body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        content, usage = message.get("content") or "", body.get("usage") or {}
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        read, written = (_count(usage.get(f"{side}_tokens")) for side in ("prompt", "completion"))
        calls = [{**call} for call in message.get("tool_calls") or ()]
        text = content.encode(errors="replace").decode()
    except (KeyError, IndexError, TypeError, AttributeError):
        raise TransientError(f"its reply is not a chat completion: {error_text(body)}") from None
    if reason == "error" or choice.get("error"):
        raise TransientError(f"it failed while replying: {error_text(choice)}")
    finish: Literal["stop", "cut off", "refused"] = "cut off" if reason == "length" else "stop"
    if message.get("refusal") or reason in ("content_filter", "refusal"):
        finish = "refused"
    return Completion(text, finish, read, written, _count(cached) or 0, calls)


def _count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def error_text(body: Any) -> str:
    """The message in an error body, on one short line."""
    while isinstance(body, dict | list) and body:
        inner = body[0] if isinstance(body, list) else body.get("error") or body.get("message")
        if not inner:
            break
        body = inner
    return " ".join((body if isinstance(body, str) else json.dumps(body)).split())[:300]


def is_error(body: Any) -> bool:
    return bool(_error_in(body))


def _error_in(body: Any) -> Any:
    body = body[0] if isinstance(body, list) and body else body
    return body.get("error") if isinstance(body, dict) else None


def true_status(status: int, body: Any) -> int:
    """A proxy that has already said 200 gives the real status as the error's code."""
    code = error.get("code") if isinstance(error := _error_in(body), dict) else None
    return code if status == 200 and type(code) is int and 400 <= code < 600 else status


def judge(status: int, body: Any) -> Verdict:
    """What an error means for the job."""
    text = (body if isinstance(body, str) else json.dumps(body))[:10_000].lower()
    if _SPENT.search(text):
        return "fatal"
    # "Too many tokens" with a 429 is a rate limit; only a request above the whole rate never fits.
    if status == 413 or (status == 429 and "request too large" in text):
        return "too long"
    if status in (400, 422) and _TOO_LONG.search(text):
        return "too long"
    if status in (400, 403) and _FILTERED.search(text):
        return "refused"
    if status in (400, 422) and _NO_SCHEMA.search(text):
        return "no schema"
    if status in (400, 422) and not _SETTINGS.search(error_text(body).lower()):
        return "bad request"
    return "transient" if status in (200, 408, 409, 425, 429) or status >= 500 else "fatal"


def retry_after(status: int, headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from a number of seconds or of milliseconds, or from a date.

    It is 0 where the server is overloaded and doesn't say for how long.
    """
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0 if status in _OVERLOADED else None
