"""What the optimizer learns, laid over a swarm that itself stays as it was compiled."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from swarmlang.ir.base import Frozen


class Edge(NamedTuple):
    """One potential edge of a link."""

    link: int
    source: int
    target: int


class ShownCall(Frozen):
    """A call of a tool in a demonstration."""

    tool: str
    arguments: dict[str, JsonValue]
    result: str


class ShownTurn(Frozen):
    """A turn of a chat in a demonstration."""

    role: Literal["user", "assistant"]
    content: str


class Demonstration(Frozen):
    row: str
    """The hash of the public inputs of its row, which is never shown its own answer."""
    history: tuple[ShownTurn, ...] = ()
    """The turns before the user's last, which is the `prompt`."""
    prompt: str
    calls: tuple[ShownCall, ...] = ()
    reply: JsonValue

    @property
    def characters(self) -> int:
        calls = sum(len(str(call.arguments)) + len(call.result) for call in self.calls)
        history = sum(len(turn.content) for turn in self.history)
        return history + len(self.prompt) + calls + len(str(self.reply))


def _decoded(data: object) -> object:
    return base64.urlsafe_b64decode(data) if isinstance(data, str) else data


class Stored(Frozen):
    """Something learned from the rows' texts that is too large to read in a lock file."""

    model_config = ConfigDict(ser_json_bytes="base64")

    rows: int
    embedder: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    data: Annotated[bytes, BeforeValidator(_decoded)] = Field(b"", repr=False)
    """Compiled IR has it. A lock file doesn't: it is in the file beside that."""

    @model_validator(mode="after")
    def _has_its_hash(self) -> Self:
        if self.data and hashlib.sha256(self.data).hexdigest() != self.sha256:
            raise ValueError("its `data` is damaged")
        return self


class Classifier(Stored):
    labels: int
    accuracy: float
    """On its rows, each answered by weights that were fitted without it."""


class DemonstrationPool(Stored):
    nearest: Annotated[int, Field(ge=1)]
    """How many demonstrations are retrieved for each row."""


class Tuning(Frozen):
    """What was learned for one node."""

    instruction: str | None = None
    """Plain text that takes the place of the node's `system`."""
    demonstrations: tuple[Demonstration, ...] = ()
    pool: DemonstrationPool | None = None
    classifier: Classifier | None = None
    bias: dict[str, Annotated[float, Field(ge=-50, le=50)]] | None = None
    """What is added to the log probability that its model gives each option."""
    model: str | None = None
    """One of the models that `choose` offers."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Values for the op's parameters, such as a threshold, in place of the spec's."""

    @property
    def has_demonstrations(self) -> bool:
        return bool(self.demonstrations or self.pool)

    @property
    def stored(self) -> dict[str, Stored]:
        parts = {"pool": self.pool, "classifier": self.classifier}
        return {field: part for field, part in parts.items() if part}

    def summary(self) -> list[str]:
        """Says what it retrieves, classifies and corrects, in a few words each."""
        pool, classifier = self.pool, self.classifier
        said = [
            pool and f"the {pool.nearest} nearest of {pool.rows:,} demonstrations",
            classifier and f"{classifier.labels:,} labels from {classifier.rows:,} rows",
            self.bias and "a correction of its bias",
        ]
        return [part for part in said if isinstance(part, str)]


UNTUNED = Tuning()


def data_in(tunings: Mapping[str, Tuning]) -> dict[str, bytes]:
    """The data of all that these tunings store, by its hash."""
    return {part.sha256: part.data for own in tunings.values() for part in own.stored.values()}


def with_data(tunings: Mapping[str, Tuning], data: Mapping[str, bytes]) -> dict[str, Tuning]:
    """The tunings with this data in what they store. What `data` lacks is left empty."""

    def filled(part: Stored) -> Stored:
        return part.model_copy(update={"data": data.get(part.sha256, b"")})

    return {
        node: own.model_copy(update={field: filled(part) for field, part in own.stored.items()})
        for node, own in tunings.items()
    }


def tunings_of(tunings: Mapping[str, Tuning], nodes: Iterable[str]) -> dict[str, Tuning]:
    """The tunings of these nodes and of the nodes in their tools, in the order of `nodes`."""
    place = {node: index for index, node in enumerate(nodes)}
    kept = [(place[top], path) for path in tunings if (top := path.partition("/")[0]) in place]
    return {path: tunings[path] for _, path in sorted(kept) if tunings[path] != UNTUNED}


def tunings_inside(tunings: Mapping[str, Tuning], node: str, tool: str) -> dict[str, Tuning]:
    """The tunings of the nodes of one tool, by their names there."""
    prefix = f"{node}/{tool}/"
    return {p.removeprefix(prefix): tuning for p, tuning in tunings.items() if p.startswith(prefix)}


class Overlay(Frozen):
    edges: tuple[Edge, ...] = ()
    """The potential edges that are on."""
    tunings: dict[str, Tuning] = Field(default_factory=dict)
    """By a node's name or, inside a tool, its path."""
    choices: dict[str, JsonValue] = Field(default_factory=dict)
    """Options by the choice's name. One that is left out stays as the swarm has it."""

    @property
    def has_demonstrations(self) -> bool:
        return any(tuning.has_demonstrations for tuning in self.tunings.values())

    @property
    def shown_rows(self) -> set[str]:
        """The hashes of the rows that its demonstrations copy."""
        return {shown.row for tuning in self.tunings.values() for shown in tuning.demonstrations}
