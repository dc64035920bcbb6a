"""What an `optimize` block says: the rows, the score, the stages and the budget."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, model_validator

from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import Column, Count, Expression, Function, Swarm
from swarmlang.ir.types import Type


class Rows(Frozen):
    source: str
    """A path, a glob, a URL or `file.py:function`."""
    columns: tuple[str, ...] | dict[str, str] | None = None
    limit: Count | None = None
    sheet: str | None = None
    encoding: str | None = None
    sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None


class Labels(Frozen):
    """The arguments of `labels(...)`. The IR holds only the enum that they make."""

    rows: Rows
    column: str
    about: str | None = None
    """The column that describes each label."""
    also: tuple[Annotated[str, Field(pattern=r"\S")], ...] = ()
    """Options that the column may lack."""


class EdgesStage(Frozen):
    kind: Literal["edges"] = "edges"
    steps: Count = 1000
    """The most steps that it may take."""


class ReinforceStage(Frozen):
    kind: Literal["reinforce"] = "reinforce"
    steps: Count = 200
    samples: Count = 4
    lr: PositiveFloat = 0.1
    baseline: float = 0


class DemosStage(Frozen):
    kind: Literal["demos"] = "demos"
    keep: Count = 24
    """The most demonstrations that one node may get."""
    sets: Count = 12
    """How many sets are raced."""
    tool_results: bool = False
    """Whether runs that called tools may be shown, which copies their results to the lock file."""
    retrieve: bool = True
    """Whether some of the sets are the rows nearest to each input."""
    embedder: str | None = None
    """What measures nearness. By default it is one that suits the swarm's other models."""


class DebiasStage(Frozen):
    kind: Literal["debias"] = "debias"
    rows: Count = 200
    """The most training rows on which a model's probabilities are read."""


class OnlineDemosStage(Frozen):
    kind: Literal["online_demos"] = "online_demos"
    every: Count = 4
    keep: Count = 4
    window: Count = 10
    signal: Swarm | None = None
    """Scores a node's value with no label."""
    passes: Count = 1
    signal_takes: Type | None = None
    """The type of value that the signal scores, which the compiler works out."""


class Ucb1Stage(Frozen):
    kind: Literal["ucb1"] = "ucb1"
    iterations: Count = 100
    history: Count = 20
    """How many rows are run for demonstrations to choose from."""


class RewriteStage(Frozen):
    kind: Literal["rewrite"] = "rewrite"
    rounds: Count = 8
    """The most texts that are written for one node."""
    model: str | None = None
    """The model that writes; by default each node's own."""
    max_characters: Count = 1200
    demonstrations: Annotated[int, Field(ge=0)] = 0
    """The most that one node may get beside its text."""


class ChoicesStage(Frozen):
    kind: Literal["choices"] = "choices"
    rows: Count = 400
    """The most training rows that one combination of options runs on."""


class ModelsStage(Frozen):
    """The older name of `choices()`."""

    kind: Literal["models"] = "models"
    rows: Count = 60


class VotersStage(Frozen):
    kind: Literal["voters"] = "voters"


class CustomStage(Frozen):
    """A stage of the user's own."""

    kind: Literal["stage"] = "stage"
    python: Function
    settings: dict[str, JsonValue] = Field(default_factory=dict)


Stage = (
    EdgesStage
    | ReinforceStage
    | DemosStage
    | DebiasStage
    | OnlineDemosStage
    | Ucb1Stage
    | RewriteStage
    | ChoicesStage
    | ModelsStage
    | VotersStage
    | CustomStage
)

STAGES: dict[str, type[Frozen]] = {
    "edges": EdgesStage,
    "reinforce": ReinforceStage,
    "demos": DemosStage,
    "debias": DebiasStage,
    "online_demos": OnlineDemosStage,
    "ucb1": Ucb1Stage,
    "rewrite": RewriteStage,
    "choices": ChoicesStage,
    "models": ModelsStage,
    "voters": VotersStage,
    "stage": CustomStage,
}


def teacher_node(label: str) -> str:
    """Returns the name of a teacher's node or agent. No node of a swarm can have it."""
    return f"label {label}"


class Target(Frozen):
    labels: tuple[Column, ...] = ()
    teachers: dict[str, Swarm] | None = None
    """For each label that no column holds, the graph that makes it from a row's inputs."""
    data: Rows | None = None
    train: Rows | None = None
    validation: Rows | None = None
    test: Rows | None = None
    selects: bool = True
    """False after `validate = none`."""
    score: Swarm
    """A small graph that turns a row's output into one number."""
    metrics: dict[str, Swarm] | None = None
    """More scores, by name, which are reported and steer nothing."""
    check_judge: Swarm | None = None
    """Where the score reads no label: whether the labels, if a row has any, call it right."""
    subject_to: Expression | None = None
    as_good_as: float | str | None = None
    """Asks for the cheapest graph that scores as well as "single", "start", a node or a number."""
    tolerance: NonNegativeFloat | None = None
    """The score that may be given up for a lower cost. By default, a hundredth of its range."""
    on_failure: float | None = None
    stages: tuple[Annotated[Stage, Field(discriminator="kind")], ...] | None = None
    max_calls: Count | None = None
    max_usd: PositiveFloat | None = None

    @model_validator(mode="after")
    def _teachers_have_labels(self) -> Self:
        if not {label.name for label in self.labels}.issuperset(self.teachers or ()):
            raise ValueError("it has a teacher for a label that it doesn't declare")
        return self

    @property
    def graphs(self) -> list[Swarm]:
        """The graphs that it runs besides the swarm."""
        signals = [s.signal for s in self.stages or () if isinstance(s, OnlineDemosStage)]
        teachers = (self.teachers or {}).values()
        return [self.score, *self.reported, *filter(None, signals), *teachers]

    @property
    def reported(self) -> list[Swarm]:
        """The scores that run only on the rows of a graph that is reported."""
        return [*(self.metrics or {}).values(), *filter(None, [self.check_judge])]

    @property
    def label_types(self) -> dict[str, Type]:
        return {label.name: label.type for label in self.labels}
