"""What the runtime, the model providers and users' Python agree on."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from swarmlang.diagnostics import ModelError, OutageError
from swarmlang.ir.types import Type
from swarmlang.semantics.values import File, Inputs, Value, digest, seed_of


class Row(NamedTuple):
    """The inputs of one run. Labels are never part of it."""

    key: str
    """A hash of the inputs."""
    inputs: Inputs

    @classmethod
    def of(cls, inputs: dict[str, Value]) -> "Row":
        return cls(digest(inputs), Inputs(inputs))

    def public_key(self, private: frozenset[str]) -> str:
        """The key for a lock file. A hash of the `private` inputs would confirm a guess at them."""
        if not private:
            return self.key
        return Row.of({n: value for n, value in self.inputs.items() if n not in private}).key


class Draw(NamedTuple):
    """Which draw a call is. Two calls with the same request and draw are the same call."""

    seed: int
    row: str
    node: str
    item: int = 0
    sample: int = 0
    attempt: int = 0


ToolCall = dict[str, Any]
"""A call as Chat Completions spells it.

It is kept whole: some servers want their own fields back.
"""


class Tool(NamedTuple):
    name: str
    about: str
    parameters: dict[str, Any]
    """A JSON Schema of an object."""


class Message(NamedTuple):
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    images: tuple[File, ...] = ()
    tool_calls: Sequence[ToolCall] = ()
    call_id: str | None = None
    """The tool call that this message answers."""


class Request(NamedTuple):
    messages: tuple[Message, ...]
    reply_type: Type
    temperature: float | None
    max_tokens: int | None
    draw: Draw
    tools: tuple[Tool, ...] = ()
    heard: tuple[Value, ...] = ()
    """What other nodes said, which is in the messages too. Only a simulated model reads it."""
    must_answer: bool = False
    """On the last turn of a tool loop: the tools are still described, and none may be called."""


class Reply(NamedTuple):
    text: str
    finish: Literal["stop", "cut off", "refused", "too long"] = "stop"
    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: float | None = None
    """None where the price or the usage is unknown, which is not the same as free."""
    seconds: float = 0
    tool_calls: Sequence[ToolCall] = ()


@dataclass
class TransientError(Exception):
    """One request failed in a way that trying again may mend."""

    cause: str
    retry_after: float | None = None
    """Not None where the server is overloaded; 0 where it doesn't say for how long."""
    unreachable: bool = False
    billed: bool = False
    """Whether the server had begun to write."""


class BilledOutageError(OutageError):
    """The server answered, and may charge for it, but the answer can't be trusted."""


@dataclass(frozen=True)
class Traits:
    """What the runtime needs to know of a model, without knowing its provider."""

    label: str
    """How messages name it."""
    identity: str | None
    """All that shapes its replies besides the request. None where they must not be cached."""
    wraps: frozenset[str] = frozenset()
    """The kinds of type that it gives as the one field of a JSON object."""
    concurrency: int | None = None
    rpm: int | None = None
    tpm: int | None = None
    max_tokens: int | None = None
    retries: int = 0
    types_beside_tools: bool = False
    """Whether it can still call a tool when it is told the reply's type. Many servers can't."""

    def unreachable(self, cause: str) -> ModelError:
        hint = "check `base_url` or OPENAI_BASE_URL, and that the server is running"
        return ModelError(f"can't reach {self.label}: {cause}", hint)


class Model(Protocol):
    """A provider makes one request. Retries, the cache and budgets are the runtime's."""

    traits: Traits

    async def prepare(self, probe: bool) -> None:
        """Raises `ModelError` now where every request would fail. `probe` may contact a server."""

    async def complete(self, request: Request) -> Reply:
        """Raises `TransientError`, or `ModelError` where trying again is of no use."""

    def price(self, input_tokens: int, output_tokens: int) -> float | None: ...

    def likely_seconds(self, input_tokens: int, output_tokens: int) -> float:
        """A rough guess at one call's time, for plans."""

    async def close(self) -> None: ...


@runtime_checkable
class Simulated(Protocol):
    """A model that answers from a row's truth, which only the evaluation can hand it."""

    def tell(self, row: Row, labels: dict[str, Value]) -> None: ...


@dataclass
class Context:
    """The `ctx` that a Python op can ask for."""

    draw: Draw
    warn: Callable[[str], None] = field(repr=False)
    """Adds a warning to the row's result."""
    offline: bool = False
    """Whether the job was told to leave the network alone."""

    @cached_property
    def rng(self) -> random.Random:
        """A generator that is seeded by the job's seed, the row and the node."""
        return random.Random(seed_of(*self.draw))


class Progress:
    """Hears how a job is going. This one says nothing."""

    def begin(self, title: str, total: int | None = None) -> None:
        """A phase of `total` units starts, and the one before it is over."""

    def advance(self, units: int = 1) -> None:
        """Units of the phase are done."""

    def spent(self, calls: int, usd: float | None) -> None:
        """What the job has paid for so far."""

    def finish(self) -> None:
        """The job's last phase is over."""

    def note(self, text: str) -> None:
        """Something that the user should know."""
