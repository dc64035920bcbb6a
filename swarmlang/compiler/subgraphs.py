"""Lowers scores, tools and what Python runs, each to a small graph that is fed from outside."""

import re
from typing import Any

from swarmlang.compiler.code_check import could_be
from swarmlang.compiler.context import LoweringContext
from swarmlang.compiler.expansion import Expansion, about_of
from swarmlang.compiler.findings import CompileError, LimitError
from swarmlang.compiler.graph_check import GraphCheck
from swarmlang.compiler.graphs import lower_graph
from swarmlang.compiler.links import LinkDraft
from swarmlang.compiler.ops import OpLowering
from swarmlang.compiler.parameters import data_type, interface_of
from swarmlang.compiler.types import resolve, substitute, type_arguments, variables_in
from swarmlang.compiler.values import (
    AgentRef,
    GivenValue,
    Module,
    NodeRef,
    Recipe,
    Scope,
    describe,
    leaves,
    recursion,
)
from swarmlang.diagnostics import Span, listing
from swarmlang.ir.graph import GraphTool, McpServer, Node, Op, Port, Swarm
from swarmlang.ir.types import ANY, BOOL, FLOAT, Type, list_of, optional, record
from swarmlang.semantics.fitting import fits, ports_for
from swarmlang.syntax import tree

MAX_TOOLS = 128
MAX_TOOL_DEPTH = 8


def scored_type(setting: GivenValue, default: Type) -> Type:
    """The type that a scoring recipe takes at its first port, where it names one."""
    if isinstance(setting.value, Recipe):
        graph = Expansion(setting.module.findings)
        made = graph.make(setting.value, "score", setting.span, {})
        for node in ends_of(made)[0]:
            for port in graph.nodes[node.index].signature.ports:
                return default if variables_in(port.type) else port.type
    return default


def lower_score(
    setting: GivenValue, outer: dict[str, Type], many: bool, context: LoweringContext
) -> Swarm:
    value, span, module = setting
    if isinstance(value, Recipe):
        swarm = _score_graph(value, span, module, outer, many, context)
        result = swarm.op(swarm.output).result
    elif isinstance(value, tree.Code):
        expression, result = context.expression(value, outer, module, "a score")
        op = Op(name="score", result=ANY, value=expression)
        swarm = Swarm(name="score", ops=(op,), nodes=(Node(name="score", op=0),), output=0)
    else:
        hint = "write an expression, such as {{ output == label.answer }}, or a recipe that scores"
        raise CompileError(span, f"a score can't be {describe(value)}", hint)
    if not (could_be(result, FLOAT) or could_be(result, BOOL)):
        raise CompileError(span, f"a score is a number or a bool, and this gives {result}")
    return swarm


def _score_graph(
    recipe: Recipe,
    span: Span,
    module: Module,
    outer: dict[str, Type],
    many: bool,
    context: LoweringContext,
) -> Swarm:
    """Lowers a scoring recipe to a graph, with one more node that feeds it the output."""
    failures = module.findings.failures
    graph = Expansion(module.findings)
    made = graph.make(recipe, "score", span, {})
    entries, last = ends_of(made)
    fed = tuple(node.index for node in entries if graph.nodes[node.index].signature.ports)
    output = outer["output"]
    # A list goes whole to a port that takes lists, and else value by value.
    spread = many and not any(
        port.type.kind == "list" and ports_for(output, (port,), None)
        for node in fed
        for port in graph.nodes[node].signature.ports
    )
    if fed:
        source = graph.make(source_of("output", output, spread, span, module), "output", span, {})
        graph.links.insert(0, LinkDraft((source.index,), fed, False, span, module))
    swarm = Swarm(name="score", output=last.index, **lower_graph(graph, outer, context))
    GraphCheck(swarm, graph, span).run(since=failures)
    return swarm


def lower_tools(setting: GivenValue, host: OpLowering) -> dict[str, Any]:
    """Lowers a `tools` setting to the `tools` and `servers` of an `Op`."""
    tools = _lower_all(_offered(setting), setting.span, host, {})
    servers = (value for value in leaves(setting.value) if isinstance(value, McpServer))
    return {"tools": tuple(tools), "servers": tuple(dict.fromkeys(servers))}


def lower_recipes(host: OpLowering, inherited: dict[str, GivenValue]) -> dict[str, Any]:
    """Lowers the `op` arguments of a Python op to the `tools` and `recipes` of an `Op`."""
    tools: list[GraphTool] = []

    def lower(value: Any, name: str, param: tree.Param, span: Span) -> Any:
        if isinstance(value, list):
            return [lower(item, f"{name}[{i}]", param, span) for i, item in enumerate(value)]
        if isinstance(value, McpServer):
            raise CompileError(span, "only a model can call `mcp(...)`, and this op has none")
        for tool in _lower_all({name: value} if value else {}, span, host, inherited):
            tools.append(tool)
            if interface := interface_of(param.type):
                subject = f"`{value.name}`, the `{param.name.text}` of `{host.recipe.name}`,"
                _check_interface(tool, interface, host.scope, subject, span)
        return value and name

    recipes = {
        param.name.text: lower(given.value, param.name.text, param, given.span)
        for param, given in host.recipes
    }
    return {"tools": tuple(tools), "recipes": recipes}


def _check_interface(
    tool: GraphTool, interface: tree.TypeExpr, scope: Scope, subject: str, span: Span
) -> None:
    """The record in `op[...]` has what the recipe is given and, as `output`, what it gives."""
    if (record_ := resolve(interface, scope)).kind != "record":
        hint = "write op[{ question: text, output: int }] for one that takes `question`"
        raise CompileError(interface.span, "`op[...]` takes a record", hint)
    given, takes = dict(record_.fields), dict(tool.parameters.fields)
    wanted, result = given.pop("output", ANY), tool.graph.op(tool.graph.output).result
    for name, type_ in given.items():
        if name not in takes or not fits(type_, takes[name]):
            hint = f"it needs a port `each {name}`, of the type {type_}"
            raise CompileError(span, f"{subject} must take `{name}`", hint)
    if needed := [name for name in takes if name not in given and takes[name].kind != "optional"]:
        raise CompileError(
            span, f"{subject} is given only {listing(given)}, and needs `{needed[0]}`"
        )
    if not fits(result, wanted):
        raise CompileError(span, f"{subject} must give {wanted}, and it gives {result}")


def _lower_all(
    recipes: dict[str, Recipe], span: Span, host: OpLowering, inherited: dict[str, GivenValue]
) -> list[GraphTool]:
    around, tools = host.context.open_tools, []
    if len(around) >= MAX_TOOL_DEPTH:
        raise LimitError(span, f"tools here nest past the limit of {MAX_TOOL_DEPTH}")
    for name, recipe in recipes.items():
        # A list in a `let` doesn't know who uses it, so its cycle shows only as it comes round.
        if any(recipe is outer for outer in around):
            raise recursion(recipe, [outer.declaration for outer in around])
        host.context.used.add(recipe.declaration)
        around.append(recipe)
        with host.findings.attempt(recipe.span):
            tools.append(_lower(name, recipe, host, inherited))
        around.pop()
    return tools


def _offered(setting: GivenValue) -> dict[str, Recipe]:
    """Returns the recipes in a `tools` setting, by the names that the model sees."""
    value, span, _ = setting
    if not isinstance(value, list | dict):
        raise CompileError(span, f"`tools` must be a list, not {describe(value)}", "write [...]")
    pairs = value.items() if isinstance(value, dict) else [(None, item) for item in leaves(value)]
    offered: dict[str, Recipe] = {}
    for key, item in pairs:
        if isinstance(item, McpServer):
            continue
        if not isinstance(item, Recipe):
            message = f"a tool is an op, an agent or `mcp(...)`, not {describe(item)}"
            raise CompileError(span, message)
        name = item.name if key is None else key
        hint = f"name them in a record: tools = {{ first = {item.name}(...), second = ... }}"
        if name in offered:
            raise CompileError(span, f"two tools are called `{name}`", hint)
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
            message = f"a tool's name is up to 64 ASCII letters, digits and `_`, unlike `{name}`"
            raise CompileError(span, message, hint)
        offered[name] = item
    if len(offered) > MAX_TOOLS:
        raise CompileError(span, f"this is past the limit of {MAX_TOOLS} tools")
    return offered


def _lower(
    name: str, recipe: Recipe, host: OpLowering, inherited: dict[str, GivenValue]
) -> GraphTool:
    findings, span, declaration = host.findings, recipe.span, recipe.declaration
    failures = findings.failures
    # One name for each depth, since a tool may hand its own arguments on to its own tools.
    variable = f"_tool{len(host.context.open_tools)}"
    types = {key: substitute(type_, {}) for key, type_ in type_arguments(recipe).items()}
    parameters = _unbound(recipe, Scope(recipe.module, dict(types)))
    filled = {
        key: GivenValue(code_at(span, f"{variable}.{key}"), span, host.module) for key in parameters
    }
    recipe = recipe._replace(types=tuple(types.values()), arguments=recipe.arguments | filled)
    graph = Expansion(findings, host.sketch, owner=host.scope.path.removesuffix(".") + "/")
    entries, last = ends_of(graph.make(recipe, name, span, inherited))
    for port, nodes in _open_ports(graph, entries).items():
        gathers, item = port.mode != "each", substitute(port.type, {})
        if gathers and port.name in parameters:
            continue
        type_ = list_of(item) if gathers else item
        parameters.setdefault(port.name, optional(type_) if gathers else type_)
        source = source_of(f"{variable}.{port.name}", type_, gathers, span, host.module)
        index = graph.make(source, f"{name}({port.name})", span, {}).index
        graph.links.insert(0, LinkDraft((index,), nodes, False, span, host.module, port.name))
    outer = host.outer | {variable: record(parameters)}
    parts = lower_graph(graph, outer, host.context)
    swarm = Swarm(name=name, output=last.index, output_many=True, **parts)
    GraphCheck(swarm, graph, span).run(since=failures)
    if isinstance(declaration, tree.Agent):
        about = text.value if (text := about_of(declaration)) else ""
    else:
        about = swarm.op(swarm.output).about or ""
    return GraphTool(
        name=name, about=about, parameters=record(parameters), variable=variable, graph=swarm
    )


def _unbound(recipe: Recipe, scope: Scope) -> dict[str, Type]:
    """Returns the parameters that the model fills in: those with no argument and no default.

    So no model can lift a limit that a library has set.
    """
    return {
        param.name.text: type_
        for param in recipe.declaration.params
        if param.name.text not in recipe.arguments and param.default is None
        if (type_ := data_type(param, scope))
    }


def _open_ports(graph: Expansion, entries: tuple[NodeRef, ...]) -> dict[Port, tuple[int, ...]]:
    """The ports that an edge to the tool would reach, with the nodes that have each."""
    ports: dict[Port, tuple[int, ...]] = {}
    for node in entries:
        for port in graph.nodes[node.index].signature.ports:
            ports[port] = (*ports.get(port, ()), node.index)
    return ports


def ends_of(made: NodeRef | AgentRef) -> tuple[tuple[NodeRef, ...], NodeRef]:
    """Returns the entry nodes of a node or an agent, and the node that gives its result."""
    return (made.entries, made.output) if isinstance(made, AgentRef) else ((made,), made)


def code_at(span: Span, text: str) -> tree.Code:
    return tree.Code(span, tree.String(span, text, span))


def source_of(code: str, type_: Type, spread: bool, span: Span, module: Module) -> Recipe:
    """Makes the recipe of a node that emits the value of `code`.

    It is `op output[T](value: any) -> T { value = {{ value }} }`, given `{{ code }}`.

    With `spread`, it emits the items of a list one by one.
    """

    def name(text: str) -> tree.Name:
        return tree.Name(span, text)

    param = tree.Param(name("value"), tree.NamedType(span, name("any")), code_at(span, code))
    result = tree.NamedType(span, name("T"))
    body = tree.Binding(name("value"), code_at(span, "value"))
    op = tree.Op(name("output"), [tree.TypeParam(name("T"), None)], [param], result, spread, [body])
    return Recipe(op, module, (type_.inner if spread else type_,), {}, span)
