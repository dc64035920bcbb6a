"""Builds IR records from arguments, and reports what they reject at the argument's own place."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from swarmlang.compiler.findings import CompileError, Findings, defined_twice
from swarmlang.compiler.values import GivenValue, Module, describe
from swarmlang.diagnostics import Span, listing, plural, suggest
from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import Function
from swarmlang.syntax import tree

Record = TypeVar("Record", bound=Frozen)

_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "bool": "true or false",
    "tuple": "a list",
    "dict": "a record",
}


def match_arguments(
    callee: str,
    parameters: Sequence[str],
    positional: list[GivenValue],
    named: dict[str, GivenValue],
    also: Iterable[str] = (),
) -> dict[str, GivenValue]:
    """Matches a call's arguments to parameters. Those in `also` can be given only by name."""
    if len(positional) > len(parameters):
        raise CompileError(
            positional[len(parameters)].span,
            f"`{callee}` takes {plural(len(parameters), 'argument')}, and this is one more",
            f"its parameters are {listing(parameters)}" if parameters else None,
        )
    arguments = dict(zip(parameters, positional, strict=False))
    known = [*parameters, *also]
    for name, given in named.items():
        if name not in known:
            hint = suggest(name, known, "parameters")
            raise CompileError(given.span, f"`{callee}` has no parameter `{name}`", hint)
        if name in arguments:
            raise defined_twice("the argument", name, given.span, arguments[name].span)
    return arguments | named


def settings_of(
    body: Iterable[object], known: Iterable[str], block: str, findings: Findings
) -> dict[str, tree.Binding]:
    """The `name = value` statements of a block, without unknown and repeated ones."""
    settings: dict[str, tree.Binding] = {}
    for item in body:
        if isinstance(item, tree.Binding):
            name, span = item.name.text, item.name.span
            if name not in known:
                hint = suggest(name, known, "settings")
                findings.error(span, f"{block} has no setting `{name}`", hint)
            elif name in settings:
                first = settings[name].name.span
                findings.add(defined_twice("the setting", name, span, first).diagnostic)
            else:
                settings[name] = item
    return settings


def function_named(value: Any, span: Span, module: Module) -> Function:
    """The function or class that a text such as "file.py:name" names."""
    path, _, name = value.rpartition(":") if isinstance(value, str) else ("", "", "")
    if not path.endswith(".py") or not name.isidentifier():
        raise CompileError(span, f'expected "file.py:function", found {describe(value)}')
    return Function(path=module.path(path), name=name, library=module.library)


def construct(
    record: type[Record], callee: str, given: Mapping[str, GivenValue], span: Span, **known: Any
) -> Record:
    try:
        built = record(**{name: argument.value for name, argument in given.items()}, **known)
    except ValidationError as error:
        raise _explain(error, callee, given, span) from None
    for name, (value, place, _) in given.items():
        # pydantic would read "3" as 3 and 1 as true.
        kept = getattr(built, name)
        for strict in (str, bool):
            if isinstance(value, strict) != isinstance(kept, strict):
                expected = _EXPECTED[type(kept).__name__.replace("str", "string")]
                raise CompileError(place, f"`{name}` must be {expected}, not {describe(value)}")
    return built


def _explain(
    error: ValidationError, callee: str, given: Mapping[str, GivenValue], span: Span
) -> CompileError:
    problem = error.errors()[0]
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "missing" and name not in given:
        return CompileError(span, f"`{callee}` needs the argument `{name}`")
    cause = re.sub("^Value error, ", "", problem["msg"])
    if name not in given:
        return CompileError(span, cause)
    place, kind = given[name].span, problem["type"].split("_")[0]
    if problem["type"] == "value_error":
        return CompileError(place, f"bad `{name}`: {cause}")
    if problem["type"] in ("missing", "extra_forbidden"):
        verb = "needs the" if kind == "missing" else "has no"
        return CompileError(place, f"`{name}` {verb} field `{problem['loc'][-1]}`")
    found = describe(list(v) if isinstance(v := problem["input"], tuple) else v)
    if kind in _EXPECTED and "pattern" not in problem["type"]:
        return CompileError(place, f"`{name}` must be {_EXPECTED[kind]}, not {found}")
    if kind in ("model", "union", "invalid"):
        options = problem.get("ctx", {}).get("expected_tags", "").replace("'", "`")
        hint = f"it takes {options}" if options else None
        return CompileError(place, f"`{name}` can't take {found}", hint)
    cause = re.sub(r"^\w+ should", "must", cause).replace(" after validation", "")
    limit = " (a limit)" if kind in ("less", "too") and "short" not in problem["type"] else ""
    return CompileError(place, f"`{name}` {cause}{limit}; found {found}")
