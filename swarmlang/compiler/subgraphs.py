"""Lowers `tools = [...]`: each op or agent to a small graph that the model's arguments feed."""

import re
from typing import Any

from swarmlang.compiler.expansion import Expansion, about_of
from swarmlang.compiler.feeding import code_at, ends_of, source_of
from swarmlang.compiler.findings import CompileError, LimitError
from swarmlang.compiler.graph_check import GraphCheck
from swarmlang.compiler.graphs import lower_graph
from swarmlang.compiler.links import LinkDraft
from swarmlang.compiler.ops import OpLowering
from swarmlang.compiler.parameters import data_type
from swarmlang.compiler.types import substitute, type_arguments
from swarmlang.compiler.values import Given, NodeRef, Recipe, Scope, describe, leaves, recursion
from swarmlang.ir.graph import GraphTool, McpServer, Port, Swarm
from swarmlang.ir.types import Type, list_of, optional, record
from swarmlang.syntax import tree

MAX_TOOLS = 128
MAX_TOOL_DEPTH = 8


def lower_tools(setting: Given, host: OpLowering) -> dict[str, Any]:
    """The `tools` and `servers` of an `Op`."""
    around, tools = host.surroundings.open_tools, []
    if len(around) >= MAX_TOOL_DEPTH:
        raise LimitError(setting.span, f"tools here nest past the limit of {MAX_TOOL_DEPTH}")
    for name, recipe in _offered(setting).items():
        # A list in a `let` doesn't know who uses it, so its cycle shows only as it comes round.
        if any(recipe is outer for outer in around):
            raise recursion(recipe, [outer.declaration for outer in around])
        host.surroundings.used.add(recipe.declaration)
        around.append(recipe)
        with host.findings.attempt(recipe.span):
            tools.append(_lower(name, recipe, host))
        around.pop()
    servers = (value for value in leaves(setting.value) if isinstance(value, McpServer))
    return {"tools": tuple(tools), "servers": tuple(dict.fromkeys(servers))}


def _offered(setting: Given) -> dict[str, Recipe]:
    """The ops and agents, by the names that the model sees."""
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


def _lower(name: str, recipe: Recipe, host: OpLowering) -> GraphTool:
    findings, span, declaration = host.findings, recipe.span, recipe.declaration
    failures = findings.failures
    # One name for each depth, since a tool may hand its own arguments on to its own tools.
    variable = f"_tool{len(host.surroundings.open_tools)}"
    types = {key: substitute(type_, {}) for key, type_ in type_arguments(recipe).items()}
    parameters = _unbound(recipe, Scope(recipe.module, dict(types)))
    filled = {
        key: Given(code_at(span, f"{variable}.{key}"), span, host.module) for key in parameters
    }
    recipe = recipe._replace(types=tuple(types.values()), arguments=recipe.arguments | filled)
    graph = Expansion(findings, host.sketch)
    entries, last = ends_of(graph.make(recipe, name, span, {}))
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
    parts = lower_graph(graph, outer, host.surroundings)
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
    """A default counts as bound, so that no model can lift a limit that a library has set."""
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
