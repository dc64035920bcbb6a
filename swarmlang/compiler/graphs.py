"""Lowers an expanded graph to a `Swarm`."""

from typing import Any

from swarmlang.compiler.context import Instance, LoweringContext, SemanticIndex
from swarmlang.compiler.expansion import Expansion, NodeDraft
from swarmlang.compiler.findings import AlreadyReportedError, CompileError, Distinct
from swarmlang.compiler.graph_check import GraphCheck, wire
from swarmlang.compiler.inference import infer
from swarmlang.compiler.links import LinkDraft
from swarmlang.compiler.ops import OpLowering
from swarmlang.compiler.types import Variable, resolve, substitute
from swarmlang.compiler.values import Module, Recipe, Scope
from swarmlang.ir.graph import Column, Link, Node, Op, Swarm
from swarmlang.ir.types import ANY, Type, record
from swarmlang.syntax import tree


def lower_swarm(declaration: tree.Swarm, module: Module, context: LoweringContext) -> Swarm:
    findings = module.findings
    failures = findings.failures
    inputs = columns(declaration.body, module, "the input")
    graph = Expansion(findings)
    try:
        _, output, statement = graph.body(declaration, Scope(module), "", {})
    except (CompileError, AlreadyReportedError):
        lower_graph(graph, {"input": row_type(inputs)}, context)
        raise
    parts = lower_graph(graph, {"input": row_type(inputs)}, context)
    swarm = Swarm(
        name=declaration.name.text,
        inputs=inputs,
        output=output.index,
        output_many=statement.many,
        **parts,
    )
    _note(swarm, graph, context.semantic_index)
    GraphCheck(swarm, graph, statement.node.span).run(since=failures)
    return swarm


def _note(swarm: Swarm, graph: Expansion, semantic_index: SemanticIndex) -> None:
    for index, node in enumerate(graph.nodes):
        semantic_index.nodes[node.span].append(
            Instance(swarm.name, range(index, index + 1), swarm.op(index))
        )
    for span, agent in graph.agents:
        inside = range(agent.nodes[0].index, agent.nodes[-1].index + 1) if agent.nodes else range(0)
        semantic_index.nodes[span].append(
            Instance(swarm.name, inside, swarm.op(agent.output.index))
        )
    for index, link in enumerate(graph.links):
        semantic_index.arrows[link.span].append((swarm.name, index))


def sketch(declaration: tree.Op | tree.Agent, module: Module, context: LoweringContext) -> None:
    """Checks an op or an agent that no swarm uses, as far as that can be done without arguments."""
    name = declaration.name
    graph = Expansion(module.findings, sketch=True)
    with module.findings.attempt(name.span):
        graph.make(Recipe(declaration, module, (), {}, name.span), name.text, name.span, {})
    parts = lower_graph(graph, {"input": ANY}, context)
    if graph.nodes:
        wire(Swarm(name=name.text, output=0, **parts), graph)


def columns(body: list[Any], module: Module, noun: str) -> tuple[Column, ...]:
    found: dict[str, Column] = {}
    names = Distinct(noun)
    for item in body:
        if isinstance(item, tree.Field):
            name, span = item.name.text, item.name.span
            found.setdefault(name, Column(name=name, type=ANY))
            with module.findings.attempt(span):
                names.add(name, span)
                type_ = resolve(item.type, Scope(module))
                found[name] = Column(name=name, type=type_, private=item.private)
    return tuple(found.values())


def row_type(fields: tuple[Column, ...]) -> Type:
    return record({column.name: column.type for column in fields})


def lower_graph(
    graph: Expansion, outer: dict[str, Type], context: LoweringContext
) -> dict[str, Any]:
    """The ops, nodes and links of a `Swarm`."""
    context.used |= graph.used
    solved = infer(graph)
    ops: list[Op] = []
    by_recipe: dict[object, int] = {}
    by_content: dict[str, int] = {}
    nodes = []
    for draft in graph.nodes:
        types = {name: _settle(draft, name, solved, graph) for name in draft.types}
        key = (_identity(draft), *types.values())
        if key not in by_recipe:
            op = OpLowering(draft.recipe, types, outer, context, graph.sketch).lower(
                draft.inherited
            )
            by_recipe[key] = by_content.setdefault(op.model_dump_json(), len(ops))
            if by_recipe[key] == len(ops):
                ops.append(op)
        nodes.append(Node(name=draft.name, op=by_recipe[key]))
    results = [ops[node.op].result for node in nodes]
    links = tuple(_link(draft, results, outer["input"], context) for draft in graph.links)
    return {"ops": tuple(ops), "nodes": tuple(nodes), "links": links}


def _identity(draft: NodeDraft) -> tuple[object, ...]:
    """Equal for a node and its twins in other copies of an agent, which are then lowered once."""
    recipe = draft.recipe
    given = (
        (name, span, type(value), value if isinstance(value, str | int) else id(value))
        for name, (value, span, _) in (*recipe.arguments.items(), *draft.inherited.items())
    )
    return recipe.declaration, recipe.span, recipe.within, *given


def _settle(draft: NodeDraft, name: str, solved: dict[Variable, Type], graph: Expansion) -> Type:
    type_ = draft.types[name]
    if isinstance(type_, Variable) and type_ not in solved:
        if graph.sketch:
            return ANY
        if type_.default is None:
            hint = f"give it in brackets, as in {draft.recipe.name}[text](...)"
            message = f"no edge tells the type `{type_.name}` of `{draft.recipe.name}`"
            graph.findings.error(draft.span, message, hint)
    return substitute(type_, solved)


def _link(draft: LinkDraft, results: list[Type], inputs: Type, context: LoweringContext) -> Link:
    when = None
    for result in dict.fromkeys(results[source] for source in draft.sources) if draft.when else ():
        assert draft.when
        with draft.module.findings.attempt(draft.when.span):
            variables = {"value": result, "input": inputs}
            when, _ = context.expression(draft.when, variables, draft.module, "this condition")
    return Link(
        sources=draft.sources,
        targets=draft.targets,
        potential=draft.potential,
        port=draft.port,
        when=when,
        prior=draft.prior,
        apart=draft.apart,
    )
