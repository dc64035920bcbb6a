"""Lowers an expanded graph to a `Swarm`."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

from swarmlang.compiler.conditions import lower_condition
from swarmlang.compiler.context import Instance, LoweringContext, SemanticIndex
from swarmlang.compiler.expansion import MAX_NODES, Expansion, NodeDraft
from swarmlang.compiler.findings import AlreadyReportedError, CompileError, Distinct, LimitError
from swarmlang.compiler.graph_check import GraphCheck, Usage, wire
from swarmlang.compiler.inference import infer
from swarmlang.compiler.links import LinkDraft
from swarmlang.compiler.merging import Merged, Shape, merge
from swarmlang.compiler.ops import OpLowering
from swarmlang.compiler.picks import THIS_NODE, Case
from swarmlang.compiler.types import Variable, resolve, substitute
from swarmlang.compiler.values import Module, Recipe, Scope
from swarmlang.diagnostics import Span
from swarmlang.ir.graph import Column, Link, Node, Op, Swarm
from swarmlang.ir.types import ANY, Type, record
from swarmlang.semantics.fitting import same
from swarmlang.syntax import tree

Result = TypeVar("Result")

# What each further option is charged, against the limit on computed values.
_WORK_OF_AN_OP, _WORK_OF_A_PART = 80, 10


def lower_swarm(declaration: tree.Swarm, module: Module, context: LoweringContext) -> Swarm:
    """Lowers and checks each graph that the swarm's choices can make, and merges them."""
    name, failures, usage = declaration.name, module.findings.failures, Usage(module.findings)
    inputs = columns(declaration.body, module, "the input")
    outer, graphs, results = {"input": row_type(inputs)}, list[Expansion](), list[Type]()

    def lower_shape() -> Shape:
        graphs.append(graph := Expansion(module.findings))
        try:
            _, output, statement = graph.body(declaration, Scope(module), "", {})
        except (CompileError, AlreadyReportedError):
            _Lowering(graph, outer, context, explores=True)
            raise
        lowered, span = _Lowering(graph, outer, context, explores=True), statement.node.span
        if len(graphs) > 1:
            module.findings.spend(name.span, lowered.work)
        header = {"name": name.text, "inputs": inputs, "output_many": statement.many}
        swarm = Swarm(output=output.index, **header, **lowered.parts())
        usage.has_shapes = module.picks.is_assuming
        GraphCheck(lowered.with_most_samples(swarm), graph, span, usage).run(since=failures)
        results.append(result := swarm.op(swarm.output).result)
        if not same(result, results[0]):
            message = f"the output gives {result} here, and {results[0]} with the first options"
            module.findings.error(span, message, "every option must give the same type")
        keys: list[Hashable] = [(link.span, link.path, link.port) for link in graph.links]
        return Shape(swarm, lowered.node_ops, lowered.links, keys)

    shapes = module.picks.explore(lower_shape, name.span, f"shape `{name.text}`")
    usage.report()
    merged = merge(shapes)
    if len(merged.swarm.nodes) > MAX_NODES:
        raise LimitError(name.span, f"its options together pass the limit of {MAX_NODES:,} nodes")
    _index(merged, graphs, [shape.swarm for _, shape in shapes], context.semantic_index)
    return merged.swarm


def _index(
    merged: Merged, graphs: list[Expansion], shapes: list[Swarm], semantic_index: SemanticIndex
) -> None:
    """Tells editors which nodes each name made, and which links each arrow made."""
    name = merged.swarm.name
    instances: dict[tuple[Span, tuple[int, ...], str], Instance] = {}
    arrows: dict[tuple[Span, int], None] = {}
    for graph, shape, nodes, links in zip(graphs, shapes, merged.nodes, merged.links, strict=True):
        made = [(node.span, [index], index) for index, node in enumerate(graph.nodes)]
        made += [(span, [n.index for n in a.nodes], a.output.index) for span, a in graph.agents]
        for span, inside, last in made:
            places, op = tuple(nodes[index] for index in inside), shape.op(last)
            instances.setdefault((span, places, op.name), Instance(name, places, op))
        arrows |= {(link.span, place): None for link, place in zip(graph.links, links, strict=True)}
    for (span, _, _), instance in instances.items():
        semantic_index.nodes[span].append(instance)
    for span, place in arrows:
        semantic_index.arrows[span].append((name, place))


def sketch(declaration: tree.Op | tree.Agent, module: Module, context: LoweringContext) -> None:
    """Checks an op or an agent that no swarm uses, as far as that can be done without arguments."""
    name = declaration.name

    def check_shape() -> None:
        graph = Expansion(module.findings, sketch=True)
        with module.findings.attempt(name.span):
            graph.make(Recipe(declaration, module, (), {}, name.span), name.text, name.span, {})
        lowered = _Lowering(graph, {"input": ANY}, context, explores=True)
        module.findings.spend(name.span, lowered.work)
        if graph.nodes:
            wire(Swarm(name=name.text, output=0, **lowered.parts()), graph)

    module.picks.explore(check_shape, name.span, f"shape `{name.text}`")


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
    """Lowers the ops, nodes and links of a tool or a score. A tool's choices are its host's."""
    return _Lowering(graph, outer, context, explores=False).parts()


class _Lowering:
    """Lowers the nodes and links of an expanded graph.

    Where it `explores`, each is lowered once for each combination of the options that reach it.
    """

    def __init__(
        self, graph: Expansion, outer: dict[str, Type], context: LoweringContext, explores: bool
    ) -> None:
        self._graph, self._outer, self._context, self._explores = graph, outer, context, explores
        context.used |= graph.used
        self._ops: list[Op] = []
        self._by_content: dict[str, int] = {}
        self.node_ops: list[list[tuple[Case, int]]] = []
        solved, by_recipe = infer(graph), dict[object, list[tuple[Case, int]]]()
        for draft in graph.nodes:
            types = {name: _settle(draft, name, solved, graph) for name in draft.types}
            if (key := (_identity(draft), *types.values())) not in by_recipe:
                lower = partial(self._op, draft, types)
                by_recipe[key] = self._each(lower, draft.span, f"reach `{draft.name}`")
            self.node_ops.append(by_recipe[key])
            graph.findings.spend(draft.span, _WORK_OF_A_PART * (len(by_recipe[key]) - 1))
        self._results = [self._ops[own[0][1]].result for own in self.node_ops]
        self.links = [
            self._each(partial(self._link, draft), draft.span, "reach this edge")
            for draft in graph.links
        ]
        parts = len(graph.nodes) + len(graph.links)
        self.work = _WORK_OF_AN_OP * len(by_recipe) + _WORK_OF_A_PART * parts

    def parts(self) -> dict[str, Any]:
        """The fields of a `Swarm`, with the first options."""
        pairs = zip(self._graph.nodes, self.node_ops, strict=True)
        return {
            "ops": tuple(self._ops),
            "nodes": tuple(Node(name=draft.name, op=own[0][1]) for draft, own in pairs),
            "links": tuple(own[0][1] for own in self.links),
        }

    def with_most_samples(self, swarm: Swarm) -> Swarm:
        """Gives each node its option with most `samples`, the only one that checks depend on."""
        nodes = list(swarm.nodes)
        for index, own in enumerate(self.node_ops):
            if len(own) > 1:
                most = max((op for _, op in own), key=lambda op: self._ops[op].samples)
                nodes[index] = Node(name=nodes[index].name, op=most)
        return swarm.model_copy(update={"nodes": tuple(nodes)})

    def _each(
        self, lower: Callable[[], Result], span: Span, subject: str
    ) -> list[tuple[Case, Result]]:
        if not self._explores:
            return [({}, lower())]
        found = self._context.root.picks.explore(lower, span, subject)
        self._graph.findings.spend(span, _WORK_OF_AN_OP * (len(found) - 1))
        return found

    def _op(self, draft: NodeDraft, types: dict[str, Type]) -> int:
        graph = self._graph
        path = THIS_NODE if self._explores else graph.owner + draft.name
        lowering = OpLowering(draft.recipe, types, self._outer, self._context, graph.sketch, path)
        op = lowering.lower(draft.inherited)
        index = self._by_content.setdefault(op.model_dump_json(), len(self._ops))
        if index == len(self._ops):
            self._ops.append(op)
        return index

    def _link(self, draft: LinkDraft) -> Link:
        when, results = None, (self._results[source] for source in draft.sources)
        for result in dict.fromkeys(results) if draft.when else ():
            assert draft.when
            with draft.module.findings.attempt(draft.when.span):
                variables = {"value": result, "input": self._outer["input"]}
                constants = {
                    name: draft.module.picks.pick(value, draft.path + name)
                    for name, value in draft.constants.items()
                }
                when = lower_condition(
                    draft.when,
                    variables,
                    constants,
                    draft.module,
                    self._context.semantic_index.add_code,
                )
        return Link(
            sources=draft.sources,
            targets=draft.targets,
            potential=draft.potential,
            port=draft.port,
            when=when,
            prior=draft.prior,
            apart=draft.apart,
        )


def _identity(draft: NodeDraft) -> tuple[object, ...]:
    """A key that is equal for nodes made from the same recipe, so that their op is lowered once."""
    recipe = draft.recipe
    given = (
        (name, span, type(value), value if isinstance(value, str | int) else id(value))
        for name, (value, span, _) in (*recipe.arguments.items(), *draft.inherited.items())
    )
    return recipe.declaration, recipe.span, recipe.within, *given


def _settle(draft: NodeDraft, name: str, solved: dict[Variable, Type], graph: Expansion) -> Type:
    """The type that a type parameter of a node ends up with."""
    type_ = draft.types[name]
    if isinstance(type_, Variable) and type_ not in solved:
        if graph.sketch:
            return ANY
        if type_.default is None:
            hint = f"give it in brackets, as in {draft.recipe.name}[text](...)"
            message = f"no edge tells the type `{type_.name}` of `{draft.recipe.name}`"
            graph.findings.error(draft.span, message, hint)
    return substitute(type_, solved)
