"""Binds a recipe's arguments to its parameters, and checks them against their types."""

from functools import partial
from typing import Any

from swarmlang.compiler.expressions import given
from swarmlang.compiler.findings import CompileError, Distinct
from swarmlang.compiler.picks import Chosen
from swarmlang.compiler.types import resolve
from swarmlang.compiler.values import (
    UNKNOWN,
    GivenValue,
    ModelRef,
    Module,
    Recipe,
    Scope,
    describe,
    is_data,
    leaves,
)
from swarmlang.ir.graph import McpServer
from swarmlang.ir.types import Type
from swarmlang.semantics.coercion import MisfitError, coerce
from swarmlang.syntax import tree

_COMPILE_TIME: dict[str, tuple[Any, str]] = {
    "op": (Recipe | McpServer, "the recipe of an op or an agent"),
    "model": (ModelRef, "a model"),
}


def bind(recipe: Recipe, scope: Scope, sketch: bool) -> dict[str, GivenValue]:
    """Adds each parameter to `scope`, and returns those that have a good value.

    A `sketch` checks a declaration that nothing uses, so a missing argument is no error.
    An op takes one option of each choice. An agent hands its choices on, named after the parameter.
    """
    findings = scope.module.findings
    bound: dict[str, GivenValue] = {}
    names = Distinct("the parameter")
    for param in recipe.declaration.params:
        name, span = param.name.text, param.name.span
        value = UNKNOWN
        with findings.attempt(span):
            names.add(name, span)
            type_ = data_type(param, scope)
            argument = recipe.arguments.get(name) or (param.default and given(param.default, scope))
            if argument:
                take = scope.pick if isinstance(recipe.declaration, tree.Op) else scope.named
                taken = take(argument.value, name, models_too=False)
                value = _checked(taken, argument, param, type_, recipe)
                bound[name] = argument._replace(value=value)
            elif not sketch:
                message = f"`{recipe.name}` needs the argument `{name}`"
                raise CompileError(recipe.span, message, None, (("it is declared here", span),))
        scope.names[name] = value
    return bound


def data_type(param: tree.Param, scope: Scope) -> Type | None:
    """A parameter's type, or None where it takes recipes or models, which end at compile time."""
    return None if _compile_time_kind(param.type) else resolve(param.type, scope)


def takes_recipes(param: tree.Param) -> bool:
    return _compile_time_kind(param.type) == "op"


def interface_of(expr: tree.TypeExpr | None) -> tree.TypeExpr | None:
    """The record in `op[{ ... }]`, which says what a recipe must take and give."""
    match expr:
        case tree.NamedType(name=tree.Name(text="op"), argument=interface):
            return interface
        case tree.NamedType(argument=inner) | tree.OptionalType(item=inner):
            return interface_of(inner)
    return None


def _item_of(expr: tree.TypeExpr) -> tree.TypeExpr | None:
    match expr:
        case tree.NamedType(name=tree.Name(text="list"), argument=item):
            return item
    return None


def _compile_time_kind(expr: tree.TypeExpr | None) -> str | None:
    match expr:
        case tree.NamedType(name=tree.Name(text="op" | "model" as kind)):
            return kind
        case tree.NamedType(argument=inner) | tree.OptionalType(item=inner):
            return _compile_time_kind(inner)
    return None


def _accepts(expr: tree.TypeExpr, value: Any, leaf: Any) -> bool:
    if isinstance(value, Chosen):
        return all(_accepts(expr, option, leaf) for option in value.values)
    if isinstance(expr, tree.OptionalType):
        return value is None or _accepts(expr.item, value, leaf)
    if item := _item_of(expr):
        return isinstance(value, list) and all(_accepts(item, v, leaf) for v in value)
    return isinstance(value, leaf)


def _checked(
    value: Any, argument: GivenValue, param: tree.Param, type_: Type | None, recipe: Recipe
) -> Any:
    """The value as the parameter's type has it, with every option of its choices checked."""
    _, span, module = argument
    check = partial(_checked, argument=argument, param=param, type_=type_, recipe=recipe)
    if isinstance(value, Chosen):
        return module.picks.lift(check, value)
    if type_ and module.picks.made and any(isinstance(leaf, Chosen) for leaf in leaves(value)):
        if isinstance(value, list) and type_.present.kind in ("list", "any"):
            # Item by item, since a list of ten choices has too many combinations to try.
            return [check(item, type_=type_.present.inner) for item in value]
        return check(module.picks.hoisted(value))
    subject = f"the argument `{param.name.text}` of `{recipe.name}`"
    if type_ is None:
        leaf, wanted = _COMPILE_TIME[_compile_time_kind(param.type) or ""]
        if not _accepts(param.type, value, leaf):
            wanted = f"a list, each item {wanted}" if _item_of(param.type) else wanted
            raise CompileError(span, f"{subject} must be {wanted}, not {describe(value)}")
        return value
    if isinstance(value, tree.Code):
        return value  # checked against the op that ends up with it
    if not is_data(value):
        hint = "a `{{ }}` expression must be a whole argument" if isinstance(value, list) else None
        raise CompileError(span, f"{subject} must be {type_}, not {describe(value)}", hint)
    try:
        return coerce(value, type_, find_file=lambda path: _rooted(path, module))
    except MisfitError as error:
        raise CompileError(span, f"{subject}: {error}") from None


class _RootedPath(str):
    """A path that already starts from the root file's folder."""


def _rooted(path: Any, module: Module) -> str:
    return path if isinstance(path, _RootedPath) else _RootedPath(module.path(path))
