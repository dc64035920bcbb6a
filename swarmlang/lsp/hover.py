"""What a name or an arrow is, as Markdown."""

import json
import re
from collections.abc import Callable, Mapping
from itertools import takewhile

from swarmlang.compiler.builtins import BUILTINS, parameters_of
from swarmlang.compiler.expansion import about_of
from swarmlang.compiler.values import ModelRef, Module, describe, is_data
from swarmlang.diagnostics import Span, listing, plural
from swarmlang.ir.models import label_of
from swarmlang.ir.overlay import Edge
from swarmlang.ir.types import Type
from swarmlang.lsp.analysis import Analysis, covers
from swarmlang.lsp.scopes import value_of
from swarmlang.lsp.symbols import Symbol, Use
from swarmlang.semantics.values import shorten
from swarmlang.syntax import tree

MAX_EDGES = 12
Sources = Mapping[str, str]


def hover(analysis: Analysis, place: Span) -> tuple[Span, str] | None:
    for span, links in analysis.insight.arrows.items():
        if covers(span, place) and _written(span, analysis.sources) == "~>":
            parts = [
                _learned_edges(analysis, swarm, lambda edge, *_: (swarm, edge.link) in links)  # noqa: B023
                for swarm in dict(links)
            ]
            unknown = "Potential edges. `swarm optimize` learns which of them to keep."
            return span, _joined(parts) or unknown
    use = analysis.use_at(place)
    text = _of_use(analysis, use) if use else ""
    return (use.span, text) if use and text else None


def _of_use(analysis: Analysis, use: Use) -> str:
    sources = analysis.sources
    if use.type:
        comments = [_comment_above(s, sources) for s in use.symbols[:1]]
        return _joined([_code(f"{use.text}: {use.type}"), *comments])
    if not use.symbols:
        is_function = use.text in BUILTINS and use.offers().get(use.text) == "function"
        named = parameters_of(use.text) if is_function else []
        return _code(f"{use.text}({', '.join(named)})") if named else ""
    symbol = use.symbols[0]
    parts = [_code(heading(symbol, sources)), prose(symbol, sources)]
    if symbol.kind == "node":
        parts = _of_node(analysis, symbol) or parts
    return _joined(parts)


def _of_node(analysis: Analysis, symbol: Symbol) -> list[str]:
    sources, made = analysis.sources, analysis.insight.nodes.get(symbol.span, [])
    parts = []
    if made:
        results = dict.fromkeys(f"{'many ' * node.op.many}{node.op.result}" for node in made)
        count = len({node.name for node in made})
        gives = f"{plural(count, 'node')}, giving {listing(results, 3)}"
        parts += [_code(heading(symbol, sources)), gives]
    for origin in analysis.scopes.behind(symbol)[:3]:
        parts += [_code(heading(origin, sources)), prose(origin, sources)]

    def within(name: str) -> bool:
        """An agent's nodes are bound inside it, and are known here by their paths."""
        if made:
            return name in names
        return re.search(rf"(^|\.){re.escape(symbol.text)}[.[]", name) is not None

    for swarm in analysis.compilation.program.swarms if analysis.compilation.program else ():
        names = {node.name for node in made if node.swarm == swarm}
        parts.append(_learned_edges(analysis, swarm, lambda _, a, b: within(a) or within(b)))
        found = analysis.learned(swarm)
        for name, tuning in found[1].overlay.tunings.items() if found else ():
            if name in names:
                learned = [
                    f"the instruction `{shorten(tuning.instruction, 200)}`"
                    * bool(tuning.instruction),
                    plural(count := len(tuning.demonstrations), "demonstration") * bool(count),
                    f"the model `{tuning.model}`" * bool(tuning.model),
                ]
                parts.append(f"`{name}` learned {', '.join(filter(None, learned))}.")
    return parts if any(parts) else []


def _learned_edges(analysis: Analysis, swarm: str, wanted: Callable[[Edge, str, str], bool]) -> str:
    if not (found := analysis.learned(swarm)):
        return ""
    loaded, (overlay, probabilities, section) = found
    nodes, kept = loaded.swarm.nodes, set(overlay.edges)
    edges = [e for e in probabilities if wanted(e, nodes[e.source].name, nodes[e.target].name)]
    edges.sort(key=lambda edge: (edge not in kept, -probabilities[edge]))
    lines = [
        f"- `{loaded.wiring.edge_name(edge)}`: {probabilities[edge]:.2f}, "
        + ("kept" if edge in kept else "dropped")
        for edge in edges[:MAX_EDGES]
    ]
    if len(edges) > MAX_EDGES:
        lines.append(f"- and {len(edges) - MAX_EDGES:,} more")
    simulated = ", on simulated models" if section and section.simulated else ""
    return "\n".join([f"Learned for `{swarm}`{simulated}:", "", *lines]) if lines else ""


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
    return _joined([text, _comment_above(symbol, sources)])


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
    if isinstance(value, ModelRef):
        return f"{value.spec.kind}({json.dumps(label_of(value.spec))})"
    if value is None or not is_data(value):
        return ""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"...  # {describe(value)}"


def _written(span: Span, sources: Sources) -> str:
    return _rest_of_line(span, sources)[: span.length]


def _rest_of_line(span: Span, sources: Sources) -> str:
    return sources[span.file].split("\n", span.line)[span.line - 1][span.column - 1 :]


def _cut(expr: tree.Expr, sources: Sources) -> str:
    """An expression as it is written, up to the end of its first line."""
    text = _written(expr.span, sources)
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


def _code(text: str) -> str:
    return f"```swarm\n{text}\n```"


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))
