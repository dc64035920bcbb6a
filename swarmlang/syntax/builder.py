"""Builds the syntax tree as the parser reduces: one method per rule of the grammar."""

import json
import math
from contextvars import ContextVar
from typing import Any

from lark import Token, Transformer, v_args

from swarmlang.diagnostics import Span
from swarmlang.syntax import tree

current_file: ContextVar[str] = ContextVar("current_file")
_MAX_DIGITS = 100


class BadLiteralError(Exception):
    """A token of the right shape whose content means nothing."""

    def __init__(self, span: Span, message: str, hint: str | None = None) -> None:
        self.span, self.message, self.hint = span, message, hint


def span_of(item: Any) -> Span:
    if isinstance(item, Token):
        return Span(current_file.get(), item.line or 1, item.column or 1, len(item))
    span: Span = item.span
    return span


def _cover(first: Any, last: Any) -> Span:
    start, end = span_of(first), span_of(last)
    if start.line != end.line:
        return start
    return start._replace(length=end.column + end.length - start.column)


def _short_string(token: Token) -> tree.String:
    span = span_of(token)
    try:
        value = json.loads(token, strict=False)
        value.encode()
    except json.JSONDecodeError as error:
        at = token.rfind("\\", 0, error.pos + 1)
        raise BadLiteralError(
            span._replace(column=span.column + at, length=2),
            f"`{token[at : at + 2]}` is not a valid escape",
            'write `\\\\` for a backslash, or use a raw """...""" string',
        ) from None
    except UnicodeEncodeError:
        raise BadLiteralError(span, "this string has half of a surrogate pair") from None
    escaped = token[1:-1] if "\\" in token else None
    return tree.String(span, value, span._replace(column=span.column + 1), escaped=escaped)


def _long_string(token: Token) -> tree.String:
    span = span_of(token)._replace(length=3)
    first, *rest = token[3:-3].split("\n")
    if rest and not rest[-1].strip():
        rest.pop()
    margins = [line[: len(line) - len(line.lstrip())] for line in rest if line.strip()]
    indent = min(map(len, margins), default=0)
    lines = [line[indent:] if line.strip() else "" for line in rest]
    if first.strip() or "\n" not in token:
        start = span._replace(column=span.column + 3)
        return tree.String(span, "\n".join([first, *lines]), start, indent)
    return tree.String(span, "\n".join(lines), Span(span.file, span.line + 1, indent + 1), indent)


@v_args(inline=True)
class Builder(Transformer[Token, Any]):
    def start(self, *declarations: Any) -> Any:
        return declarations

    def commas(self, *items: Any) -> Any:
        return [*items]

    block = commas

    def type_params(self, items: Any = ()) -> Any:
        return [*items]

    params = type_params

    def name(self, token: Token) -> Any:
        return tree.Name(span_of(token), str(token))

    arrow = name

    def variable(self, name: Any) -> Any:
        return self.name(name) if isinstance(name, Token) else name

    def import_library(self, *names: Any) -> Any:
        *parts, alias = names
        path = ".".join(part.text for part in parts)
        return tree.Import(alias or parts[-1], _cover(parts[0], parts[-1]), path, library=True)

    def import_file(self, path: Any, alias: Any) -> Any:
        stem = path.value.rpartition("/")[2].removesuffix(".swarm")
        return tree.Import(alias or tree.Name(path.span, stem), path.span, path.value, False)

    def op(self, name: Any, type_params: Any, params: Any, result: Any, body: Any) -> Any:
        return tree.Op(name, type_params, params, result[0], result[1], body)

    def result(self, type_: Any) -> Any:
        return type_, False

    def many_result(self, type_: Any) -> Any:
        return type_, True

    def gather(self, name: Any, type_: Any) -> Any:
        return tree.Port("gather", name, type_)

    def each(self, name: Any, type_: Any) -> Any:
        return tree.Port("each", name, type_)

    def lazy(self, name: Any, type_: Any) -> Any:
        return tree.Port("lazy", name, type_)

    def private_input(self, name: Any, type_: Any) -> Any:
        return tree.Field(name, type_, private=True)

    def label(self, name: Any, type_: Any, teacher: Any) -> Any:
        return tree.Field(name, type_, teacher=teacher)

    def output(self, node: Any) -> Any:
        return tree.Output(node, many=False)

    def many_output(self, node: Any) -> Any:
        return tree.Output(node, many=True)

    def edges(self, *parts: Any) -> Any:
        ends = [part for part in parts if isinstance(part, tree.List)]
        arrows = [part for part in parts if isinstance(part, tree.Name)]
        modifiers = [*parts[len(ends) + len(arrows) :]]
        return tree.Edges(_cover(ends[0], ends[-1]), ends, arrows, modifiers)

    def ends(self, *items: Any) -> Any:
        return tree.List(_cover(items[0], items[-1]), [*items])

    def when(self, code: Any) -> Any:
        return code

    positional = when

    def choices(self, *options: Any) -> Any:
        last = options[-1].about or options[-1].name
        return tree.Choices(_cover(options[0].name, last), [*options])

    def optional_type(self, item: Any, mark: Token) -> Any:
        return tree.OptionalType(_cover(item, mark), item)

    def named_type(self, name: Any) -> Any:
        return tree.NamedType(name.span, name)

    def applied_type(self, name: Any, argument: Any, end: Token) -> Any:
        return tree.NamedType(_cover(name, end), name, argument)

    def record_type(self, start: Token, fields: Any, end: Token) -> Any:
        return tree.RecordType(_cover(start, end), fields)

    def field_type(self, key: Any, value: Any) -> Any:
        return tree.Name(key.span, key.value) if isinstance(key, tree.String) else key, value

    clause = field_type

    def field(self, key: Any, value: Any) -> Any:
        return tree.Binding(*self.field_type(key, value))

    def binary(self, left: Any, operator: Token, right: Any) -> Any:
        return tree.Binary(_cover(left, right), left, str(operator), right)

    def negative(self, sign: Token, operand: Any) -> Any:
        return tree.Negative(_cover(sign, operand), operand)

    def attribute(self, owner: Any, name: Any) -> Any:
        return tree.Attribute(_cover(owner, name), owner, name)

    def index(self, owner: Any, keys: Any, end: Token) -> Any:
        return tree.Index(_cover(owner, end), owner, keys)

    def call(self, callee: Any, arguments: Any, end: Token) -> Any:
        return tree.Call(_cover(callee, end), callee, arguments)

    def record(self, start: Token, fields: Any, end: Token) -> Any:
        return tree.Record(_cover(start, end), fields)

    def list(self, start: Token, items: Any, end: Token) -> Any:
        return tree.List(_cover(start, end), items)

    def comprehension(self, start: Token, item: Any, *rest: Any) -> Any:
        return tree.Comprehension(_cover(start, rest[-1]), item, [*rest[:-1]])

    def number(self, token: Token) -> Any:
        if len(token) > _MAX_DIGITS or math.isinf(float(token)):
            raise BadLiteralError(span_of(token), "this number is past the limit on size")
        whole = token.replace("_", "").isdigit()
        return tree.Number(span_of(token), int(token) if whole else float(token))

    def string(self, token: Token) -> Any:
        return _short_string(token) if token.type == "STRING" else _long_string(token)

    def code(self, token: Token) -> Any:
        span = span_of(token)
        start = span._replace(column=span.column + 2)
        return tree.Code(span, tree.String(span, token[2:-2], start))

    let = staticmethod(tree.Let)
    model = staticmethod(tree.Model)
    alias = staticmethod(tree.Alias)
    agent = staticmethod(tree.Agent)
    swarm = staticmethod(tree.Swarm)
    optimize = staticmethod(tree.Optimize)
    simulate = staticmethod(tree.Simulate)
    binding = argument = staticmethod(tree.Binding)
    input = staticmethod(tree.Field)
    type_param = staticmethod(tree.TypeParam)
    param = staticmethod(tree.Param)
    option = staticmethod(tree.Option)
    reply = staticmethod(tree.Reply)
    loop = staticmethod(tree.Loop)
    prior = staticmethod(tree.Prior)
