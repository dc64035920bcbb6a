"""Lowers the `when` of an edge. The constants that it reads are written into its code."""

from collections.abc import Callable
from typing import Any

from jinja2 import nodes

from swarmlang.compiler.code_check import check_expression
from swarmlang.compiler.code_parse import parse_code
from swarmlang.compiler.findings import CompileError
from swarmlang.compiler.values import Module, Scope, describe, is_data, leaves
from swarmlang.ir.graph import Expression
from swarmlang.ir.types import ANY, BOOL, FLOAT, INT, TEXT, Type, list_of, record
from swarmlang.semantics.fingerprints import tidy
from swarmlang.semantics.templates import environment
from swarmlang.syntax import tree

_TYPES = {bool: BOOL, int: INT, float: FLOAT}


def _names(code: tree.Code) -> list[nodes.Name]:
    """The names in a condition from left to right, apart from those that exist at run time."""
    root = parse_code(code.body, bare=True)
    found = [root] if isinstance(root, nodes.Name) else root.find_all(nodes.Name)
    taken = {"value", "input", *environment.globals}
    return sorted((n for n in found if n.name not in taken), key=lambda node: node.lineno)


def constants_in(code: tree.Code, scope: Scope) -> dict[str, Any]:
    """The values of the constants, parameters and loop variables that a condition reads."""
    try:
        names = _names(code)
    except CompileError:  # it is reported with the condition's other mistakes
        return {}
    return {
        node.name: scope.lookup(tree.Name(code.body.span_at(node.lineno), node.name))
        for node in names
        if node.name in scope.names or node.name in scope.module.names
    }


def lower_condition(
    code: tree.Code,
    variables: dict[str, Type],
    constants: dict[str, Any],
    module: Module,
    note: Callable[[tree.Code, dict[str, Type]], None],
) -> Expression:
    """Checks a condition, and gives it with its constants as literals. `note` is for editors."""
    variables = variables | {name: _type_of(value) for name, value in constants.items()}
    note(code, variables)
    expression, _ = check_expression(code, variables, module, "this condition")
    text = code.body.value
    for node in reversed(_names(code)) if constants else ():
        if node.name in constants:
            start, value = node.lineno, constants[node.name]
            if not is_data(value):
                found = describe(next(leaf for leaf in leaves(value) if not is_data(leaf)))
                hint = "a condition can read numbers, texts, and lists and records of them"
                span = code.body.span_at(start, len(node.name))
                raise CompileError(span, f"this condition can't read {found}", hint)
            literal = f"({value!r})" if repr(value).startswith("-") else repr(value)
            module.findings.spend(code.span, len(literal) // 10)
            text = text[:start] + literal + text[start + len(node.name) :]
    return Expression(code=tidy(text)) if constants else expression


def _type_of(value: Any) -> Type:
    if isinstance(value, list):
        items = set(map(_type_of, value))
        return list_of(items.pop() if len(items) == 1 else ANY)
    if isinstance(value, dict):
        return record({name: _type_of(field) for name, field in value.items()})
    return TEXT if isinstance(value, str) else _TYPES.get(type(value), ANY)
