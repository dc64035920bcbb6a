"""The ways in which servers differ, each as a change to a request that one has rejected.

An error's wording only suggests a change. The change is kept once the server has answered with it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Any

from swarmlang.contracts import Message, Request
from swarmlang.ir.types import TEXT
from swarmlang.models.openai.errors import INVALID, Fault
from swarmlang.models.openai.responses import ENCRYPTED_REASONING
from swarmlang.models.openai.wire import Body


@dataclass(frozen=True, eq=False)
class Quirk:
    words: str
    """A pattern for the errors that suggest it."""
    statuses: tuple[int, ...] = INVALID
    request: Callable[[Request], Request] | None = None
    body: Callable[[Body], Body] | None = None
    """A change to the request, or else to the body that is written for it."""
    scope: Callable[[Request], Hashable] | None = lambda request: None
    """Later requests that agree in this get the change at once. None where none do."""
    note: str | None = None
    """Follows the model's name, where the user gets less than the spec asked for."""
    may_be_unnamed: bool = False
    """Whether it is also tried where the error says nothing of the cause."""


def _with(**fields: Any) -> Callable[[Request], Request]:
    return lambda request: request._replace(**fields)


def _without(field: str) -> Callable[[Body], Body]:
    return lambda body: {name: value for name, value in body.items() if name != field}


def _rename_max_tokens(body: Body) -> Body:
    return {("max_completion_tokens" if k == "max_tokens" else k): v for k, v in body.items()}


def _no_encrypted_reasoning(body: Body) -> Body:
    include = [name for name in body.get("include", ()) if name != ENCRYPTED_REASONING]
    return _without("include")(body) | ({"include": include} if include else {})


def _reasoning_in_every_turn(body: Body) -> Body:
    """A demonstration has none of its own."""
    if "messages" not in body:
        return body
    blank = {"reasoning_content": " "}
    turns = [blank | turn if turn["role"] == "assistant" else turn for turn in body["messages"]]
    return body | {"messages": turns}


def _no_earlier_reasoning(request: Request) -> Request:
    return request._replace(messages=tuple(m._replace(reasoning=None) for m in request.messages))


def _assistant_after_tools(request: Request) -> Request:
    turns = list(request.messages[:1])
    for before, turn in pairwise(request.messages):
        if (before.role, turn.role) == ("tool", "user"):
            turns.append(Message("assistant", "OK."))
        turns.append(turn)
    return request._replace(messages=tuple(turns))


def _effort_and_tools(request: Request) -> Hashable:
    return request.reasoning, bool(request.tools)


# OpenAI's newer models take tools there only, and some take nothing else.
NEEDS_RESPONSES = Quirk(
    r"/responses|responses api|not (supported in|accessible via) the \S*chat/completions"
    r"|chatcompletion operation|operationnotsupported|requested operation is unsupported",
    (*INVALID, 404),
    scope=_effort_and_tools,
)
NEEDS_MAX_COMPLETION_TOKENS = Quirk(r"max_completion_tokens.*instead", body=_rename_max_tokens)

QUIRKS = (
    NEEDS_RESPONSES,
    NEEDS_MAX_COMPLETION_TOKENS,
    # vLLM, Together and others. With no `max_tokens`, the reply is bounded by the lower limit that
    # the server has just spoken of. That depends on the prompt, so nothing is learned.
    Quirk(
        r"max_(completion_|output_|new_)?tokens.{0,40}(too large|must be (<|less)|be greater than"
        r" max_model_len)|\b[1-9]\d* (in the (completion|output)|output tokens and)",
        (*INVALID, 403),
        _with(max_tokens=None),
        scope=None,
        note="has no room for all of `max_tokens`, so a reply may use what room there is",
    ),
    Quirk(
        r"log[ _]?prob",
        (*INVALID, 403, 500, 501),
        _with(confidence=False),
        scope=attrgetter("reasoning"),
        note="takes no `logprobs`, so it has no confidence",
        may_be_unnamed=True,
    ),
    Quirk(
        r"temperature",
        request=_with(temperature=None),
        scope=attrgetter("temperature", "reasoning"),
        note="takes no temperature of {0.temperature:g}, so it is asked without one",
        may_be_unnamed=True,
    ),
    Quirk(r"stream_options|include_usage", body=_without("stream_options"), may_be_unnamed=True),
    Quirk(
        r"\bstream(ing)?\b",
        request=_with(on_text=None),
        scope=lambda request: (request.reply_type.kind, bool(request.tools)),
        note="won't stream, so its text comes all at once",
    ),
    Quirk(r"encrypted content is not supported|\binclude\b", body=_no_encrypted_reasoning),
    # DeepSeek and Kimi.
    Quirk(r"reasoning_content.{0,60}(passed back|missing|required)", body=_reasoning_in_every_turn),
    Quirk(
        r"effort|support (thinking|reasoning)|parameter: 'reasoning",
        request=_with(reasoning=None),
        scope=_effort_and_tools,
        note='takes no `reasoning = "{0.reasoning}"`, so it reasons as it does by default',
        may_be_unnamed=True,
    ),
    # A server that gives a field and won't take it back, or can't decrypt another account's.
    Quirk(r"reasoning|encrypted|extra_content", request=_no_earlier_reasoning, scope=None),
    # Mistral. Only a user's turn can hold the image that a tool gave.
    Quirk(r"role .user. after role .tool.", request=_assistant_after_tools),
    # The prompt states the format too.
    Quirk(
        r"response_format|text\.format|schema|structured output|grammar|response mime type",
        request=_with(reply_type=TEXT),
        scope=lambda request: (request.reply_type, bool(request.tools)),
    ),
)


class Quirks:
    """What one model's server has shown of its quirks."""

    def __init__(self, note: Callable[[str], None], known: Iterable[Quirk]) -> None:
        self._note = note
        self._noted: set[str] = set()
        self._scopes = defaultdict[Quirk, set[Hashable]](set, {quirk: {None} for quirk in known})
        self._answered: set[Hashable] = set()

    def of(self, request: Request) -> frozenset[Quirk]:
        """Those that are known to apply."""
        if not self._scopes:
            return _NONE
        return frozenset(
            q for q, met in self._scopes.items() if q.scope and q.scope(request) in met
        )

    def suspects(self, fault: Fault, request: Request) -> Iterator[tuple[Quirk, bool]]:
        """Those that may be the cause, the likeliest first, with whether the error names each."""
        yield from ((q, True) for q in QUIRKS if fault.says(q.words, q.statuses))
        if fault.verdict == "rejected" and _settings(request) not in self._answered:
            yield from (
                (q, False) for q in QUIRKS if q.may_be_unnamed and fault.status in q.statuses
            )

    def answered(self, request: Request, changes: Iterable[Quirk]) -> None:
        """The server has answered the request, with `changes` beyond those that were known."""
        self._answered.add(_settings(request))
        for quirk in changes:
            if quirk.scope:
                self._scopes[quirk].add(quirk.scope(request))
            if quirk.note and (note := quirk.note.format(request)) not in self._noted:
                self._noted.add(note)
                self._note(note)


_NONE = frozenset[Quirk]()


def _settings(request: Request) -> Hashable:
    return request.temperature, request.reasoning, request.confidence, request.on_text is None
