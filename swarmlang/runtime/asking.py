"""A node's model call: the messages that it sends, and the re-asks until the reply is valid."""

from collections.abc import Callable

from swarmlang.contracts import Draw, Message, Reply, Request
from swarmlang.ir.graph import Op
from swarmlang.ir.overlay import Tuning
from swarmlang.runtime.gateway import Gateway
from swarmlang.runtime.replies import format_note, read_reply, write_reply
from swarmlang.runtime.results import Exchange
from swarmlang.semantics.coercion import MisfitError
from swarmlang.semantics.templates import Variables, expression, render
from swarmlang.semantics.values import File, Value

REASKS = 2

_UNUSABLE = {
    "cut off": "the reply was cut off; raise `max_tokens`",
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
    reply_type = op.reply_type
    system = "\n\n".join(filter(None, [system, format_note(reply_type, wraps)]))
    messages = [Message("system", system)] if system else []
    for demonstration in tuning.demonstrations:
        if demonstration.row != row:
            reply = write_reply(demonstration.reply, reply_type, wraps)
            messages += [Message("user", demonstration.prompt), Message("assistant", reply)]
    prompt = render(op.prompt or "", variables, images).rstrip("\n")
    return (*messages, Message("user", prompt, tuple(images)))


async def ask(
    gateway: Gateway,
    model: str,
    request: Request,
    meets: Callable[[Value], str | None],
    count_call: Callable[[], None],
) -> tuple[Exchange, str | None]:
    """One draw, and why it gave nothing. `meets` says what is wrong with a well-typed reply."""
    first, replies = request.messages, list[Reply]()
    for attempt in range(REASKS + 1):
        count_call()
        replies.append(reply := await gateway.call(model, request))
        if reply.finish != "stop":
            return Exchange(model, first, replies, False), _UNUSABLE[reply.finish]
        try:
            value = read_reply(reply.text, request.reply_type)
            problem = meets(value)
        except MisfitError as error:
            problem = str(error)
        if problem is None:
            return Exchange(model, first, replies, True, value), None
        correction = Message("user", f"That reply can't be used: {problem}. Reply again.")
        messages = (
            *request.messages,
            Message("assistant", reply.text.strip() or "..."),
            correction,
        )
        request = request._replace(messages=messages, draw=Draw(*request.draw[:-1], attempt + 1))
    return Exchange(
        model, first, replies, False
    ), f"no valid reply in {len(replies)} tries: {problem}"


def requirement(op: Op, variables: Variables, value: Value) -> str | None:
    if op.require is None or expression(op.require.code)({**variables, "reply": value}):
        return None
    return f"it must satisfy `{op.require.code}`"
