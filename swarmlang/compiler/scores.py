"""Lowers a score, an expression or a recipe, to a small graph of its own."""

from swarmlang.compiler.code_check import could_be
from swarmlang.compiler.context import Surroundings
from swarmlang.compiler.expansion import Expansion
from swarmlang.compiler.feeding import ends_of, source_of
from swarmlang.compiler.findings import CompileError
from swarmlang.compiler.graph_check import GraphCheck
from swarmlang.compiler.graphs import lower_graph
from swarmlang.compiler.links import LinkDraft
from swarmlang.compiler.types import variables_in
from swarmlang.compiler.values import Given, Module, Recipe, describe
from swarmlang.diagnostics import Span
from swarmlang.ir.graph import Node, Op, Swarm
from swarmlang.ir.types import ANY, BOOL, FLOAT, Type
from swarmlang.semantics.fitting import ports_for
from swarmlang.syntax import tree


def scored_type(setting: Given, default: Type) -> Type:
    """The type that a scoring recipe takes at its first port, where it names one."""
    if isinstance(setting.value, Recipe):
        graph = Expansion(setting.module.findings)
        made = graph.make(setting.value, "score", setting.span, {})
        for node in ends_of(made)[0]:
            for port in graph.nodes[node.index].signature.ports:
                return default if variables_in(port.type) else port.type
    return default


def lower_score(
    setting: Given, outer: dict[str, Type], many: bool, surroundings: Surroundings
) -> Swarm:
    value, span, module = setting
    if isinstance(value, Recipe):
        swarm = _score_graph(value, span, module, outer, many, surroundings)
        result = swarm.op(swarm.output).result
    elif isinstance(value, tree.Code):
        expression, result = surroundings.expression(value, outer, module, "a score")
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
    surroundings: Surroundings,
) -> Swarm:
    """The recipe's nodes, fed by one more node that emits the swarm's output."""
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
    swarm = Swarm(name="score", output=last.index, **lower_graph(graph, outer, surroundings))
    GraphCheck(swarm, graph, span).run(since=failures)
    return swarm
