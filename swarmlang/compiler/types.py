"""Resolves type expressions and ops' signatures, and holds the type variables for inference."""

from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from swarmlang.compiler.expressions import evaluate
from swarmlang.compiler.findings import CompileError, Distinct, check_distinct
from swarmlang.compiler.values import Recipe, Scope, describe
from swarmlang.diagnostics import suggest
from swarmlang.ir.graph import Port
from swarmlang.ir.types import ANY, CHAT, TEXT, Type, list_of, optional, record
from swarmlang.syntax import tree

MAX_TYPE_SIZE = 5_000
_numbers = count()
_OTHER_LANGUAGES = {"str": "text", "string": "text", "integer": "int", "number": "float"}
_TAKEN = {"input": "the row's inputs", "reply": "the model's reply", "ctx": "a Python op's context"}


class Variable(Type):
    """A type parameter of one node or agent that was not given. It never reaches the IR."""

    number: int
    name: str
    default: Type | None

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return self.number


def resolve(expr: tree.TypeExpr, scope: Scope) -> Type:
    match expr:
        case tree.Choices():
            return _enum(expr.options)
        case tree.Call():
            return _called(expr, scope)
        case tree.OptionalType():
            return optional(resolve(expr.item, scope))
        case tree.RecordType():
            check_distinct("the field", [(name.text, name.span) for name, _ in expr.fields])
            built = record({name.text: resolve(field, scope) for name, field in expr.fields})
            if sum(1 for _ in built.parts()) > MAX_TYPE_SIZE:
                raise CompileError(
                    expr.span, f"this type is past the limit of {MAX_TYPE_SIZE:,} parts"
                )
            return built
    return _named(expr, scope)


def _enum(options: list[tree.Option]) -> Type:
    check_distinct("the option", [(option.name.value, option.name.span) for option in options])
    about = tuple((o.name.value, " ".join(o.about.value.split())) for o in options if o.about)
    return Type(kind="enum", options=tuple(o.name.value for o in options), about=about or None)


def _called(expr: tree.Call, scope: Scope) -> Type:
    if not (isinstance(expr.callee, tree.Name) and expr.callee.text == "labels"):
        hint = 'write labels("train.csv", "category") or list[text], for example'
        raise CompileError(expr.span, "in a type, only `labels` can be called", hint)
    # The file's constants only: a type is the same for every node, and under every choice.
    found = evaluate(expr, Scope(scope.module))
    if not isinstance(found, Type):
        raise CompileError(expr.span, f"expected a type, found {describe(found)}")
    return found


def _named(expr: tree.NamedType, scope: Scope) -> Type:
    name = expr.name.text if isinstance(expr.name, tree.Name) else ""
    module = scope.module
    # A node or a parameter may be called `text` or `file` without hiding the type.
    found = scope.names.get(name)
    if not isinstance(found, Type):
        found = module.builtins.get(name)
        # Specs had types of their own called `chat` before the language had one.
        if found is CHAT and name in module.names:
            own = evaluate(expr.name, Scope(module))
            found = own if isinstance(own, Type) else found
    if not isinstance(found, Type):
        if name and name not in module.names:
            raise CompileError(expr.name.span, f"unknown type `{name}`", _type_hint(name, scope))
        found = evaluate(expr.name, Scope(module))
    if not isinstance(found, Type):
        raise CompileError(expr.span, f"expected a type, found {describe(found)}")
    if (name == "list") != (expr.argument is not None):
        message = "only `list` takes a type in brackets" if expr.argument else "a list of what?"
        raise CompileError(expr.span, message, "write list[text], for example")
    return list_of(resolve(expr.argument, scope)) if expr.argument else found


def _type_hint(name: str, scope: Scope) -> str | None:
    if name in ("op", "model"):
        return f"only a parameter can have the type `{name}`"
    if name in _OTHER_LANGUAGES:
        return f"did you mean `{_OTHER_LANGUAGES[name]}`?"
    visible = scope.module.builtins | scope.names
    known = [known for known, value in visible.items() if isinstance(value, Type)]
    aliases = [d.name.text for d in scope.module.declarations if isinstance(d, tree.Alias)]
    return suggest(name, aliases + known, "types")


def type_arguments(recipe: Recipe) -> dict[str, Type]:
    """A recipe's type parameters: those given, and a new variable for each of the rest."""
    params = recipe.declaration.type_params
    check_distinct("the type parameter", [(param.name.text, param.name.span) for param in params])
    bound = {param.name.text: type_ for param, type_ in zip(params, recipe.types, strict=False)}
    for param in params[len(bound) :]:
        default = resolve(param.default, Scope(recipe.module, bound)) if param.default else None
        name = param.name.text
        bound[name] = Variable(kind="any", number=next(_numbers), name=name, default=default)
    return bound


def variables_in(type_: Type) -> list[Variable]:
    return [part for part in type_.parts() if isinstance(part, Variable)]


def substitute(type_: Type, solved: Mapping[Variable, Type]) -> Type:
    """The type with its variables filled in. One that is unsolved takes its default, or `any`."""
    if isinstance(type_, Variable):
        return solved.get(type_) or substitute(type_.default or ANY, solved)
    if type_.item and not type_.alias:
        item = substitute(type_.item, solved)
        return list_of(item) if type_.kind == "list" else optional(item)
    if type_.fields:
        return record({name: substitute(field, solved) for name, field in type_.fields})
    return type_


class Signature(NamedTuple):
    ports: tuple[Port, ...]
    result: Type


def signature_of(op: tree.Op, scope: Scope) -> Signature:
    ports = [item for item in op.body if isinstance(item, tree.Port)]
    names = Distinct("the name")
    for name in [param.name for param in op.params] + [port.name for port in ports]:
        if name.text in _TAKEN:
            message = f"the name `{name.text}` is taken by {_TAKEN[name.text]}"
            raise CompileError(name.span, message, "choose another name")
        names.add(name.text, name.span)
    return Signature(
        tuple(Port(name=p.name.text, mode=p.mode, type=resolve(p.type, scope)) for p in ports),
        resolve(op.result, scope) if op.result else TEXT,
    )
