"""Builds the messages of a model call: the system turn, the demonstrations, and the row's turns."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from swarmlang.answers.formats import format_note, write_reply
from swarmlang.contracts import Message
from swarmlang.ir.graph import Expression, Op
from swarmlang.ir.overlay import Demonstration, ShownTurn, Tuning
from swarmlang.ir.types import CHAT, Type
from swarmlang.runtime.tools.calls import read_call
from swarmlang.semantics.classifiers import text_key
from swarmlang.semantics.coercion import MisfitError, coerce
from swarmlang.semantics.templates import Variables, expression, render, variables_of
from swarmlang.semantics.values import File

# Without it, a model takes the demonstrations for the start of this user's conversation.
_EXAMPLES = (
    "The next {count} messages are examples, from other conversations. "
    "This conversation starts after them, and its user has not seen them."
)


class Prompt(NamedTuple):
    """The messages of one call. What never changes comes first, so that servers can cache it."""

    messages: tuple[Message, ...]
    opening: int
    """How many of them are the system turn and the demonstrations."""
    demonstrations: int
    chat_has_system: bool
    """Whether the history added to the system turn."""


def build_prompt(
    op: Op, tuning: Tuning, variables: Variables, row: str, wraps: frozenset[str], reply_type: Type
) -> Prompt:
    """`row` is the row's key. It is never shown its own demonstration or a duplicate's."""
    images: list[File] = []
    system = tuning.instruction
    if system is None and op.system is not None:
        system = render(op.system, variables, images).rstrip("\n")
    shown = tuning.demonstrations
    if tuning.pool:  # only in an estimate, since a call has retrieved from it by now
        from swarmlang.runtime.learned.pools import typical

        shown += typical(tuning.pool)
    turns, rules, examples = [], [], None
    if op.history:
        chat = _history(op.history, variables)
        turns = [turn for turn in chat if turn.role != "system"]
        # Many chat templates take one system turn only, and only at the start.
        rules = [turn.text for turn in chat if turn.role == "system"]
    if op.prompt is not None:
        last = render(op.prompt, variables, images).rstrip("\n")
    elif turns and turns[-1].role == "user":
        last = turns.pop().text
    else:
        raise ValueError("with no `prompt`, the `history` must end with a turn of the user's")
    if shown:
        own = text_key("".join(turn.text for turn in turns) + last) if _shows_row(op) else None
        shown = tuple(d for d in shown if d.row != row and _key_of(d.history, d.prompt) != own)
    if op.history and shown:
        examples = _EXAMPLES.format(count=sum(len(d.history) + 2 * len(d.calls) + 2 for d in shown))
    system = "\n\n".join(filter(None, [system, *rules, examples, format_note(reply_type, wraps)]))
    messages = [Message("system", system)] if system else []
    if shown:
        _add_demonstrations(messages, shown, reply_type, wraps)
    everything = (*messages, *turns, Message("user", last, tuple(images)))
    return Prompt(everything, len(messages), len(shown), bool(rules))


def _shows_row(op: Op) -> bool:
    """Whether its prompt holds the row. Else unlike rows may have the very same prompt."""
    is_computed = any(argument.expression for argument in op.arguments)
    return bool(op.history or is_computed or "input" in variables_of(op.prompt or ""))


@lru_cache(maxsize=1024)
def _key_of(history: tuple[ShownTurn, ...], prompt: str) -> int:
    return text_key("".join(turn.content for turn in history) + prompt)


def _history(history: Expression, variables: Variables) -> list[Message]:
    value = expression(history.code)(variables)
    try:
        turns = [] if value is None else coerce(value, CHAT)
    except MisfitError as error:
        raise ValueError(f"`history` is of the wrong type: {error}") from None
    return [Message(turn["role"], turn["content"]) for turn in turns]


def _add_demonstrations(
    messages: list[Message], shown: Iterable[Demonstration], reply_type: Type, wraps: frozenset[str]
) -> None:
    for demonstration in shown:
        for turn in demonstration.history:
            messages.append(Message(turn.role, turn.content))
        messages.append(Message("user", demonstration.prompt))
        for use in demonstration.calls:
            raw = {"function": {"name": use.tool, "arguments": use.arguments}}
            call = read_call(raw, f"demo{len(messages):05}")
            messages.append(Message("assistant", "", tool_calls=[call.wire]))
            messages.append(Message("tool", use.result, call_id=call.id))
        messages.append(Message("assistant", write_reply(demonstration.reply, reply_type, wraps)))
