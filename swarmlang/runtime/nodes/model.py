"""A node's model call: its messages, its turns with tools, and re-asks until the reply is valid."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from swarmlang.answers.formats import format_note, write_reply
from swarmlang.answers.replies import read_reply
from swarmlang.contracts import Draw, Message, Reply, Request, Row
from swarmlang.diagnostics import RunError
from swarmlang.ir.graph import Op
from swarmlang.ir.overlay import UNTUNED, Tuning
from swarmlang.ir.types import TEXT, Type
from swarmlang.runtime.results import Exchange, NodeResult, RowState, ToolUse
from swarmlang.runtime.services import Services
from swarmlang.runtime.tools.calls import Call, read_call
from swarmlang.runtime.tools.toolbox import Subgraphs, Toolbox
from swarmlang.semantics.coercion import MisfitError, OwnFiles, coerce
from swarmlang.semantics.fitting import holds
from swarmlang.semantics.schema import naming_files
from swarmlang.semantics.templates import Variables, expression, render
from swarmlang.semantics.values import File, Value

Result = TypeVar("Result")

REASKS = 2
SAME_TURNS = 3
LAST_TURN = "No more tools can be called. Answer now, from what you have."

_UNUSABLE = {
    "cut off": "the reply was cut off, and so is not used; raise `max_tokens`",
    "refused": "the model refused",
    "too long": "the prompt is too long for the model",
}


class ModelCall:
    """The step of an op that asks a model."""

    def __init__(
        self, op: Op, services: Services, private: frozenset[str], subgraphs: Subgraphs
    ) -> None:
        self._op, self._services, self._private = op, services, private
        self._toolbox = Toolbox(op, services, subgraphs) if op.has_tools else None
        self.fixed_type = None if holds(op.reply_type, "file") else op.reply_type
        """The type that it asks for, unless that depends on the files that it may name."""

    def messages(self, draw: Draw, variables: Variables, tuning: Tuning) -> tuple[Message, ...]:
        wraps, row = self._services.traits[model_of(self._op, tuning)].wraps, draw.row
        if tuning.demonstrations:
            row = Row(inputs=variables["input"], key=row).public_key(self._private)
        parts = (self._op, tuning, variables, row, wraps, self.fixed_type)
        return guarded(draw.node, "prompt", build_messages, *parts)

    async def call(
        self,
        draw: Draw,
        variables: Variables,
        state: RowState,
        tunings: Mapping[str, Tuning],
        result: NodeResult,
        confidence: bool = False,
    ) -> Exchange:
        """Makes one draw, and asks for the model's `confidence` in it where that is wanted.

        It is added to `result` first, so that a failure loses no paid reply.
        """
        op, name, loop = self._op, draw.node, None
        tuning = tunings.get(name, UNTUNED)
        heard = tuple(chain(*result.received.values()))
        messages = self.messages(draw, variables, tuning)
        type_ = self.fixed_type or asked_type(op, variables)
        request = Request(messages, type_, op.temperature, op.max_tokens, draw, heard=heard)
        if confidence:
            request = request._replace(confidence=True)
        exchange = Exchange(model_of(op, tuning), messages)
        meets: Callable[[Value], str | None] = _meets_anything
        if op.require or not self.fixed_type:
            meets = partial(guarded, name, "`require`", requirement, op, variables, exchange)
        if toolbox := self._toolbox:
            files = own_files(op, variables)
            request = request._replace(tools=await toolbox.offer(files))
            loop = ToolLoop(op.max_turns, partial(toolbox.use, state, files, tunings))
        result.exchanges.append(exchange)
        problem = await converse(self._services, exchange, request, meets, state.count_call, loop)
        result.seconds = exchange.seconds
        if problem:
            result.warnings.append(f"{name}: {problem}")  # a failed row quotes the first warning
        for model in dict.fromkeys(r.fallback for r in exchange.replies if r.fallback):
            result.warnings.append(f"{name}: the fallback {model} answered, for an outage")
        for turn in exchange.turns:
            result.warnings += [f"{name}: {text}" for use in turn for text in use.warnings]
        return exchange


def _meets_anything(value: Value) -> None:
    return None


def guarded(node: str, part: str, code: Callable[..., Result], *arguments: Any) -> Result:
    """Runs a spec's Jinja code, whose failure is the row's and not the job's."""
    try:
        return code(*arguments)
    except Exception as error:
        raise RunError(f"{node}: in its {part}: {error or type(error).__name__}") from error


def model_of(op: Op, tuning: Tuning) -> str:
    return tuning.model or op.models[0]


def build_messages(
    op: Op,
    tuning: Tuning,
    variables: Variables,
    row: str,
    wraps: frozenset[str],
    reply_type: Type | None = None,
) -> tuple[Message, ...]:
    """The messages of one call. What never changes comes first, so that servers can cache it."""
    images: list[File] = []
    system = tuning.instruction
    if system is None and op.system is not None:
        system = render(op.system, variables, images).rstrip("\n")
    reply_type = reply_type or asked_type(op, variables)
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


async def converse(
    services: Services,
    exchange: Exchange,
    request: Request,
    meets: Callable[[Value], str | None],
    count_call: Callable[[], None] = lambda: None,
    loop: ToolLoop | None = None,
) -> str | None:
    """Asks until a reply is valid, and fills in `exchange`. Returns why none was, if none was.

    `meets` says what is wrong with a reply that has the right type.
    """
    first, replies, turns, reasks = request.messages, exchange.replies, exchange.turns, 0
    traits = services.traits[exchange.model]
    typed = loop is None or traits.types_beside_tools
    while True:
        count_call()
        # Held to a schema, many servers can no longer call a tool. The prompt states the format.
        sent = request
        if not (typed or reasks or request.must_answer):
            sent = request._replace(reply_type=TEXT, stated_type=request.reply_type)
        replies.append(reply := await services.call_model(exchange.model, sent))
        if reply.finish != "stop":
            return _UNUSABLE[reply.finish] + (f" ({reply.error})" if reply.error else "")
        if loop and reply.tool_calls:
            if request.must_answer:
                return (
                    "it kept making the same tool calls"
                    if _is_stuck(turns)
                    else f"it was still calling tools after `max_turns = {loop.max_turns}`"
                )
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
                    exchange.valid, exchange.value = True, value
                    exchange.confidence = reply.confidence
                    return None
            except MisfitError as error:
                problem = str(error)
                if note := format_note(request.reply_type, traits.wraps):
                    again = f"Give your final answer alone, with no explanation. {note}"
            if (reasks := reasks + 1) > REASKS:
                return f"no valid reply in {reasks} tries: {problem}"
            added = [
                Message("assistant", reply.text.strip() or "...", reasoning=reply.reasoning),
                Message("user", f"That reply can't be used: {problem}. {again}"),
            ]
        draw = request.draw._replace(attempt=len(replies))
        request = request._replace(messages=(*request.messages, *added), draw=draw)


def _is_stuck(turns: list[list[ToolUse]]) -> bool:
    """Whether the last few turns made the same calls, and got the same results."""
    last = [[(use.name, use.arguments, use.text) for use in turn] for turn in turns[-SAME_TURNS:]]
    return last.count(last[-1]) == SAME_TURNS


def _turn_messages(
    reply: Reply, calls: list[Call], uses: list[ToolUse], is_last: bool
) -> list[Message]:
    wires = [call.wire for call in calls]
    messages = [Message("assistant", reply.text, tool_calls=wires, reasoning=reply.reasoning)]
    for call, use in zip(calls, uses, strict=True):
        messages.append(Message("tool", use.text, call_id=call.id))
    if images := tuple(dict.fromkeys(image for use in uses for image in use.images)):
        # Only a user's turn can hold an image.
        messages.append(Message("user", "The images in those results:", images))
    if is_last:
        messages[-1] = messages[-1]._replace(text=f"{messages[-1].text}\n\n{LAST_TURN}")
    return messages


def requirement(op: Op, variables: Variables, exchange: Exchange, value: Value) -> str | None:
    """What is wrong with the value of an exchange's latest reply, if anything is."""
    try:
        value = with_files(op, variables, value)
    except MisfitError as error:
        return str(error)
    if op.require is None:
        return None
    # A parameter or a port that is called `confidence` is among the variables, and wins.
    seen = {"confidence": exchange.replies[-1].confidence, **variables, "reply": value}
    if expression(op.require.code)(seen):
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
