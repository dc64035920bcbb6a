"""Finds comparisons that the types of their sides decide, whatever the values."""

from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import nodes

from swarmlang.diagnostics import suggest
from swarmlang.ir.types import ANY, Type, list_of

_FAMILIES = {"bool": "number", "int": "number", "float": "number", "enum": "text"}
_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "lteq": "<=", "gt": ">", "gteq": ">="}


class Side(NamedTuple):
    code: nodes.Node
    type: Type
    items: tuple["Side", ...] = ()
    """The items of a list or a tuple that is written out."""


class Mistake(NamedTuple):
    code: nodes.Node
    word: str
    """The text to point at, from where `code` starts."""
    message: str
    hint: str | None


def mistakes_in(left: Side, operator: str, right: Side) -> Iterator[Mistake]:
    if operator in ("in", "notin"):
        yield from _in_membership(left, operator, right)
    elif operator in ("eq", "ne"):
        if typos := [*_unknown_option(left, right), *_unknown_option(right, left)]:
            yield from typos
        elif not can_equal(_whole(left), _whole(right)):
            outcome = "never true" if operator == "eq" else "always true"
            yield _mismatch(left, _SIGNS[operator], outcome, _whole(right))
    elif _are_unlike(_whole(left), _whole(right)):
        yield _mismatch(left, _SIGNS[operator], "an error", _whole(right))


def can_equal(a: Type, b: Type) -> bool:
    """Whether values of two types can be equal, other than by both being empty lists."""
    if a.kind == b.kind == "optional":
        return True
    a, b = a.present, b.present
    if a.kind != b.kind:
        return not _are_unlike(a, b)
    if a.kind == "enum":
        return not set(a.options).isdisjoint(b.options)
    if a.kind == "list":
        return can_equal(a.inner, b.inner)
    ours, theirs = dict(a.fields), dict(b.fields)
    return ours.keys() == theirs.keys() and all(can_equal(ours[n], theirs[n]) for n in ours)


def _in_membership(item: Side, operator: str, whole: Side) -> Iterator[Mistake]:
    sign, outcome = ("in", "never true") if operator == "in" else ("not in", "always true")
    wanted, holder = _whole(item), whole.type.present
    if whole.items:
        for option in whole.items:
            yield from _unknown_option(item, option)
        if not any(can_equal(wanted, _whole(option)) for option in whole.items):
            yield _mismatch(item, sign, outcome, list_of(_whole(whole.items[0])))
    elif holder.kind == "list":
        yield from _unknown_option(Side(whole.code, holder.inner), item)
        if not can_equal(wanted, holder.inner):
            yield _mismatch(item, sign, outcome, holder)
    elif holder.kind != "any" and not _may_hold_text(holder, wanted):
        yield _mismatch(item, sign, "never true", holder)


def _may_hold_text(holder: Type, item: Type) -> bool:
    """A text holds shorter texts, and a record the names of its fields."""
    return _family(holder) in ("text", "record") and _family(item) in ("text", "any")


def _unknown_option(enum: Side, literal: Side) -> Iterator[Mistake]:
    type_, code = enum.type.present, literal.code
    text = code.value if isinstance(code, nodes.Const) else None
    if type_.kind == "enum" and isinstance(text, str) and text not in type_.options:
        message = f"a value of type {type_} is never `{text}`"
        yield Mistake(code, text, message, suggest(text, type_.options, "options"))


def _whole(side: Side) -> Type:
    return list_of(ANY) if isinstance(side.code, nodes.List) else side.type


def _family(type_: Type) -> str:
    return _FAMILIES.get(type_.present.kind, type_.present.kind)


def _are_unlike(a: Type, b: Type) -> bool:
    families = {_family(a), _family(b)}
    return len(families) == 2 and "any" not in families


def _mismatch(left: Side, sign: str, outcome: str, right: Type) -> Mistake:
    families = {_family(_whole(left)), _family(right)}
    hint = "declare both sides with one type"
    if families == {"text", "number"}:
        hint += ", or convert one, as in `x | int` or `x | string`"
    elif families == {"text", "file"}:
        hint = "compare the file's `.name`"
    elif "list" in families and len(families) == 2 and sign in ("==", "!="):
        hint = "to look for a value in a list, write `in`"
    message = f"this `{sign}` is {outcome}: its sides are of type {_whole(left)} and {right}"
    return Mistake(left.code, sign, message, hint)
