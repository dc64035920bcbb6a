"""A swarm as a flat graph: agents are expanded, loops unrolled and types resolved."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, NonNegativeInt, field_validator, model_validator

from swarmlang.ir.base import Frozen
from swarmlang.ir.types import TEXT, Type, list_of

Temperature = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
"""How hard a model thinks before it answers."""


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
    """An op or an agent that a model or an op's Python may call, as a small graph of its own."""

    name: str
    about: str = ""
    parameters: Type
    """A record of what the caller fills in."""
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
    history: Expression | None = None
    """A chat, whose turns are sent before the prompt."""
    reply: Type | None = None
    options: Expression | None = None
    """The options of its enum to which the reply is limited on this row."""
    require: Expression | None = None
    require_message: str | None = None
    """A template of what the model is told where its reply fails `require`."""
    models: tuple[str, ...] = ()
    """The model that it calls, or those that the optimizer may choose from, the first by
    default.
    """
    temperature: Temperature | None = None
    max_tokens: Count | None = None
    reasoning: Effort | None = None
    samples: Annotated[int, Field(ge=1, le=10_000)] = 1
    tune: bool = True
    tools: tuple[GraphTool, ...] = ()
    """What its model may call or, in an op with `recipes`, what its Python may."""
    servers: tuple[McpServer, ...] = ()
    max_turns: Annotated[int, Field(ge=2, le=1_000)] = 8
    """The most requests in the tool loop. The last one must answer."""

    value: Expression | None = None
    python: Function | None = None
    recipes: dict[str, JsonValue] = Field(default_factory=dict)
    """For each `op` parameter of its Python, the name of one of `tools`, a list of them or None."""
    pure: bool = False
    timeout: Seconds | None = None
    on_error: Literal["fail", "skip"] = "fail"

    @property
    def calls_model(self) -> bool:
        return self.prompt is not None or self.history is not None

    @property
    def offers_confidence(self) -> bool:
        """Whether `confidence` is its model's. A parameter or a port of that name comes first."""
        names = [argument.name for argument in self.arguments] + [port.name for port in self.ports]
        return self.calls_model and "confidence" not in names

    @property
    def has_tools(self) -> bool:
        return self.calls_model and bool(self.tools or self.servers)

    @property
    def has_lazy_port(self) -> bool:
        return any(port.mode == "lazy" for port in self.ports)

    @property
    def is_free(self) -> bool:
        """Whether running it costs nothing and changes nothing."""
        runs_nothing_dear = not self.calls_model and all(t.graph.is_free for t in self.tools)
        return runs_nothing_dear and (self.python is None or self.pure)

    @property
    def reply_type(self) -> Type:
        """What the model is asked for."""
        return self.reply or (list_of(self.result) if self.many else self.result)

    def by_path(self, node: str) -> dict[str, "Op"]:
        """This op as that of `node`, and the ops inside its tools as `node/tool/inner node`."""
        found = {node: self}
        for tool in self.tools:
            inside = tool.graph.ops_by_path().items()
            found |= {f"{node}/{tool.name}/{path}": inner for path, inner in inside}
        return found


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


NO_LINK = Link(sources=(), targets=())
"""Takes the place of a link that the chosen options don't make."""

Cases = tuple[dict[str, NonNegativeInt], ...]
"""A condition. It holds where, in any one case, each choice that is named has that option."""


def holds_for(cases: Cases, chosen: Mapping[str, int]) -> bool:
    return any(all(chosen[name] == option for name, option in case.items()) for case in cases)


class Choice(Frozen):
    """A `choose`, other than one of models that is made node by node: see `Op.models`."""

    name: str
    options: Annotated[tuple[JsonValue, ...], Field(min_length=1)]
    """Data as it is. A model, a recipe or a node is a text that names it."""
    chosen: NonNegativeInt = 0
    """The option that the swarm's nodes, links and output have now."""
    cases: Cases = ({},)
    """Where it matters. A choice inside an option of another matters only under that option."""


class Variant(Frozen):
    """What some nodes and links are, and perhaps the output, under some of the options."""

    cases: Cases
    nodes: dict[NonNegativeInt, NonNegativeInt | None] = Field(default_factory=dict)
    """Each one's op, or None where it is absent."""
    links: dict[NonNegativeInt, Link] = Field(default_factory=dict)
    output: NonNegativeInt | None = None


class Swarm(Frozen):
    """A graph under one option of each of its choices. `under` gives it with any others.

    An index of a node, an op or a link means the same under all of them.
    """

    name: str
    inputs: tuple[Column, ...] = ()
    ops: tuple[Op, ...]
    nodes: tuple[Node, ...]
    links: tuple[Link, ...] = ()
    """In the order of the source, which is the order in which values arrive."""
    output: NonNegativeInt
    output_many: bool = False
    choices: tuple[Choice, ...] = ()
    variants: tuple[Variant, ...] = ()
    absent: tuple[NonNegativeInt, ...] = ()
    """The nodes that only other options make. They have no edges."""

    @model_validator(mode="after")
    def _indices_exist(self) -> Self:
        nodes = [
            self.output,
            *(n for link in self.all_links() for n in link.sources + link.targets),
        ]
        ops = [node.op for node in self.nodes]
        for variant in self.variants:
            nodes += [*variant.nodes, variant.output or 0]
            ops += filter(None, variant.nodes.values())
        if max(nodes) >= len(self.nodes) or max(ops) >= len(self.ops):
            raise ValueError("it refers to a node or an op that it doesn't have")
        sizes = {choice.name: len(choice.options) for choice in self.choices}
        cases = [case for part in (self.choices, self.variants) for p in part for case in p.cases]
        cases.append({choice.name: choice.chosen for choice in self.choices})
        if any(link >= len(self.links) for v in self.variants for link in v.links) or any(
            option >= sizes.get(name, 0) for case in cases for name, option in case.items()
        ):
            raise ValueError("it refers to a link or an option that it doesn't have")
        return self

    @property
    def chosen(self) -> dict[str, JsonValue]:
        """The option that each choice has now."""
        return {choice.name: choice.options[choice.chosen] for choice in self.choices}

    def choices_in_use(self) -> list[Choice]:
        """Its choices, without those inside an option that is not chosen."""
        chosen = {choice.name: choice.chosen for choice in self.choices}
        return [choice for choice in self.choices if holds_for(choice.cases, chosen)]

    def under(self, options: Mapping[str, JsonValue]) -> "Swarm":
        """The swarm with these options. A choice that they don't name keeps the one that it has."""
        chosen = {
            c.name: c.options.index(options[c.name]) if c.name in options else c.chosen
            for c in self.choices
        }
        nodes, links, output, absent = list(self.nodes), list(self.links), self.output, []
        for variant in self.variants:
            if holds_for(variant.cases, chosen):
                for index, op in variant.nodes.items():
                    if op is None:
                        absent.append(index)
                    elif op != nodes[index].op:
                        nodes[index] = Node(name=nodes[index].name, op=op)
                for index, link in variant.links.items():
                    links[index] = link
                output = output if variant.output is None else variant.output
        choices = tuple(c.model_copy(update={"chosen": chosen[c.name]}) for c in self.choices)
        parts = {"nodes": tuple(nodes), "links": tuple(links), "absent": tuple(sorted(absent))}
        return self.model_copy(update=parts | {"output": output, "choices": choices})

    def shapes(self) -> Iterator["Swarm"]:
        """This swarm, and enough others for each link and each output to be in one of them."""
        yield self
        options = {choice.name: choice.options for choice in self.choices}
        for variant in self.variants:
            if variant.links or variant.output is not None:
                yield self.under({name: options[name][i] for name, i in variant.cases[0].items()})

    def all_links(self) -> list[Link]:
        """Its links under any options."""
        return [*self.links, *(link for v in self.variants for link in v.links.values())]

    def possible_ops(self) -> list[list[int]]:
        """For each node, the indices of the ops that it has under any options."""
        found: list[dict[int, None]] = [{} for _ in self.nodes]
        for variant in self.variants:
            for index, op in variant.nodes.items():
                found[index] |= {} if op is None else {op: None}
        return [list(ops) or [node.op] for ops, node in zip(found, self.nodes, strict=True)]

    @property
    def has_choices(self) -> bool:
        return bool(self.choices) or any(
            len(op.models) > 1 for graph in self.graphs() for op in graph.ops
        )

    def op(self, node: int) -> Op:
        return self.ops[self.nodes[node].op]

    @property
    def private_inputs(self) -> frozenset[str]:
        return frozenset(column.name for column in self.inputs if column.private)

    def ops_by_path(self) -> dict[str, Op]:
        """Each node's op, with the models that any option gives it.

        A node inside a tool has the path `node/tool/inner node`.
        """
        found: dict[str, Op] = {}
        for node, possible in zip(self.nodes, self.possible_ops(), strict=True):
            op = self.ops[node.op]
            found |= op.by_path(node.name)
            if len(possible) > 1:
                models = dict.fromkeys(name for i in possible for name in self.ops[i].models)
                found[node.name] = op.model_copy(update={"models": tuple(models)})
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
