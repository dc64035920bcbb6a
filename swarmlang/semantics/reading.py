"""What a piece of run-time code reads, found without running it."""

from functools import lru_cache

from jinja2 import nodes

from swarmlang.ir.graph import Op
from swarmlang.semantics.templates import environment


def as_template(code: str) -> str:
    return f"{{{{ {code} }}}}"


@lru_cache(maxsize=4096)
def reads(template: str) -> frozenset[str]:
    """The variables that a template mentions: `a.b` where it takes one field of `a`, else `a`."""
    found: set[str] = set()
    pending: list[nodes.Node] = [environment.parse(template)]
    while pending:
        match node := pending.pop():
            case nodes.Getattr(node=nodes.Name(name=owner), attr=field):
                found.add(f"{owner}.{field}")
            case nodes.Getitem(node=nodes.Name(name=owner), arg=nodes.Const(value=field)):
                found.add(f"{owner}.{field}")
            case nodes.Name(name=name, ctx="load"):
                found.add(name)
            case _:
                pending += node.iter_child_nodes()
    return frozenset(found)


def variables_of(template: str) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in reads(template))


def templates_of(op: Op) -> list[str]:
    """All the Jinja code that runs for an op, in its tools too, each piece as a template."""
    templates = own_templates_of(op)
    for tool in op.tools:
        graph = tool.graph
        templates += [template for inner in graph.ops for template in templates_of(inner)]
        templates += [as_template(link.when.code) for link in graph.links if link.when]
    return templates


def own_templates_of(op: Op) -> list[str]:
    expressions = [op.value, op.require, *(argument.expression for argument in op.arguments)]
    templates = [template for template in (op.system, op.prompt) if template is not None]
    return templates + [as_template(e.code) for e in expressions if e is not None]
