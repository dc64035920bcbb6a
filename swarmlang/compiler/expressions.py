"""Evaluates compile-time expressions."""

import operator
from collections.abc import Iterator
from typing import Any

from swarmlang.compiler.constructors import match_arguments
from swarmlang.compiler.findings import AlreadyReportedError, CompileError, defined_twice
from swarmlang.compiler.values import (
    UNKNOWN,
    AgentRef,
    Builtin,
    GivenValue,
    Module,
    NodeRef,
    PortRef,
    Recipe,
    Scope,
    describe,
)
from swarmlang.diagnostics import Span, plural, suggest
from swarmlang.ir.types import Type, list_of
from swarmlang.syntax import tree

MAX_ITEMS = 1_000_000
CALL_SETTINGS = ("model", "temperature", "max_tokens", "samples")
"""Settings of a model call that any op or agent also takes as arguments."""

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def evaluate(expr: tree.Expr, scope: Scope) -> Any:
    scope.module.findings.spend(expr.span)
    match expr:
        case tree.Name():
            return scope.lookup(expr)
        case tree.Number():
            return expr.value
        case tree.String():
            return _text(expr, scope)
        case tree.Code():
            return expr
        case tree.List():
            return _weighed([evaluate(item, scope) for item in expr.items], expr, scope)
        case tree.Comprehension():
            items = [evaluate(expr.item, inner) for inner in _bind(expr.clauses, scope)]
            return _weighed(items, expr, scope)
        case tree.Record():
            fields = {name: given.value for name, given in _named(expr.fields, scope).items()}
            return _weighed(fields, expr, scope)
        case tree.Binary():
            return _binary(expr, evaluate(expr.left, scope), evaluate(expr.right, scope), scope)
        case tree.Negative():
            if not _is_number(operand := evaluate(expr.operand, scope)):
                raise CompileError(expr.span, f"can't negate {describe(operand)}")
            return -operand
        case tree.Attribute():
            return _attribute(evaluate(expr.owner, scope), expr.name)
        case tree.Index():
            return _index(expr, evaluate(expr.owner, scope), scope)
        case tree.Call():
            return _call(expr, evaluate(expr.callee, scope), scope)


def given(expr: tree.Expr, scope: Scope, span: Span | None = None) -> GivenValue:
    return GivenValue(evaluate(expr, scope), span or expr.span, scope.module)


def iterate(expr: tree.Expr, scope: Scope) -> list[Any]:
    if not isinstance(values := evaluate(expr, scope), list):
        hint = f"to count, write range({values})" if isinstance(values, int) else None
        raise CompileError(expr.span, f"`for` needs a list, not {describe(values)}", hint)
    return values


def whole_number(value: Any, span: Span) -> int:
    if not _is_number(value) or not isinstance(value, int):
        raise CompileError(span, f"expected a whole number, found {describe(value)}")
    if abs(value) > 10**15:
        raise CompileError(span, "this number is past the limit on size")
    return value


def _weighed(built: Any, expr: tree.Expr, scope: Scope) -> Any:
    """Counts what a new list or record holds by reference. `[xs, xs]` is cheap to make, and each
    such step doubles the work of whatever reads it.
    """
    findings, pending = scope.module.findings, [] if isinstance(built, str) else [built]
    while pending:
        holder = pending.pop()
        for part in holder.values() if isinstance(holder, dict) else holder:
            if isinstance(part, list | dict):
                findings.spend(expr.span, len(part))
                pending.append(part)
            elif isinstance(part, str):
                findings.spend(expr.span, len(part) // 100)
    return built


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _text(string: tree.String, scope: Scope) -> str:
    if (at := string.value.find("{{")) >= 0:
        scope.module.findings.warn(
            string.span_at(at, 2),
            "this string is plain text, so its `{{` is never filled in",
            "only `system` and `prompt` are templates; for a run-time value write {{ ... }} "
            "with no quotes around it",
        )
    return string.value


def _bind(clauses: list[tuple[tree.Name, tree.Expr]], scope: Scope) -> Iterator[Scope]:
    if not clauses:
        yield scope
        return
    (name, values), *rest = clauses
    inner = scope.child({})
    for value in iterate(values, scope):
        inner.names[name.text] = value
        yield from _bind(rest, inner)


def _named(bindings: list[tree.Binding], scope: Scope) -> dict[str, GivenValue]:
    named: dict[str, GivenValue] = {}
    for binding in bindings:
        name, span, end = binding.name.text, binding.name.span, binding.value.span
        if name in named:
            raise defined_twice("the name", name, span, named[name].span)
        if span.line == end.line:
            span = span._replace(length=end.column + end.length - span.column)
        named[name] = given(binding.value, scope, span)
    return named


def _binary(expr: tree.Binary, left: Any, right: Any, scope: Scope) -> Any:
    sign, findings = expr.operator, scope.module.findings
    if _is_number(left) and _is_number(right):
        if sign == "/" and right == 0:
            raise CompileError(expr.right.span, "division by zero")
        exact = sign == "/" and isinstance(left + right, int) and left % right == 0
        result = left // right if exact else _ARITHMETIC[sign](left, right)
        if abs(result) > 1e100:
            raise CompileError(expr.span, "this number is past the limit on size")
        return result
    if sign == "+" and type(left) is type(right) and isinstance(left, str | list):
        findings.spend(expr.span, (len(left) + len(right)) // (20 if isinstance(left, str) else 1))
        return _weighed(left + right, expr, scope)
    count, item = (left, right) if _is_number(left) else (right, left)
    if sign == "*" and _is_number(count) and isinstance(item, Recipe | list | str):
        if whole_number(count, expr.span) < 0:
            raise CompileError(expr.span, f"can't make {count} of something")
        items = [item] if isinstance(item, Recipe) else item
        findings.spend(expr.span, count * len(items))
        return _weighed(items * count, expr, scope)
    hint = None
    if isinstance(item, NodeRef | AgentRef):
        hint = "a node exists once; repeat its recipe to make more"
    elif isinstance(left, list) != isinstance(right, list) and sign == "+":
        hint = "put the single item in a list: xs + [x]"
    message = f"`{sign}` can't combine {describe(left)} and {describe(right)}"
    raise CompileError(expr.span, message, hint)


def _attribute(owner: Any, name: tree.Name) -> Any:
    match owner:
        case Module():
            return owner.member(name)
        case dict() if name.text in owner:
            return owner[name.text]
        case dict():
            hint = suggest(name.text, owner, "fields")
            raise CompileError(name.span, f"this record has no field `{name.text}`", hint)
        case AgentRef() if name.text in owner.members:
            if owner.members[name.text] is UNKNOWN:
                raise AlreadyReportedError
            return owner.members[name.text]
        case NodeRef() | AgentRef():
            return PortRef(owner, name)
        case list():
            return [_attribute(item, name) for item in owner]
    raise CompileError(name.span, f"{describe(owner)} has no `{name.text}`")


def _index(expr: tree.Index, owner: Any, scope: Scope) -> Any:
    keys = [evaluate(key, scope) for key in expr.keys]
    if isinstance(owner, Recipe | Type):
        for key, value in zip(expr.keys, keys, strict=True):
            if not isinstance(value, Type):
                raise CompileError(key.span, f"expected a type, found {describe(value)}")
    if isinstance(owner, Recipe):
        if len(keys) > (count := len(owner.declaration.type_params)):
            raise CompileError(expr.span, f"`{owner.name}` has {plural(count, 'type parameter')}")
        return owner._replace(types=tuple(keys))
    if len(keys) != 1:
        raise CompileError(expr.span, "expected one index between the brackets")
    key, span = keys[0], expr.keys[0].span
    if isinstance(owner, Type) and owner.kind == "list":
        return list_of(key)
    if isinstance(owner, dict) and isinstance(key, str):
        return _attribute(owner, tree.Name(span, key))
    if not isinstance(owner, list | str):
        raise CompileError(expr.owner.span, f"can't index {describe(owner)}")
    if not -len(owner) <= whole_number(key, span) < len(owner):
        hint = f"indices run from 0 to {len(owner) - 1}" if owner else None
        raise CompileError(span, f"index {key} is outside {describe(owner)}", hint)
    return owner[key]


def _call(expr: tree.Call, callee: Any, scope: Scope) -> Any:
    bindings = [argument for argument in expr.arguments if isinstance(argument, tree.Binding)]
    positional: list[GivenValue] = []
    for position, argument in enumerate(expr.arguments):
        if not isinstance(argument, tree.Binding):
            if position > len(positional):
                raise CompileError(argument.span, "a positional argument can't follow a named one")
            positional.append(given(argument, scope))
    named = _named(bindings, scope)
    if isinstance(callee, Builtin):
        return callee.call(positional, named, expr.span)
    if not isinstance(callee, Recipe):
        hint = "only ops, agents and built-in functions can be called"
        raise CompileError(expr.callee.span, f"can't call {describe(callee)}", hint)
    parameters = [param.name.text for param in callee.declaration.params]
    arguments = match_arguments(callee.name, parameters, positional, named, CALL_SETTINGS)
    return callee._replace(arguments=callee.arguments | arguments, span=expr.span)
