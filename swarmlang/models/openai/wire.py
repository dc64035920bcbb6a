"""Chat Completions as servers really speak it: requests out, and replies in."""

import base64
import codecs
import re
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple

from swarmlang.answers.confidence import confidence_in
from swarmlang.contracts import Message, Tool, ToolCall, TransientError
from swarmlang.ir.types import Type
from swarmlang.models.openai.errors import excerpt
from swarmlang.models.prices import Usage
from swarmlang.semantics.fitting import holds
from swarmlang.semantics.schema import as_asked, json_schema
from swarmlang.semantics.templates import IMAGE_TYPES

# A strict schema must have an object at its root.
WRAPS = frozenset(["enum", "bool", "int", "float", "list", "optional"])

# Some servers reject a turn of tool calls that comes back without its reasoning. A conversation
# keeps each call whole, so the first call carries these fields.
_REASONING = ("reasoning_content", "reasoning_details")
_CARRIED = "reasoning_of_turn"

# Values of `finish_reason`, by how they start: Gemini adds its cause, or gives that alone.
_BROKEN = ("error", "abort", "insufficient_system_resource")
_CUT_OFF = ("length", "model_length", "max_tokens", "model_context_window")
_REFUSED = ("content_filter", "refusal", "safety", "recitation", "prohibited", "blocklist", "spii")
_MOST_TOKENS = 10**9
_END_OF_TURN = re.compile(r"<[^<>\s]{1,40}>\s*\Z")


class Completion(NamedTuple):
    text: str
    finish: Literal["stop", "cut off", "refused"]
    tool_calls: list[ToolCall]
    usage: Usage | None
    billed: float | None
    """The dollars that the server says it took."""


def wire_tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.about, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def wire_message(message: Message) -> dict[str, Any]:
    if message.call_id is not None:
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.tool_calls:
        calls = [{**call} for call in message.tool_calls]
        kept = calls[0].pop(_CARRIED, {})
        return {"role": "assistant", "content": message.text or None, "tool_calls": calls, **kept}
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
        reason = (choice.get("finish_reason") or "").lower()
        message = (choice.get("message") or {}) if reason else choice["message"]
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        calls = [{**call} for call in message.get("tool_calls") or ()]
        text = content.encode(errors="replace").decode()
        counts = body.get("usage") or {}
        usage, billed = _usage(counts, body.get("service_tier")), _billed(counts)
    except (KeyError, IndexError, TypeError, AttributeError):
        raise TransientError(f"its reply is not a chat completion: {excerpt(body)}") from None
    if reason.startswith(_BROKEN):
        raise TransientError(f"it broke off its reply: {excerpt(reason)}")
    if calls and (kept := {name: message[name] for name in _REASONING if name in message}):
        calls[0][_CARRIED] = kept
    if message.get("refusal") or reason.startswith(_REFUSED):
        return Completion(text, "refused", calls, usage, billed)
    finish: Literal["stop", "cut off"] = "cut off" if reason.startswith(_CUT_OFF) else "stop"
    return Completion(text, finish, calls, usage, billed)


def read_confidence(body: Any, text: str, type_: Type) -> float | None:
    """The probability of the value in a completion's text, from its `logprobs`.

    None where there are none, or they are not those of that text. Some servers list the tokens of
    the reasoning and of the turn's end too.
    """
    decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a token may be half a character
    try:
        tokens = body["choices"][0]["logprobs"]["content"]
        pieces = [decoder.decode(_token_bytes(token)) for token in tokens]
        logprobs = [float(token["logprob"]) for token in tokens]
        if not all(logprob < 1e-3 for logprob in logprobs):  # rounding can pass zero
            return None
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError):
        return None
    spelled, text = "".join(pieces), text.strip()
    if not spelled.rstrip().endswith(text):
        spelled = _END_OF_TURN.sub("", spelled)
    if (start := spelled.rfind(text)) < 0:
        return None
    offsets = list(accumulate(map(len, pieces), initial=-start))
    return confidence_in(text, type_, logprobs, offsets.__getitem__)


def _token_bytes(token: dict[str, Any]) -> bytes:
    given = token.get("bytes")
    return bytes(given) if isinstance(given, list) and given else str.encode(token["token"])


def _usage(counts: dict[str, Any], tier: Any) -> Usage | None:
    """The tokens of a call. A server that says 0, or billions, has not counted."""
    read, written = _count(counts, "prompt_tokens"), _count(counts, "completion_tokens")
    total = _count(counts, "total_tokens")
    if max(read, written, total) > _MOST_TOKENS:
        return None
    if not read or (not total and counts.get("completion_tokens") is None):
        return None
    details = counts.get("prompt_tokens_details") or {}
    cached = min(read, _count(details, "cached_tokens"))
    stored = min(read - cached, _count(details, "cache_write_tokens"))
    # Gemini and xAI bill for reasoning, and have it in the total but not in `completion_tokens`.
    return Usage(read, max(written, total - read), cached, stored, str(tier) if tier else None)


def _count(counts: dict[str, Any], name: str) -> int:
    return value if type(value := counts.get(name)) is int and value > 0 else 0


def _billed(counts: dict[str, Any]) -> float | None:
    """OpenRouter's figure. With the user's own key it is only a fee, on top of the provider's."""
    if "is_byok" not in counts and "cost_details" not in counts:
        return None  # another server's `cost` may be in another unit
    parts: list[Any] = [counts.get("cost")]
    if counts.get("is_byok"):
        parts.append((counts.get("cost_details") or {}).get("upstream_inference_cost"))
    known = all(isinstance(part, int | float) and 0 <= part < 1e6 for part in parts)
    return float(sum(parts)) if known else None


def dropped_part(body: Any, usage: Usage, messages: tuple[Message, ...]) -> bool:
    """Whether Ollama cut the prompt to its context, which it does without a word.

    A word is at least one token, so a prompt with more words than were read was not read whole.
    """
    if body.get("system_fingerprint") != "fp_ollama":
        return False
    return sum(len(message.text.split()) for message in messages) > usage.read
