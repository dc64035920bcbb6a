"""A node's model call: its messages, its turns with tools, and re-asks until the reply is valid."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from swarmlang.answers.formats import format_note, write_reply
from swarmlang.answers.replies import read_reply
from swarmlang.contracts import Draw, Message, Reply, Request
from swarmlang.ir.graph import Op
from swarmlang.ir.overlay import Tuning
from swarmlang.ir.types import TEXT, Type
from swarmlang.runtime.calls.gateway import Gateway
from swarmlang.runtime.results import Exchange, ToolUse
from swarmlang.runtime.tools.calls import Call, read_call
from swarmlang.semantics.coercion import MisfitError, OwnFiles, coerce
from swarmlang.semantics.fitting import holds
from swarmlang.semantics.schema import naming_files
from swarmlang.semantics.templates import Variables, expression, render
from swarmlang.semantics.values import File, Value

REASKS = 2
SAME_TURNS = 3
LAST_TURN = "No more tools can be called. Answer now, from what you have."

_UNUSABLE = {
    "cut off": "the reply was cut off, and so is not used; raise `max_tokens`",
    "refused": "the model refused",
    "too long": "the prompt is too long for the model",
}


def model_of(op: Op, tuning: Tuning) -> str:
    return tuning.model or op.models[0]


def build_messages(
    op: Op, tuning: Tuning, variables: Variables, row: str, wraps: frozenset[str]
) -> tuple[Message, ...]:
    """What never changes comes first, so that servers and local models can reuse the prefix."""
    images: list[File] = []
    system = tuning.instruction
    if system is None and op.system is not None:
        system = render(op.system, variables, images).rstrip("\n")
    reply_type = asked_type(op, variables)
    system = "\n\n".join(filter(None, [system, format_note(reply_type, wraps)]))
    messages = [Message("system", system)] if system else []
    for demonstration in tuning.demonstrations:
        if demonstration.row != row:
            messages.append(Message("user", demonstration.prompt))
            for shown in demonstration.calls:
                raw = {"function": {"name": shown.tool, "arguments": shown.arguments}}
                call = read_call(raw, f"demo{len(messages):05}")
                messages.append(Message("assistant", "", tool_calls=[call.wire]))
                messages.append(Message("tool", shown.result, call_id=call.id))
            messages.append(
                Message("assistant", write_reply(demonstration.reply, reply_type, wraps))
            )
    prompt = render(op.prompt or "", variables, images).rstrip("\n")
    return (*messages, Message("user", prompt, tuple(images)))


class ToolLoop(NamedTuple):
    max_turns: int
    use: Callable[[list[Call], Draw], Awaitable[list[ToolUse]]]


async def ask(
    gateway: Gateway,
    model: str,
    request: Request,
    meets: Callable[[Value], str | None],
    count_call: Callable[[], None],
    loop: ToolLoop | None = None,
) -> tuple[Exchange, str | None]:
    """One draw, and why it gave nothing. `meets` says what is wrong with a well-typed reply."""
    first, replies, turns, reasks = request.messages, list[Reply](), list[list[ToolUse]](), 0
    traits = gateway.models[model].traits
    typed = loop is None or traits.types_beside_tools
    problem: str | None
    while True:
        count_call()
        # Held to a schema, many servers can no longer call a tool. The prompt states the format.
        sent = (
            request if typed or reasks or request.must_answer else request._replace(reply_type=TEXT)
        )
        replies.append(reply := await gateway.call(model, sent))
        if reply.finish != "stop":
            problem = _UNUSABLE[reply.finish]
            break
        if loop and reply.tool_calls:
            if request.must_answer:
                problem = (
                    "it kept making the same tool calls"
                    if _is_stuck(turns)
                    else f"it was still calling tools after `max_turns = {loop.max_turns}`"
                )
                break
            calls = [
                read_call(raw, f"call{len(turns):03}{i:02}")
                for i, raw in enumerate(reply.tool_calls)
            ]
            turns.append(await loop.use(calls, request.draw))
            is_last = len(turns) + 1 >= loop.max_turns or _is_stuck(turns)
            request = request._replace(must_answer=is_last)
            added = _turn_messages(reply, calls, turns[-1], request.must_answer)
        else:
            again = "Reply again."
            try:
                value = read_reply(reply.text, request.reply_type, (m.text for m in first))
                if (problem := meets(value)) is None:
                    return Exchange(model, first, replies, True, value, turns), None
            except MisfitError as error:
                problem = str(error)
                if note := format_note(request.reply_type, traits.wraps):
                    again = f"Give your final answer alone, with no explanation. {note}"
            if (reasks := reasks + 1) > REASKS:
                problem = f"no valid reply in {reasks} tries: {problem}"
                break
            added = [
                Message("assistant", reply.text.strip() or "..."),
                Message("user", f"That reply can't be used: {problem}. {again}"),
            ]
        draw = request.draw._replace(attempt=len(replies))
        request = request._replace(messages=(*request.messages, *added), draw=draw)
    return Exchange(model, first, replies, False, None, turns), problem


def _is_stuck(turns: list[list[ToolUse]]) -> bool:
    """Whether the last few turns made the same calls, and got the same results."""
    last = [[(use.name, use.arguments, use.text) for use in turn] for turn in turns[-SAME_TURNS:]]
    return last.count(last[-1]) == SAME_TURNS


def _turn_messages(
    reply: Reply, calls: list[Call], uses: list[ToolUse], is_last: bool
) -> list[Message]:
    messages = [Message("assistant", reply.text, tool_calls=[call.wire for call in calls])]
    for call, use in zip(calls, uses, strict=True):
        messages.append(Message("tool", use.text, call_id=call.id))
    if images := tuple(dict.fromkeys(image for use in uses for image in use.images)):
        # Only a user's turn can hold an image.
        messages.append(Message("user", "The images in those results:", images))
    if is_last:
        messages[-1] = messages[-1]._replace(text=f"{messages[-1].text}\n\n{LAST_TURN}")
    return messages


def requirement(op: Op, variables: Variables, value: Value) -> str | None:
    try:
        value = with_files(op, variables, value)
    except MisfitError as error:
        return str(error)
    if op.require is None or expression(op.require.code)({**variables, "reply": value}):
        return None
    return f"it must satisfy `{op.require.code}`"


def with_files(op: Op, variables: Variables, reply: Value) -> Value:
    """A reply with the files that it names in place of their names."""
    if not holds(type_ := op.reply_type, "file"):
        return reply
    return coerce(reply, type_, False, own_files(op, variables))


def own_files(op: Op, variables: Variables) -> OwnFiles:
    """The files that a model may name: the row's, and those that the spec handed to this node."""
    names = ["input", *(a.name for a in op.arguments), *(port.name for port in op.ports)]
    return OwnFiles([variables[name] for name in names])


def asked_type(op: Op, variables: Variables) -> Type:
    if not holds(type_ := op.reply_type, "file"):
        return type_
    return naming_files(type_, own_files(op, variables).names)
