"""A swarm as a flat graph: agents are expanded, loops unrolled and types resolved."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, NonNegativeInt, field_validator, model_validator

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
    mode: Literal["gather", "each", "lazy"]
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


class GraphTool(Frozen):
    """An op or an agent that a model may call, as a small graph of its own."""

    name: str
    about: str = ""
    parameters: Type
    """A record of what the model fills in."""
    variable: str
    """The name by which the graph's expressions read that record."""
    graph: "Swarm"


class McpServer(Frozen):
    """The arguments of `mcp(...)`."""

    server: str | tuple[str, ...]
    """A URL, or the command that starts it."""
    only: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    env: tuple[str, ...] = ()
    """The names of the environment variables that the command gets."""
    api_key_env: str | None = None
    timeout: Seconds = 60
    folder: str = "."
    """Where the command runs."""

    @field_validator("server")
    @classmethod
    def _is_a_url_or_a_command(cls, server: str | tuple[str, ...]) -> str | tuple[str, ...]:
        if isinstance(server, str) and server.startswith(("http://", "https://")):
            if not (parts := urlsplit(server)).hostname or parts.username or parts.password:
                raise ValueError("a URL needs a host, and no password; use `api_key_env`")
        elif not (shlex.split(server) if isinstance(server, str) else server):
            raise ValueError("it must be a URL or a command")
        return server

    @field_validator("env", "api_key_env")
    @classmethod
    def _are_names(cls, names: tuple[str, ...] | str | None) -> tuple[str, ...] | str | None:
        if not all(map(str.isidentifier, [names] if isinstance(names, str) else names or ())):
            raise ValueError("it takes the names of environment variables, not their values")
        return names

    @model_validator(mode="after")
    def _secrets_suit_the_transport(self) -> Self:
        if self.env if self.url else self.api_key_env:
            raise ValueError("`env` is for a command, and `api_key_env` for a URL")
        return self

    @property
    def url(self) -> str | None:
        is_url = isinstance(self.server, str) and self.server.startswith(("http://", "https://"))
        return str(self.server) if is_url else None

    @property
    def command(self) -> list[str]:
        return shlex.split(self.server) if isinstance(self.server, str) else list(self.server)

    def __str__(self) -> str:
        """Without a URL's query, which may hold a key."""
        return self.url.partition("?")[0] if self.url else shlex.join(self.command)


class Op(Frozen):
    """What a node does, with its arguments bound. Replicas share one."""

    name: str
    about: str | None = None
    arguments: tuple[Argument, ...] = ()
    ports: tuple[Port, ...] = ()
    result: Type = TEXT
    many: bool = False
    max_values: Count | None = None
    """The most values that one call of a `many` op emits. The rest are dropped."""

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
    tools: tuple[GraphTool, ...] = ()
    servers: tuple[McpServer, ...] = ()
    max_turns: Annotated[int, Field(ge=2, le=1_000)] = 8
    """The most requests in the tool loop. The last one must answer."""

    value: Expression | None = None
    python: Function | None = None
    pure: bool = False
    timeout: Seconds | None = None
    on_error: Literal["fail", "skip"] = "fail"

    @property
    def calls_model(self) -> bool:
        return self.prompt is not None

    @property
    def offers_confidence(self) -> bool:
        """Whether `confidence` is its model's. A parameter or a port of that name comes first."""
        names = [argument.name for argument in self.arguments] + [port.name for port in self.ports]
        return self.calls_model and "confidence" not in names

    @property
    def has_tools(self) -> bool:
        return bool(self.tools or self.servers)

    @property
    def has_lazy_port(self) -> bool:
        return any(port.mode == "lazy" for port in self.ports)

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
    def private_inputs(self) -> frozenset[str]:
        return frozenset(column.name for column in self.inputs if column.private)

    def ops_by_path(self) -> dict[str, Op]:
        """Each node's op. A node inside a tool has the path `node/tool/inner node`."""
        found = {}
        for node in self.nodes:
            op = found[node.name] = self.ops[node.op]
            for tool in op.tools:
                inside = tool.graph.ops_by_path().items()
                found |= {f"{node.name}/{tool.name}/{path}": inner for path, inner in inside}
        return found

    def graphs(self) -> Iterator["Swarm"]:
        """This graph, and those of its tools at any depth."""
        yield self
        for op in self.ops:
            for tool in op.tools:
                yield from tool.graph.graphs()

    @property
    def is_free(self) -> bool:
        return all(op.is_free for op in self.ops)

    def model_names(self) -> set[str]:
        """The models that it may call, in its tools too."""
        return {name for graph in self.graphs() for op in graph.ops for name in op.models}

    @property
    def output_type(self) -> Type:
        result = self.op(self.output).result
        return list_of(result) if self.output_many else result
