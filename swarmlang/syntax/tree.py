"""The syntax tree, and ways to walk it. Nodes compare by identity and know their place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, dataclass_transform

from swarmlang.diagnostics import Span


@dataclass_transform(eq_default=False)
class Syntax:
    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)


class Name(Syntax):
    span: Span
    text: str


class Number(Syntax):
    span: Span
    value: int | float


# One character of a string's value, as the source spells it.
_SPELLED = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.")


class String(Syntax):
    span: Span
    value: str
    start: Span
    """Where the value's first character stands."""
    indent: int = 0
    """How many characters were taken off each later line."""
    escaped: str | None = None
    """The text between the quotes, where escapes make it differ from the value."""

    def span_at(self, offset: int, length: int = 1) -> Span:
        """Returns the place in the file of a stretch of the value."""
        file, line, column, _ = self.start
        if self.escaped is not None:
            column += sum(map(len, _SPELLED.findall(self.escaped)[:offset]))
        elif breaks := self.value.count("\n", 0, offset):
            line += breaks
            column = self.indent + offset - self.value.rfind("\n", 0, offset)
        else:
            column += offset
        return Span(file, line, column, length)


class Code(Syntax):
    """A bare `{{ expression }}`."""

    span: Span
    body: String


class List(Syntax):
    span: Span
    items: list[Expr]


class Comprehension(Syntax):
    span: Span
    item: Expr
    clauses: list[tuple[Name, Expr]]


class Binding(Syntax):
    """`name = value`: a setting, a node, a record's field or a named argument."""

    name: Name
    value: Expr


class Record(Syntax):
    span: Span
    fields: list[Binding]


class Binary(Syntax):
    span: Span
    left: Expr
    operator: str
    right: Expr


class Negative(Syntax):
    span: Span
    operand: Expr


class Attribute(Syntax):
    span: Span
    owner: Expr
    name: Name


class Index(Syntax):
    span: Span
    owner: Expr
    keys: list[Expr]


class Call(Syntax):
    span: Span
    callee: Expr
    arguments: list[Binding | Expr]


Expr = (
    Name | Number | String | Code | List | Comprehension | Record | Binary | Negative
    | Attribute | Index | Call
)  # fmt: skip


class NamedType(Syntax):
    span: Span
    name: Name | Attribute
    argument: TypeExpr | None = None


class Option(Syntax):
    name: String
    about: String | None


class Choices(Syntax):
    span: Span
    options: list[Option]


class OptionalType(Syntax):
    span: Span
    item: TypeExpr


class RecordType(Syntax):
    span: Span
    fields: list[tuple[Name, TypeExpr]]


TypeExpr = NamedType | Choices | OptionalType | RecordType | Call


class TypeParam(Syntax):
    name: Name
    default: TypeExpr | None


class Param(Syntax):
    name: Name
    type: TypeExpr
    default: Expr | None


class Port(Syntax):
    mode: Literal["gather", "each", "lazy"]
    name: Name
    type: TypeExpr


class Reply(Syntax):
    type: TypeExpr


class Field(Syntax):
    """An `input` or a `label`."""

    name: Name
    type: TypeExpr
    private: bool = False
    teacher: Expr | None = None
    """The recipe that makes a label."""


class Let(Syntax):
    name: Name
    value: Expr


class Prior(Syntax):
    value: Expr


class Edges(Syntax):
    span: Span
    ends: list[List]
    arrows: list[Name]
    modifiers: list[Code | Prior]


class Loop(Syntax):
    variable: Name
    values: Expr
    body: list[GraphItem]


class Output(Syntax):
    node: Expr
    many: bool


GraphItem = Field | Output | Loop | Edges | Let | Binding


class Import(Syntax):
    name: Name
    span: Span
    path: str
    library: bool


class Model(Syntax):
    name: Name
    value: Expr


class Alias(Syntax):
    name: Name
    type: TypeExpr


class Op(Syntax):
    name: Name
    type_params: list[TypeParam]
    params: list[Param]
    result: TypeExpr | None
    many: bool
    body: list[Port | Reply | Binding]


class Agent(Syntax):
    name: Name
    type_params: list[TypeParam]
    params: list[Param]
    body: list[GraphItem]


class Swarm(Syntax):
    name: Name
    body: list[GraphItem]


class Optimize(Syntax):
    name: Name
    body: list[Field | Binding]


class Simulate(Syntax):
    name: Name
    body: list[Binding]


class Broken(Syntax):
    """A declaration with a syntax error. Its name is kept so that its uses draw no more errors."""

    name: Name


Declaration = Import | Let | Model | Alias | Op | Agent | Swarm | Optimize | Simulate | Broken


def children(node: Any) -> Iterator[Syntax]:
    """Yields the nodes directly inside a node, or inside a list of them."""
    for part in vars(node).values() if isinstance(node, Syntax) else node:
        if isinstance(part, Syntax):
            yield part
        elif type(part) in (list, tuple):
            yield from children(part)


def walk(root: Any) -> Iterator[Syntax]:
    """Yields every node inside `root`, parents first, without recursion: `a + b + ...` is deep."""
    pending = [*children(root)][::-1]
    while pending:
        yield (node := pending.pop())
        pending += [*children(node)][::-1]


def meaning(declarations: list[Declaration]) -> list[Any]:
    """Reduces a file to a value that is equal for two texts that differ only in layout."""
    found: list[Any] = []
    padded: set[Syntax] = set()
    for node in walk(declarations):
        if isinstance(node, Code):
            padded.add(node.body)
        found.append(type(node))
        if isinstance(node, String):
            found.append(node.value.strip() if node in padded else node.value)
        else:
            parts = [v for v in vars(node).values() if not isinstance(v, Span | Syntax)]
            found += [len(part) if isinstance(part, list) else part for part in parts]
    return found
