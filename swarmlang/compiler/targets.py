"""Lowers an `optimize` block."""

from typing import Any

from jinja2 import nodes

from swarmlang.compiler.code_parse import parse_code
from swarmlang.compiler.constructors import construct, settings_of
from swarmlang.compiler.context import LoweringContext
from swarmlang.compiler.expressions import given
from swarmlang.compiler.findings import AlreadyReportedError, CompileError
from swarmlang.compiler.graphs import columns, row_type
from swarmlang.compiler.metrics import (
    lower_measure,
    lower_metric,
    lower_metrics,
    nodes_type,
    with_judge_checked,
)
from swarmlang.compiler.subgraphs import lower_score, scored_type
from swarmlang.compiler.teachers import lower_teachers
from swarmlang.compiler.values import (
    GivenValue,
    Module,
    Scope,
    StageDraft,
    as_model,
    describe,
)
from swarmlang.diagnostics import Span, listing, suggest
from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import Swarm
from swarmlang.ir.target import (
    STAGES,
    ChoicesStage,
    CustomStage,
    EdgesStage,
    ModelsStage,
    ReinforceStage,
    Rows,
    Target,
)
from swarmlang.ir.types import ANY, FLOAT, Type
from swarmlang.semantics.fitting import fits
from swarmlang.semantics.scores import figure_of
from swarmlang.syntax import tree

_SOURCES = ("data", "train", "validate", "test")
TARGET_SETTINGS = (
    *_SOURCES,
    "maximize",
    "metrics",
    "check_judge",
    "subject_to",
    "as_good_as",
    "tolerance",
    "on_failure",
    "stages",
    "max_calls",
    "max_usd",
)
_COSTS = {"calls": FLOAT, "usd": FLOAT, "seconds": FLOAT}


def lower_target(
    block: tree.Optimize, swarm: Swarm | None, module: Module, context: LoweringContext
) -> Target:
    """`swarm` is None where it has errors of its own; the block is checked all the same."""
    findings, span = module.findings, block.name.span
    labels = columns(block.body, module, "the label")
    inputs = {column.name for column in swarm.inputs} if swarm else set()
    for item in block.body:
        if isinstance(item, tree.Field) and item.name.text in inputs:
            message = f"`{item.name.text}` is an input too, so the swarm would see its own answer"
            findings.error(item.name.span, message, "remove the input, or rename one of them")
    teachers = lower_teachers(block, labels, swarm, module, context) or None
    outer = {
        "output": swarm.output_type if swarm else ANY,
        "input": row_type(swarm.inputs) if swarm else ANY,
        "label": row_type(labels),
        "nodes": nodes_type(swarm) if swarm else ANY,
        **_COSTS,
    }
    many = bool(swarm and swarm.output_many)
    settings = settings_of(block.body, TARGET_SETTINGS, "an `optimize` block", findings)
    values: dict[str, GivenValue] = {}
    for name, binding in settings.items():
        with findings.attempt(binding.value.span):
            setting = given(binding.value, Scope(module))
            if name == "maximize":
                _check_sign(setting, "on_failure" in settings)
                value: Any = lower_measure(setting, outer, many, context)
                if "on_failure" in settings and figure_of(value) != "mean":
                    message = "`on_failure` means nothing here: a row that fails is a miss"
                    findings.error(settings["on_failure"].name.span, message)
            elif name == "metrics":
                value = lower_metrics(binding.value, setting, outer, many, context)
            elif name == "check_judge":
                value = lower_metric(setting, outer, many, context)
            elif name == "stages":
                value = _stages(setting, swarm, outer, context)
            elif name == "as_good_as":
                value = _reference(setting, swarm)
            else:
                value = _setting(name, setting, context)
            key = {"maximize": "score", "validate": "validation"}.get(name, name)
            values[key] = setting._replace(value=value)
    if "data" in settings and (clash := [name for name in ("train", "test") if name in settings]):
        hint = "`data` is split for you; or give `train` and `test` alone"
        findings.error(
            settings[clash[0]].name.span, f"`{clash[0]}` can't be used with `data`", hint
        )
    if "maximize" not in settings:
        hint = "add one, such as: maximize = {{ output == label.answer }}"
        raise CompileError(span, "this `optimize` block has no `maximize`", hint)
    if "score" not in values:
        raise AlreadyReportedError
    selects = "validation" not in values or values["validation"].value is not None
    known = {"labels": labels, "teachers": teachers, "selects": selects}
    target = construct(Target, "optimize", values, span, **known)
    return with_judge_checked(target, outer["output"], settings, findings)


def _setting(name: str, setting: GivenValue, context: LoweringContext) -> Any:
    value, span, module = setting
    if name in _SOURCES:
        if isinstance(value, str):
            return Rows(source=module.source(value))
        if not isinstance(value, Rows) and (name, value) != ("validate", None):
            message = f"`{name}` must be a path or rows(...), not {describe(value)}"
            raise CompileError(span, message)
    if name == "subject_to":
        if not isinstance(value, tree.Code):
            hint = "write it as `subject_to = {{ usd <= 0.004 }}`"
            raise CompileError(span, "`subject_to` takes a run-time expression", hint)
        return context.expression(value, _COSTS, module, "`subject_to`")[0]
    return value


def _reference(setting: GivenValue, swarm: Swarm | None) -> float | str:
    """What `as_good_as` names. A node must be able to stand in for the output."""
    value: object = setting.value
    span = setting.span
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        hint = 'write "single", "start", the name of a node in quotes, or a score'
        raise CompileError(span, f"`as_good_as` can't take {describe(value)}", hint)
    if swarm and isinstance(value, str) and value not in ("single", "start"):
        ops = {node.name: swarm.ops[node.op] for node in swarm.nodes}
        if value not in ops:
            nearest = suggest(value, ["single", "start", *ops], "choices")
            raise CompileError(span, f"`{swarm.name}` has no node `{value}`", nearest)
        if not fits(given := ops[value].result, wanted := swarm.op(swarm.output).result):
            message = f"`{value}` gives {given}, so it can't be scored as the output, a {wanted}"
            raise CompileError(span, message)
    return value


def _stages(
    setting: GivenValue, swarm: Swarm | None, outer: dict[str, Type], context: LoweringContext
) -> list[Frozen]:
    drafts, span, _ = setting
    if not isinstance(drafts, list) or not all(isinstance(d, StageDraft) for d in drafts):
        hint = f"write a list such as [edges(), demos()]; the stages are {listing(STAGES)}"
        raise CompileError(span, "`stages` must be a list of stages", hint)
    stages = []
    for draft in drafts:
        if swarm:
            _check_applies(draft.stage, swarm, span)
        if isinstance(draft.stage, CustomStage):
            context.check_exists(draft.stage.python, span)
        lowered: dict[str, Any] = {}
        if draft.signal and draft.signal.value is not None:
            takes = scored_type(draft.signal, swarm.op(swarm.output).result if swarm else ANY)
            variables = {"output": takes, "input": outer["input"]}
            lowered["signal"] = lower_score(draft.signal, variables, False, context)
            lowered["signal_takes"] = takes
        if draft.model and draft.model.value is not None:
            lowered["model"] = context.model_name(as_model(draft.model), span)
        stages.append(draft.stage.model_copy(update=lowered))
    return stages


def _check_applies(stage: Frozen, swarm: Swarm, span: Span) -> None:
    if isinstance(stage, EdgesStage | ReinforceStage):
        if not any(link.potential for link in swarm.all_links()):
            hint = "write edges as `a ~> b` to let the optimizer keep or drop them"
            message = f"`{stage.kind}()` needs potential edges, and `{swarm.name}` has none"
            raise CompileError(span, message, hint)
    elif isinstance(stage, ChoicesStage | ModelsStage) and not swarm.has_choices:
        hint = "offer one with `model = choose(cheap, strong)`"
        message = f"`{stage.kind}()` needs a choice, and `{swarm.name}` has none"
        raise CompileError(span, message, hint)


def _check_sign(setting: GivenValue, stated: bool) -> None:
    """A failed row scores 0 by default, which would beat a row that worked and scored below 0."""
    if stated or not isinstance(setting.value, tree.Code):
        return
    code = parse_code(setting.value.body, bare=True)
    charged = isinstance(code, nodes.Sub) and any(
        getattr(node, "name", "") in _COSTS
        for node in (code.right, *code.right.find_all(nodes.Name))
    )
    if isinstance(code, nodes.Neg) or (charged and not isinstance(code.left, nodes.Const)):  # type: ignore[attr-defined]
        hint = "state the score of a row that fails, below any other: on_failure = -1"
        raise CompileError(
            setting.span, "this score can be negative, so `on_failure` is needed", hint
        )
