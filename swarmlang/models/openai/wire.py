"""What Chat Completions and the Responses API share: schemas, images, usage and confidence."""

import base64
import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple

from swarmlang.answers.confidence import confidence_in
from swarmlang.contracts import Request, ToolCall
from swarmlang.ir.models import OpenAIModel
from swarmlang.ir.types import Type
from swarmlang.models.prices import Usage
from swarmlang.semantics.fitting import holds
from swarmlang.semantics.schema import as_asked, json_schema
from swarmlang.semantics.templates import IMAGE_TYPES
from swarmlang.semantics.values import File

# A strict schema must have an object at its root.
WRAPS = frozenset(["enum", "bool", "int", "float", "list", "optional"])

MISSHAPEN = (KeyError, IndexError, TypeError, AttributeError)
"""What reading JSON of an unexpected shape raises."""

_MOST_TOKENS = 10**9
# Where Mistral, DeepSeek and Together count the tokens that came from their caches.
_OTHER_CACHED = frozenset(["num_cached_tokens", "prompt_cache_hit_tokens", "cached_tokens"])
_END_OF_TURN = re.compile(r"<[^<>\s]{1,40}>\s*\Z")

Body = dict[str, Any]
Finish = Literal["stop", "cut off", "refused"]


class Completion(NamedTuple):
    """A reply of either API."""

    text: str
    finish: Finish
    tool_calls: list[ToolCall]
    usage: Usage | None
    billed: float | None
    """The dollars that the server says it took."""
    reasoning: Body | None
    """What goes back with this turn. Each API ignores what the other gave."""
    logprobs: Any


class Stream(ABC):
    """Puts the events of one reply together, into the body that it would have had unstreamed."""

    def __init__(self) -> None:
        self.has_begun = False
        """Whether the model has written anything, which may be billed whatever follows."""
        self.is_over = False
        """Whether the last event has come."""
        self.error: Any = None

    @abstractmethod
    def add(self, data: str) -> str:
        """Takes an event, and returns what it adds to the reply's text."""

    @abstractmethod
    def body(self) -> Body | None:
        """None where the events so far are not a whole reply."""


class Api(NamedTuple):
    """One way to ask a server for a reply."""

    path: str
    reply_name: str
    """What messages call its replies."""
    write: Callable[[Request, str], Body]
    """The body of a request to the model of that name."""
    extend: Callable[[Body, OpenAIModel], Body]
    """Adds the model's `extra` to it."""
    read: Callable[[Any, Body], Completion]
    """Reads the answer to that body. It raises one of `MISSHAPEN` where that is no reply."""
    stream: Callable[[], Stream]


def data_url(image: File) -> str:
    data = base64.b64encode(Path(image).read_bytes()).decode()
    return f"data:{IMAGE_TYPES[image.suffix.lower()]};base64,{data}"


@lru_cache(maxsize=1024)
def strict_schema(type_: Type) -> Body | None:
    """The format of a reply, for the types that have one."""
    if type_.kind == "text" or holds(type_, "any"):
        return None
    return {"name": "reply", "strict": True, "schema": json_schema(as_asked(type_, WRAPS))}


def whole_characters(text: str) -> str:
    """JSON can hold half a surrogate pair, which is not text."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def read_confidence(tokens: Any, text: str, type_: Type) -> float | None:
    """The probability of the value in a completion's text, from its `logprobs`.

    None where there are none, or they are not those of that text. Some servers list the tokens of
    the reasoning and of the turn's end too.
    """
    decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a token may be half a character
    try:
        pieces = [decoder.decode(_token_bytes(token)) for token in tokens]
        logprobs = [float(token["logprob"]) for token in tokens]
        if not all(logprob < 1e-3 for logprob in logprobs):  # rounding can pass zero
            return None
    except (*MISSHAPEN, ValueError, OverflowError):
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


def read_usage(counts: Body, names: tuple[str, str, str], tier: Any) -> Usage | None:
    """The tokens of a call. A server that says 0, or billions, has not counted.

    `names` are the API's for the tokens read, the tokens written, and the details of the first.
    """
    read, written = _count(counts.get(names[0])), _count(counts.get(names[1]))
    total = _count(counts.get("total_tokens"))
    if max(read, written, total) > _MOST_TOKENS:
        return None
    if not read or (not total and counts.get(names[1]) is None):
        return None
    cached = stored = 0
    if details := counts.get(names[2]):
        cached = _count(details.get("cached_tokens"))
        stored = _count(details.get("cache_write_tokens"))
    if not cached and not _OTHER_CACHED.isdisjoint(counts):
        cached = max(_count(counts.get(name)) for name in _OTHER_CACHED)
    if cached or stored:
        cached = min(read, cached)
        stored = min(read - cached, stored)
    # Gemini and xAI bill for reasoning, and have it in the total but not in `completion_tokens`.
    return Usage(read, max(written, total - read), cached, stored, str(tier) if tier else None)


def _count(value: Any) -> int:
    return value if type(value) is int and value > 0 else 0


def read_billed(counts: Body) -> float | None:
    """The dollars that the server says it took. A bare `cost` is not read: its unit varies."""
    if "cost" not in counts and "cost_in_usd_ticks" not in counts:
        return None
    parts: list[Any]
    match counts:
        case {"cost_in_usd_ticks": int(ticks)} if ticks:  # xAI. Its models on Azure say 0
            parts = [min(ticks, 10**20) / 1e10]
        case {"cost": {"total_cost": total}}:  # Perplexity, with its fee for each request
            parts = [total]
        case {"is_byok": True, "cost": fee}:  # OpenRouter, with the user's own key at the provider
            parts = [fee, (counts.get("cost_details") or {}).get("upstream_inference_cost")]
        case {"is_byok": _, "cost": cost} | {"cost_details": _, "cost": cost}:
            parts = [cost]
        case _:
            return None
    known = all(isinstance(part, int | float) and 0 <= part < 1e6 for part in parts)
    return float(sum(parts)) if known else None
