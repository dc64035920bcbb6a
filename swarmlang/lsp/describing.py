"""A definition in short, for hovers and completions."""

import json
from collections.abc import Mapping
from itertools import takewhile

from swarmlang.compiler.expansion import about_of
from swarmlang.compiler.values import Module, describe, is_data
from swarmlang.diagnostics import Span
from swarmlang.ir.types import Type
from swarmlang.lsp.scopes import value_of
from swarmlang.lsp.symbols import Symbol
from swarmlang.syntax import tree

Sources = Mapping[str, str]


def heading(symbol: Symbol, sources: Sources) -> str:
    """A definition, in a line or a few of the language."""
    name = symbol.text
    match source := symbol.source:
        case tree.Op() | tree.Agent():
            return _signature(source, symbol.kind, sources)
        case tree.Swarm():
            inputs = [item for item in source.body if isinstance(item, tree.Field)]
            lines = [f"  input {item.name.text}: {_type(item.type)}" for item in inputs]
            return "\n".join([f"swarm {name}", *lines])
        case tree.Param():
            return _parameter(source, sources)
        case tree.Port():
            return f"{source.mode} {name}: {_type(source.type)}"
        case tree.Field():
            return f"{symbol.kind} {'private ' * source.private}{name}: {_type(source.type)}"
        case tree.Alias():
            return f"type {name} = {_type(source.type)}"
        case tree.Let() | tree.Model() | tree.Binding():
            keyword = "" if symbol.kind == "node" else f"{symbol.kind} "
            return f"{keyword}{name} = {_value(value_of(symbol)) or _cut(source.value, sources)}"
    return f"{symbol.kind} {name}"


def prose(symbol: Symbol, sources: Sources) -> str:
    """A definition's `about`, and the comment above it."""
    about = None
    if isinstance(source := symbol.source, tree.Op):
        settings = {i.name.text: i.value for i in source.body if isinstance(i, tree.Binding)}
        about = settings.get("about")
    elif isinstance(source, tree.Agent):
        about = about_of(source)
    elif isinstance(source, tree.Import):
        imported = value_of(symbol)
        return _comment(sources[imported.file].split("\n")) if isinstance(imported, Module) else ""
    text = about.value if isinstance(about, tree.String) else ""
    return joined([text, _comment_above(symbol, sources)])


def _signature(block: tree.Op | tree.Agent, keyword: str, sources: Sources) -> str:
    types = [
        p.name.text + (f" = {_type(p.default)}" if p.default else "") for p in block.type_params
    ]
    text = f"{keyword} {block.name.text}" + (f"[{', '.join(types)}]" if types else "")
    if params := [_parameter(param, sources) for param in block.params]:
        short = len(", ".join(params)) < 60
        text += f"({', '.join(params)})" if short else "(\n  " + ",\n  ".join(params) + ",\n)"
    if isinstance(block, tree.Op):
        text += f" -> {'many ' * block.many}{_type(block.result) if block.result else 'text'}"
    ports = [item for item in block.body if isinstance(item, tree.Port)]
    return "\n".join([text, *(f"  {p.mode} {p.name.text}: {_type(p.type)}" for p in ports)])


def _parameter(param: tree.Param, sources: Sources) -> str:
    default = f" = {_cut(param.default, sources)}" if param.default else ""
    return f"{param.name.text}: {_type(param.type)}{default}"


def _type(expr: tree.TypeExpr | tree.Expr) -> str:
    match expr:
        case tree.NamedType():
            return _type(expr.name) + (f"[{_type(expr.argument)}]" if expr.argument else "")
        case tree.Attribute():
            return f"{_type(expr.owner)}.{expr.name.text}"
        case tree.OptionalType():
            return (
                f"({_type(expr.item)})?"
                if isinstance(expr.item, tree.Choices)
                else f"{_type(expr.item)}?"
            )
        case tree.Choices():
            return str(Type(kind="enum", options=tuple(option.value for option in expr.options)))
        case tree.RecordType():
            return "{ " + ", ".join(f"{name.text}: {_type(t)}" for name, t in expr.fields) + " }"
    assert isinstance(expr, tree.Name)
    return expr.text


def _value(value: object) -> str:
    if value is None or not is_data(value):
        return ""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"...  # {describe(value)}"


def written(span: Span, sources: Sources) -> str:
    return _rest_of_line(span, sources)[: span.length]


def _rest_of_line(span: Span, sources: Sources) -> str:
    return sources[span.file].split("\n", span.line)[span.line - 1][span.column - 1 :]


def _cut(expr: tree.Expr, sources: Sources) -> str:
    """An expression as it is written, up to the end of its first line."""
    text = written(expr.span, sources)
    goes_on = _rest_of_line(expr.span, sources)[len(text) :].startswith("(") or text in (
        "[",
        "{",
        '"""',
    )
    return text + " ..." * goes_on


def _comment_above(symbol: Symbol, sources: Sources) -> str:
    if symbol.kind in ("parameter", "variable") or (symbol.owner and symbol.kind == "type"):
        return ""
    above = sources[symbol.span.file].split("\n")[: symbol.span.line - 1]
    return "\n".join(_comment(above[::-1]).split("\n")[::-1])


def _comment(lines: list[str]) -> str:
    comments = takewhile(lambda line: line.startswith("#"), map(str.strip, lines))
    return "\n".join(line.lstrip("#").strip() for line in comments)


def joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))
