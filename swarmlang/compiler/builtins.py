"""The names that every file has without an import."""

from dataclasses import replace
from functools import partial
from typing import Any

from swarmlang.compiler.choose import choose
from swarmlang.compiler.code_check import check_expression
from swarmlang.compiler.constructors import construct, function_named, match_arguments
from swarmlang.compiler.expressions import MAX_ITEMS, whole_number
from swarmlang.compiler.fallbacks import fallback
from swarmlang.compiler.findings import CompileError
from swarmlang.compiler.values import (
    AgentRef,
    Builtin,
    GivenValue,
    ModelRef,
    NodeRef,
    StageDraft,
    SwarmRef,
    describe,
    leaves,
)
from swarmlang.diagnostics import Span, SwarmError
from swarmlang.ir import types
from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import McpServer
from swarmlang.ir.models import MODELS, LocalModel, ModelSpec
from swarmlang.ir.simulation import TASKS, TEAMS
from swarmlang.ir.target import STAGES, Labels, Rows
from swarmlang.syntax import tree


def _range(positional: list[GivenValue], named: dict[str, GivenValue], span: Span) -> list[int]:
    if named or not 1 <= len(positional) <= 3:
        hint = "write range(stop), range(start, stop) or range(start, stop, step)"
        raise CompileError(span, "`range` takes one to three whole numbers", hint)
    bounds = [whole_number(given.value, given.span) for given in positional]
    if bounds[2:] == [0]:
        raise CompileError(positional[2].span, "the step of a range can't be 0")
    if len(numbers := range(*bounds)) > MAX_ITEMS:
        raise CompileError(span, f"this range is past the limit of {MAX_ITEMS:,} items")
    return list(numbers)


def _len(positional: list[GivenValue], named: dict[str, GivenValue], span: Span) -> int:
    if named or len(positional) != 1 or not isinstance(positional[0].value, list | dict | str):
        raise CompileError(span, "`len` takes one list, record or text")
    return len(positional[0].value)


def _nodes(positional: list[GivenValue], named: dict[str, GivenValue], span: Span) -> list[NodeRef]:
    match_arguments("nodes", [], [], named)
    found = []
    for given in positional:
        for agent in leaves(given.value):
            if not isinstance(agent, AgentRef | NodeRef):
                raise CompileError(given.span, f"`nodes` takes agents, not {describe(agent)}")
            inside = agent.nodes if isinstance(agent, AgentRef) else (agent,)
            found += [replace(node, family=inside[0].index) for node in inside]
    return found


def parameters_of(name: str) -> list[str]:
    """The named parameters of a built-in function: the fields of what it makes."""
    if name == "mcp":
        return [field for field in McpServer.model_fields if field != "folder"]
    if name == "labels":
        return list(Labels.model_fields)
    fields = _RECORDS[name].model_fields if name in _RECORDS else ()
    return [field for field in fields if field not in ("kind", "signal_takes")]


def _mcp(positional: list[GivenValue], named: dict[str, GivenValue], span: Span) -> McpServer:
    given = match_arguments("mcp", parameters_of("mcp"), positional, named)
    folder = given["server"].module.path(".") if "server" in given else "."
    return construct(McpServer, "mcp", given, span, folder=folder)


def _labels(positional: list[GivenValue], named: dict[str, GivenValue], span: Span) -> types.Type:
    given = match_arguments("labels", parameters_of("labels"), positional, named)
    if (rows := given.get("rows")) and isinstance(rows.value, str):
        given["rows"] = rows._replace(value=Rows(source=rows.module.source(rows.value)))
    labels, module = construct(Labels, "labels", given, span), given["rows"].module
    module.label_files.add(labels.rows.source)
    try:
        enum, warnings = module.read_labels(labels)
    except SwarmError as error:
        # A hint on --column is for commands that read rows.
        hint = error.hint and error.hint.partition("\n  name its column")[0]
        raise CompileError(span, error.message, hint) from None
    for warning in warnings:
        module.findings.warn(span, warning)
    return enum


def _record(
    name: str,
    record: type[Frozen],
    positional: list[GivenValue],
    named: dict[str, GivenValue],
    span: Span,
) -> Any:
    if name == "stage" and positional:  # its other arguments are the user's to name
        settings = {key: argument.value for key, argument in named.items()}
        named = {"settings": positional[0]._replace(value=settings)}
    given = match_arguments(name, parameters_of(name), positional, named)
    given = {key: value._replace(value=_for_ir(record, key, value)) for key, value in given.items()}
    if name in STAGES:
        signal, model = given.pop("signal", None), given.pop("model", None)
        return StageDraft(construct(record, name, given, span), signal, model)
    built = construct(record, name, given, span)
    return ModelRef(built) if isinstance(built, ModelSpec) else built


def _for_ir(record: type[Frozen], key: str, given: GivenValue) -> Any:
    value, module = given.value, given.module
    match key, value:
        case "truth", tree.Code():
            variables = {"input": types.ANY, "label": types.ANY}
            return check_expression(value, variables, module, "`truth`")[0]
        case "python", _:
            return function_named(value, given.span, module)
        case "swarm", SwarmRef():
            return value.name
        case "path", str():
            return module.path(value)
        case "source", str():
            return module.source(value)
        case "name", str() if record is LocalModel and value.startswith(("./", "../")):
            return f"./{module.path(value)}"
    return value


_RECORDS: dict[str, type[Frozen]] = {**MODELS, **STAGES, **TASKS, **TEAMS, "rows": Rows}

BUILTINS: dict[str, Any] = {
    "true": True,
    "false": False,
    "none": None,
    "text": types.TEXT,
    "int": types.INT,
    "float": types.FLOAT,
    "bool": types.BOOL,
    "file": types.FILE,
    "chat": types.CHAT,
    "any": types.ANY,
    "list": types.list_of(types.ANY),
    "range": Builtin("range", _range),
    "len": Builtin("len", _len),
    "choose": Builtin("choose", choose),
    "fallback": Builtin("fallback", fallback),
    "nodes": Builtin("nodes", _nodes),
    "labels": Builtin("labels", _labels),
    "mcp": Builtin("mcp", _mcp),
    **{name: Builtin(name, partial(_record, name, record)) for name, record in _RECORDS.items()},
}
