"""A swarm as a flat graph: agents are expanded, loops unrolled and types resolved."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, model_validator

from swarmlang.ir.base import Frozen
from swarmlang.ir.types import TEXT, Type, list_of

Temperature = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(ge=0, le=1)]


class Expression(Frozen):
    """Jinja code that gives a value at run time."""

    code: str


class Column(Frozen):
    """An input of a swarm, or a label."""

    name: str
    type: Type
    private: bool = False


class Port(Frozen):
    name: str
    mode: Literal["gather", "each"]
    type: Type


class Argument(Frozen):
    """A parameter's value: a constant, or code that runs for each row."""

    name: str
    type: Type
    value: JsonValue = None
    expression: Expression | None = None


class Function(Frozen):
    """A Python function, in the user's files or in the standard library."""

    path: str
    name: str
    library: bool = False

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


class Op(Frozen):
    """What a node does, with its arguments bound. Replicas share one."""

    name: str
    about: str | None = None
    arguments: tuple[Argument, ...] = ()
    ports: tuple[Port, ...] = ()
    result: Type = TEXT
    many: bool = False

    prompt: str | None = None
    system: str | None = None
    reply: Type | None = None
    require: Expression | None = None
    models: tuple[str, ...] = ()
    """The model that it calls, or those that the optimizer may choose from, the first by
    default.
    """
    temperature: Temperature | None = None
    max_tokens: Count | None = None
    samples: Annotated[int, Field(ge=1, le=10_000)] = 1
    tune: bool = True

    value: Expression | None = None
    python: Function | None = None
    pure: bool = False
    timeout: Seconds | None = None
    on_error: Literal["fail", "skip"] = "fail"

    @property
    def calls_model(self) -> bool:
        return self.prompt is not None

    @property
    def is_free(self) -> bool:
        """Whether running it costs nothing and changes nothing."""
        return not self.calls_model and (self.python is None or self.pure)

    @property
    def reply_type(self) -> Type:
        """What the model is asked for."""
        return self.reply or (list_of(self.result) if self.many else self.result)


class Node(Frozen):
    name: str
    op: NonNegativeInt
    """An index into the swarm's ops."""


class Link(Frozen):
    """Edges from each source to each target, kept as a group however many they are."""

    sources: tuple[NonNegativeInt, ...]
    targets: tuple[NonNegativeInt, ...]
    potential: bool = False
    port: str | None = None
    when: Expression | None = None
    prior: Probability | None = None
    apart: tuple[tuple[NonNegativeInt, ...], ...] = ()
    """Sets of nodes within which there is no edge."""

    @property
    def may_gate(self) -> bool:
        """Whether an edge whose type fits no port decides if its target runs."""
        return self.when is not None and self.port is None and not self.potential


class Swarm(Frozen):
    name: str
    inputs: tuple[Column, ...] = ()
    ops: tuple[Op, ...]
    nodes: tuple[Node, ...]
    links: tuple[Link, ...] = ()
    """In the order of the source, which is the order in which values arrive."""
    output: NonNegativeInt
    output_many: bool = False

    @model_validator(mode="after")
    def _indices_exist(self) -> Self:
        used = [self.output, *(n for link in self.links for n in link.sources + link.targets)]
        if max(used) >= len(self.nodes) or any(node.op >= len(self.ops) for node in self.nodes):
            raise ValueError("it refers to a node or an op that it doesn't have")
        return self

    def op(self, node: int) -> Op:
        return self.ops[self.nodes[node].op]

    @property
    def output_type(self) -> Type:
        result = self.op(self.output).result
        return list_of(result) if self.output_many else result
