"""Lowers the recipe of `label name: T = Recipe(...)` to a small graph of its own."""

from swarmlang.compiler.context import LoweringContext
from swarmlang.compiler.expansion import Expansion
from swarmlang.compiler.expressions import given
from swarmlang.compiler.findings import AlreadyReportedError, CompileError
from swarmlang.compiler.graph_check import GraphCheck
from swarmlang.compiler.graphs import lower_graph, row_type
from swarmlang.compiler.subgraphs import ends_of
from swarmlang.compiler.values import ModelRef, Module, Recipe, Scope, describe
from swarmlang.diagnostics import Span
from swarmlang.ir.graph import Column, Swarm
from swarmlang.ir.target import teacher_node
from swarmlang.ir.types import ANY, Type, list_of
from swarmlang.semantics.fitting import fits
from swarmlang.syntax import tree


def lower_teachers(
    block: tree.Optimize,
    labels: tuple[Column, ...],
    swarm: Swarm | None,
    module: Module,
    context: LoweringContext,
) -> dict[str, Swarm]:
    """Returns the graph that makes each label that has a recipe, by the label's name."""
    by_name, teachers = {label.name: label for label in labels}, {}
    for item in block.body:
        if isinstance(item, tree.Field) and item.teacher:
            with module.findings.attempt(item.teacher.span):
                label = by_name[item.name.text]
                teachers[label.name] = _lower(item.teacher, label, swarm, module, context)
    return teachers


def _lower(
    expr: tree.Expr, label: Column, swarm: Swarm | None, module: Module, context: LoweringContext
) -> Swarm:
    failures, skipped = module.findings.failures, module.picks.skipped
    recipe, span, _ = given(expr, Scope(module))
    if not isinstance(recipe, Recipe):
        model = recipe.name if isinstance(recipe, ModelRef) and recipe.name else "big"
        hint = f"name an op or an agent that gives the label, as in Answer(model = {model})"
        raise CompileError(span, f"a teacher is a recipe, not {describe(recipe)}", hint)
    graph = Expansion(module.findings)
    entries, last = ends_of(graph.make(recipe, teacher_node(label.name), span, {}))
    parts = lower_graph(graph, {"input": row_type(swarm.inputs) if swarm else ANY}, context)
    if module.findings.failures > failures:
        raise AlreadyReportedError
    inputs = swarm.inputs if swarm else ()
    teacher = Swarm(name=recipe.name, inputs=inputs, output=last.index, **parts)
    for node in entries:
        for port in teacher.op(node.index).ports:
            if port.mode == "each":
                message = f"nothing can fill the port `{port.name}` of the teacher `{recipe.name}`"
                raise CompileError(span, message, "a teacher reads only the swarm's inputs")
    ops = (op for inner in teacher.graphs() for op in inner.ops)
    if module.picks.skipped > skipped or any(len(op.models) > 1 for op in ops):
        hint = f"give it one model, as in {recipe.name}(model = big)"
        raise CompileError(span, "a teacher is not optimized, so it can't `choose`", hint)
    teacher = teacher.model_copy(update={"output_many": _is_list(teacher, recipe, label, span)})
    GraphCheck(teacher, graph, span).run(since=failures)
    return teacher


def _is_list(teacher: Swarm, recipe: Recipe, label: Column, span: Span) -> bool:
    """Says whether the label is the list of all that the teacher emits, and not its one value.

    It raises where neither fits the label's type.
    """
    op = teacher.op(teacher.output)
    several = op.many or op.samples > 1
    if not several and fits(op.result, label.type):
        return False
    # Only an agent can emit several values from an op that emits one.
    if (several or len(teacher.nodes) > 1) and fits(list_of(op.result), label.type):
        return True
    gives: Type = list_of(op.result) if several else op.result
    hint = f"declare it as `label {label.name}: {gives}`"
    if recipe.declaration.type_params and not recipe.types and not several:
        hint += f", or give the recipe its type: {recipe.name}[{label.type}](...)"
    message = f"the label `{label.name}` is {label.type}, and its teacher gives {gives}"
    raise CompileError(span, message, hint)
