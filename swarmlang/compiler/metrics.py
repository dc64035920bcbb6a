"""Lowers and checks what an `optimize` block measures: its score, its metrics and its judge."""

from swarmlang.compiler.code_check import check_expression, could_be
from swarmlang.compiler.context import LoweringContext
from swarmlang.compiler.findings import CompileError, Findings
from swarmlang.compiler.subgraphs import lower_score
from swarmlang.compiler.values import GivenValue, Recipe, describe
from swarmlang.diagnostics import Span
from swarmlang.ir.graph import Argument, Expression, Node, Op, Swarm
from swarmlang.ir.target import Target
from swarmlang.ir.types import ANY, BOOL, Type, list_of, optional, record
from swarmlang.semantics.scores import EXACT, fields_read, figure_of, is_judged, variables_read
from swarmlang.semantics.templates import as_template, variables_of
from swarmlang.syntax import tree

_CLASS_KINDS = ("enum", "text", "bool", "int", "any")


def nodes_type(swarm: Swarm) -> Type:
    """Returns the type of `nodes`: for each node, the list of what it emitted."""
    results = ({swarm.ops[op].result for op in ops} for ops in swarm.possible_ops())
    return record(
        {
            node.name: list_of(types.pop() if len(types) == 1 else ANY)
            for node, types in zip(swarm.nodes, results, strict=True)
        }
    )


def lower_measure(
    setting: GivenValue, outer: dict[str, Type], many: bool, context: LoweringContext
) -> Swarm:
    """Lowers a target or a metric, with the checks that some of `std.score` need."""
    score, recipe = lower_score(setting, outer, many, context), setting.value
    if not isinstance(recipe, Recipe):
        return score
    if figure_of(score) != "mean":
        _check_classes(recipe, outer)
    is_judge = recipe.module.library and recipe.name == "Judge"
    if is_judge and not recipe.arguments.keys() & {"gold", "rubric"}:
        hint = 'give it {{ label.answer }}, or rubric = "The answer is polite and complete."'
        raise CompileError(setting.span, "`Judge` needs a gold value or a rubric", hint)
    return score


def _check_classes(recipe: Recipe, outer: dict[str, Type]) -> None:
    if not isinstance(recipe.declaration, tree.Op):
        message = "a figure over classes is of all rows together, so it can't be part of an agent"
        raise CompileError(recipe.span, message, "make it the whole score")
    types = {"predicted": outer["output"]}
    for name, readable in (("gold", {"label", "input"}), ("predicted", {"output", "input"})):
        if argument := recipe.arguments.get(name):
            code, span, module = argument
            if not isinstance(code, tree.Code):
                raise CompileError(span, f"`{name}` takes a `{{{{ }}}}`, not {describe(code)}")
            expression, types[name] = check_expression(code, outer, module, "this argument")
            if others := variables_of(as_template(expression.code)) & (outer.keys() - readable):
                raise CompileError(span, f"`{name}` of `{recipe.name}` can't read `{min(others)}`")
    for name, type_ in types.items():
        if type_.present.kind not in _CLASS_KINDS:
            what = "label" if name == "gold" else "output"
            message = f"`{recipe.name}` needs one class for each row, and the {what} is {type_}"
            hint = "take one field, as in ({{ label.queue }}, predicted = {{ output.queue }})"
            raise CompileError(recipe.span, message, hint)


def lower_metric(
    setting: GivenValue, outer: dict[str, Type], many: bool, context: LoweringContext
) -> Swarm:
    """Lowers a score that may give `none`, for a row to which it doesn't apply."""
    score = lower_measure(setting, outer, many, context)
    if not isinstance(setting.value, tree.Code):
        return score
    op = score.ops[0].model_copy(update={"result": optional(ANY)})
    return score.model_copy(update={"ops": (op,)})


def lower_metrics(
    written: tree.Expr,
    setting: GivenValue,
    outer: dict[str, Type],
    many: bool,
    context: LoweringContext,
) -> dict[str, Swarm] | None:
    if not isinstance(setting.value, dict):
        hint = "write it as metrics = { short = {{ output | length < 200 }} }"
        message = f"`metrics` must be a record, not {describe(setting.value)}"
        raise CompileError(setting.span, message, hint)
    fields = written.fields if isinstance(written, tree.Record) else []
    spans, metrics = {field.name.text: field.value.span for field in fields}, {}
    for name, value in setting.value.items():
        with setting.module.findings.attempt(span := spans.get(name, setting.span)):
            one = setting._replace(value=value, span=span)
            metrics[name] = lower_metric(one, outer, many, context)
    return metrics or None


def with_judge_checked(
    target: Target, output: Type, settings: dict[str, tree.Binding], findings: Findings
) -> Target:
    """Where the score is a judge, lets rows lack labels, and checks it against those they have."""
    span, result = settings["maximize"].value.span, target.score.op(target.score.output).result
    if target.check_judge:
        checked = target.check_judge.op(target.check_judge.output).result
        if not (is_judged(target) and could_be(result, BOOL) and could_be(checked, BOOL)):
            message = "`check_judge` and `maximize` must both give true or false"
            if not is_judged(target):
                message = "`check_judge` is for a score that reads no label, and this one does"
            raise CompileError(settings["check_judge"].name.span, message)
    if not is_judged(target):
        return target
    check = target.check_judge
    if not check and target.labels and result == BOOL:
        check = _usual_check(target, output, span, findings)
    taught = target.teachers or {}
    labels = tuple(
        label if label.name in taught else label.model_copy(update={"type": optional(label.type)})
        for label in target.labels
    )
    return target.model_copy(update={"labels": labels, "check_judge": check})


def _usual_check(target: Target, output: Type, span: Span, findings: Findings) -> Swarm | None:
    """A label is either the right output or, where it is a bool, a verdict on the output."""
    ops, names = [], list(target.label_types)
    about_nodes = {
        name
        for metric in (target.metrics or {}).values()
        if "output" not in variables_read(metric)
        for name in fields_read(metric, "label", names)
    }
    for label in (label for label in target.labels if label.name not in about_nodes):
        read = Expression(code=f"label.{label.name}")
        if label.type.present == BOOL != output.present:
            ops.append(Op(name="score", result=ANY, value=read))
        elif could_be(label.type, output) or could_be(label.type.present.inner, output):
            sides = {"answer": Expression(code="output"), "gold": read}
            arguments = tuple(Argument(name=n, type=ANY, expression=e) for n, e in sides.items())
            ops.append(Op(name="Exact", result=BOOL, python=EXACT, pure=True, arguments=arguments))
    if len(ops) == 1:
        return Swarm(name="score", ops=(ops[0],), nodes=(Node(name="score", op=0),), output=0)
    hint = "say when the labels call an output right: check_judge = {{ output == label.answer }}"
    if ops:
        findings.warn(span, "it is not clear which label to check this judge against", hint)
    return None
