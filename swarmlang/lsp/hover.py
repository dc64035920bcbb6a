"""Describes a name or an arrow in Markdown, for hovers and completions."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

from swarmlang.api.loading import Learned, Loaded
from swarmlang.compiler.builtins import BUILTINS, parameters_of
from swarmlang.compiler.expansion import about_of
from swarmlang.compiler.values import ModelRef, Module, describe, is_data
from swarmlang.diagnostics import Span, listing, plural
from swarmlang.ir.models import FallbackModel
from swarmlang.ir.overlay import Edge, Tuning
from swarmlang.ir.types import Type
from swarmlang.lsp.analysis import Analysis, covers
from swarmlang.lsp.symbols import Symbol, Use, value_of
from swarmlang.semantics.cases import option_text
from swarmlang.semantics.values import shorten
from swarmlang.syntax import tree

MAX_LISTED = 12
Sources = Mapping[str, str]


def hover(analysis: Analysis, place: Span) -> tuple[Span, str] | None:
    if use := analysis.use_at(place):
        text = _of_use(analysis, use)
        return (use.span, text) if text else None
    for span, links in analysis.semantic_index.arrows.items():
        if covers(span, place) and written(span, analysis.sources) == "~>":
            return span, _of_arrow(analysis, links)
    return None


def _of_use(analysis: Analysis, use: Use) -> str:
    sources = analysis.sources
    if use.type:
        comments = [documentation(symbol, sources) for symbol in use.symbols[:1]]
        chosen = [part for symbol in use.symbols[:1] for part in _of_choices(analysis, symbol)]
        return joined([_code(f"{use.text}: {use.type}"), *comments, *chosen])
    if not use.symbols:
        is_function = use.text in BUILTINS and use.completions().get(use.text) == "function"
        named = parameters_of(use.text) if is_function else []
        return _code(f"{use.text}({', '.join(named)})") if named else ""
    symbol = use.symbols[0]
    more = _of_node(analysis, symbol) if symbol.kind == "node" else _of_enum(symbol)
    chosen = _of_choices(analysis, symbol)
    return joined([_code(heading(symbol, sources)), documentation(symbol, sources), *chosen, *more])


def _of_enum(symbol: Symbol) -> list[str]:
    """Lists what an enum's heading leaves out: options that come from a file, and descriptions."""
    enum, source = value_of(symbol), symbol.source
    if not (isinstance(enum, Type) and isinstance(source, tree.Alias) and enum.options):
        return []
    if isinstance(source.type, tree.Choices) and not enum.about:
        return []
    about = dict(enum.about or ())
    lines = [
        f"| {_value(name)}" + (f" about {shorten(about[name], 200)}" if name in about else "")
        for name in enum.options[:MAX_LISTED]
    ]
    more = ["..."] * (len(enum.options) > MAX_LISTED)
    return [f"{plural(len(enum.options), 'option')}:", _code("\n".join(lines + more))]


def _of_choices(analysis: Analysis, symbol: Symbol) -> list[str]:
    """Lists the options of the choices that a name makes, and which the lock file took."""
    program, parts = analysis.compilation.program, []
    named = re.compile(rf"(.*\.)?{re.escape(symbol.text)}([.\[ ].*)?")
    for swarm in program.swarms.values() if program and symbol.kind in ("let", "node") else ():
        choices = [choice for choice in swarm.choices if named.fullmatch(choice.name)]
        found = analysis.learned(swarm.name) if choices else None
        taken = found[1].section.choices if found and found[1].section else {}
        for choice in choices[:MAX_LISTED]:
            parts.append(f"`{choice.name}` is one of {listing(map(option_text, choice.options))}.")
            if choice.name in taken:
                parts[-1] += f" The lock file has `{option_text(taken[choice.name])}`."
    return list(dict.fromkeys(parts))


def _of_node(analysis: Analysis, symbol: Symbol) -> list[str]:
    sources, made = analysis.sources, analysis.semantic_index.nodes.get(symbol.span, [])
    parts = []
    if made:
        results = dict.fromkeys(f"{'many ' * node.op.many}{node.op.result}" for node in made)
        distinct = {(m.swarm, number) for m in made for number in m.nodes}
        count = max(Counter(swarm for swarm, _ in distinct).values(), default=0)
        parts.append(f"{plural(count, 'node')}, giving {listing(results, 3)}")
    for origin in analysis.scopes.origins_of(symbol)[:3]:
        parts += [_code(heading(origin, sources)), documentation(origin, sources)]
    for swarm in dict.fromkeys(node.swarm for node in made):
        if found := analysis.learned(swarm):
            numbers = {number for node in made if node.swarm == swarm for number in node.nodes}
            names = {found[0].swarm.nodes[number].name for number in numbers}
            edges = [e for e in found[1].probabilities if numbers & {e.source, e.target}]
            tunings = [
                _tuning(*item) for item in found[1].overlay.tunings.items() if item[0] in names
            ]
            parts += [_edges(*found, edges), *tunings[:MAX_LISTED]]
    return parts


def _of_arrow(analysis: Analysis, links: list[tuple[str, int]]) -> str:
    parts = ["Potential edges. `swarm optimize` learns which of them to keep."]
    for swarm in dict(links):
        if found := analysis.learned(swarm):
            own = {link for name, link in links if name == swarm}
            parts.append(_edges(*found, [e for e in found[1].probabilities if e.link in own]))
    return joined(parts)


def _tuning(node: str, tuning: Tuning) -> str:
    learned = tuning.summary()
    if tuning.instruction:
        learned.append(f"the instruction {shorten(tuning.instruction, 200)}")
    if tuning.demonstrations:
        learned.append(plural(len(tuning.demonstrations), "demonstration"))
    if tuning.model:
        learned.append(f"the model `{tuning.model}`")
    return f"`{node}` learned {', '.join(learned)}." if learned else ""


def _edges(loaded: Loaded, learned: Learned, edges: list[Edge]) -> str:
    probabilities, kept = learned.probabilities, set(learned.overlay.edges)
    edges = sorted(edges, key=lambda edge: (edge not in kept, -probabilities[edge]))
    lines = [
        f"- `{loaded.wiring.edge_name(edge)}`: {probabilities[edge]:.2f}, "
        + ("kept" if edge in kept else "dropped")
        for edge in edges[:MAX_LISTED]
    ]
    if len(edges) > MAX_LISTED:
        lines.append(f"- and {len(edges) - MAX_LISTED:,} more")
    simulated = ", on simulated models" if learned.section and learned.section.simulated else ""
    title = f"Learned for `{loaded.swarm.name}`{simulated}:"
    return "\n".join([title, "", *lines]) if lines else ""


def _code(text: str) -> str:
    return f"```swarm\n{text}\n```"


def heading(symbol: Symbol, sources: Sources) -> str:
    """Writes a definition's signature, in a line or a few of the language."""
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
        case tree.Field(teacher=tree.Syntax() as teacher):
            return f"label {name}: {_type(source.type)} = {_cut(teacher, sources)}"
        case tree.Field():
            return f"{symbol.kind} {'private ' * source.private}{name}: {_type(source.type)}"
        case tree.Alias():
            return f"type {name} = {_type(source.type)}"
        case tree.Let() | tree.Model() | tree.Binding():
            keyword = "" if symbol.kind == "node" else f"{symbol.kind} "
            return f"{keyword}{name} = {_value(value_of(symbol)) or _cut(source.value, sources)}"
    return f"{symbol.kind} {name}"


def documentation(symbol: Symbol, sources: Sources) -> str:
    """Returns a definition's `about`, and the comment above it."""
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


def _type(expr: tree.Syntax) -> str:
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
            return str(
                Type(kind="enum", options=tuple(option.name.value for option in expr.options))
            )
        case tree.Call():
            return f"{_type(expr.callee)}({', '.join(map(_type, expr.arguments))})"
        case tree.Binding():
            return f"{expr.name.text} = {_type(expr.value)}"
        case tree.String():
            return _value(expr.value)
        case tree.RecordType():
            return "{ " + ", ".join(f"{name.text}: {_type(t)}" for name, t in expr.fields) + " }"
    return expr.text if isinstance(expr, tree.Name) else "..."


def _value(value: object) -> str:
    if isinstance(value, ModelRef) and isinstance(value.spec, FallbackModel):
        return f"fallback({', '.join(f'{m.kind}({_value(m.name)})' for m in value.spec.models)})"
    if value is None or not is_data(value):
        return ""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"...  # {describe(value)}"


def written(span: Span, sources: Sources) -> str:
    return _rest_of_line(span, sources)[: span.length]


def _rest_of_line(span: Span, sources: Sources) -> str:
    return sources[span.file].split("\n", span.line)[span.line - 1][span.column - 1 :]


def _cut(expr: tree.Expr, sources: Sources) -> str:
    """Returns an expression as it is written, up to the end of its first line."""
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
