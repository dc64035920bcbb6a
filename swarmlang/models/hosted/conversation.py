"""Requests and replies in pydantic-ai's terms."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import (
    BinaryContent,
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition

from swarmlang.contracts import Message, Reply, Request, TransientError
from swarmlang.ir.types import Type
from swarmlang.models.prices import Usage
from swarmlang.semantics.schema import as_asked, json_schema
from swarmlang.semantics.templates import IMAGE_TYPES

_Said = TextPart | ThinkingPart | ToolCallPart
_UNUSABLE: dict[Any, Any] = {"length": "cut off", "content_filter": "refused"}


@lru_cache
def _parts() -> TypeAdapter[list[ModelResponsePart]]:
    return TypeAdapter(list[ModelResponsePart])


def history(messages: tuple[Message, ...], marks: Collection[int]) -> list[ModelMessage]:
    """The conversation. Each of the `marks` is a number of first messages that are to be cached."""
    turns: list[ModelMessage] = []
    tools: dict[str | None, str] = {}
    for count, message in enumerate(messages, 1):
        if message.role == "assistant":
            tools |= {call["id"]: call["function"]["name"] for call in message.tool_calls}
            turns.append(_response(message))
        else:
            _add(turns, _request_part(message, tools))
        if count in marks:
            _add(turns, UserPromptPart([CachePoint()]))
    return turns


def _add(turns: list[ModelMessage], part: ModelRequestPart) -> None:
    """The results of one turn's calls must come back in one turn."""
    if turns and isinstance(last := turns[-1], ModelRequest):
        last.parts = [*last.parts, part]
    else:
        turns.append(ModelRequest([part]))


def _request_part(message: Message, tools: dict[str | None, str]) -> ModelRequestPart:
    if message.role == "system":
        return SystemPromptPart(message.text)
    if message.call_id is not None:
        return ToolReturnPart(tools[message.call_id], message.text, message.call_id)
    images = [
        BinaryContent(Path(image).read_bytes(), media_type=IMAGE_TYPES[image.suffix.lower()])
        for image in message.images
    ]
    # The services reject a turn with nothing in it.
    return UserPromptPart([message.text, *images] if message.text.strip() else images or "...")


def _response(message: Message) -> ModelResponse:
    """A turn as the model gave it, where that was kept: a signature holds only for those parts."""
    calls = {
        call["id"]: ToolCallPart(
            call["function"]["name"], call["function"]["arguments"], call["id"]
        )
        for call in message.tool_calls
    }
    kept = message.reasoning or {}
    parts = [
        part
        for part in _parts().validate_python(kept.get("parts", []))
        if not isinstance(part, ToolCallPart) or calls.pop(part.tool_call_id, None) is not None
    ]
    if not any(isinstance(part, TextPart) and part.content.strip() for part in parts) and (
        message.text.strip() or not message.tool_calls
    ):
        parts.append(TextPart(message.text if message.text.strip() else "..."))
    return ModelResponse([*parts, *calls.values()], **kept.get("from", {}))


def parameters(request: Request, wraps: frozenset[str] | None) -> ModelRequestParameters:
    """The tools, and the reply's schema unless `wraps` is None."""
    tools = [
        ToolDefinition(
            name=tool.name,
            description=tool.about or None,
            parameters_json_schema=tool.parameters,
            strict=False,
        )
        for tool in request.tools
    ]
    if wraps is None:
        return ModelRequestParameters(function_tools=tools)
    shape = OutputObjectDefinition(_schema(request.reply_type, wraps), name="reply", strict=True)
    return ModelRequestParameters(
        function_tools=tools,
        output_mode="native",
        output_object=shape,
        prompted_output_template=False,  # the messages state the format already
    )


@lru_cache(maxsize=1024)
def _schema(type_: Type, wraps: frozenset[str]) -> dict[str, Any]:
    return json_schema(as_asked(type_, wraps))


def text_in(event: ModelResponseStreamEvent) -> str:
    """What an event of a stream adds to the reply's text."""
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            return _valid(text)
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return _valid(text)
    return ""


def read_response(response: ModelResponse) -> tuple[Reply, Usage | None]:
    """The reply with no cost yet, and its tokens where the service counted them."""
    details, counts = response.provider_details or {}, response.usage
    if response.finish_reason is None and not details.get("finish_reason"):
        raise TransientError("it broke off its reply")
    said: list[ModelResponsePart] = [part for part in response.parts if isinstance(part, _Said)]
    text = "".join(part.content for part in said if isinstance(part, TextPart))
    calls = [
        {
            "type": "function",
            "id": part.tool_call_id,
            "function": {"name": part.tool_name, "arguments": part.args_as_json_str()},
        }
        for part in said
        if isinstance(part, ToolCallPart)
    ]
    # A generation that went wrong is paid for, and is asked for again as an empty reply is.
    if response.finish_reason == "error":
        text, calls, said = "", [], []
    reply = Reply(_valid(text), _UNUSABLE.get(response.finish_reason, "stop"), tool_calls=calls)
    # Gemini signs a text or a call, and the others sign a thought.
    if any(isinstance(part, ThinkingPart) or part.provider_details for part in said):
        origin = ("provider_name", "canonical_system", "model_name")
        kept = _parts().dump_python(said, mode="json", exclude_none=True)
        reply = reply._replace(
            reasoning={"parts": kept, "from": {name: getattr(response, name) for name in origin}}
        )
    if not counts.input_tokens:
        return reply, None
    cache = (counts.cache_read_tokens, counts.cache_write_tokens)
    return reply, Usage(counts.input_tokens, counts.output_tokens, *cache, _tier(details))


def _tier(details: dict[str, Any]) -> str | None:
    """Vertex AI gives it as ON_DEMAND_FLEX and the like."""
    tier = details.get("service_tier") or str(details.get("traffic_type")).partition("DEMAND_")[2]
    return str(tier).lower() or None


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
