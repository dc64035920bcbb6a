"""What scores and tools share: a recipe made into a graph of its own, and fed from outside."""

from swarmlang.compiler.values import AgentRef, Module, NodeRef, Recipe
from swarmlang.diagnostics import Span
from swarmlang.ir.types import Type
from swarmlang.syntax import tree


def ends_of(made: NodeRef | AgentRef) -> tuple[tuple[NodeRef, ...], NodeRef]:
    """The nodes that an edge to it reaches, and the one that gives its result."""
    return (made.entries, made.output) if isinstance(made, AgentRef) else ((made,), made)


def code_at(span: Span, text: str) -> tree.Code:
    return tree.Code(span, tree.String(span, text, span))


def source_of(code: str, type_: Type, spread: bool, span: Span, module: Module) -> Recipe:
    """`op output[T](value: any) -> T { value = {{ value }} }`, given `{{ code }}`.

    With `spread`, it emits the items of a list one by one.
    """

    def name(text: str) -> tree.Name:
        return tree.Name(span, text)

    param = tree.Param(name("value"), tree.NamedType(span, name("any")), code_at(span, code))
    result = tree.NamedType(span, name("T"))
    body = tree.Binding(name("value"), code_at(span, "value"))
    op = tree.Op(name("output"), [tree.TypeParam(name("T"), None)], [param], result, spread, [body])
    return Recipe(op, module, (type_.inner if spread else type_,), {}, span)
