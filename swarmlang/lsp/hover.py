"""What a name or an arrow is, as Markdown."""

from collections import Counter

from swarmlang.api.loading import Learned, Loaded
from swarmlang.compiler.builtins import BUILTINS, parameters_of
from swarmlang.diagnostics import Span, listing, plural
from swarmlang.ir.overlay import Edge, Tuning
from swarmlang.lsp.analysis import Analysis, covers
from swarmlang.lsp.describing import heading, joined, prose, written
from swarmlang.lsp.symbols import Symbol, Use
from swarmlang.semantics.values import shorten

MAX_LISTED = 12


def hover(analysis: Analysis, place: Span) -> tuple[Span, str] | None:
    if use := analysis.use_at(place):
        text = _of_use(analysis, use)
        return (use.span, text) if text else None
    for span, links in analysis.insight.arrows.items():
        if covers(span, place) and written(span, analysis.sources) == "~>":
            return span, _of_arrow(analysis, links)
    return None


def _of_use(analysis: Analysis, use: Use) -> str:
    sources = analysis.sources
    if use.type:
        comments = [prose(symbol, sources) for symbol in use.symbols[:1]]
        return joined([_code(f"{use.text}: {use.type}"), *comments])
    if not use.symbols:
        is_function = use.text in BUILTINS and use.offers().get(use.text) == "function"
        named = parameters_of(use.text) if is_function else []
        return _code(f"{use.text}({', '.join(named)})") if named else ""
    symbol = use.symbols[0]
    more = _of_node(analysis, symbol) if symbol.kind == "node" else []
    return joined([_code(heading(symbol, sources)), prose(symbol, sources), *more])


def _of_node(analysis: Analysis, symbol: Symbol) -> list[str]:
    sources, made = analysis.sources, analysis.insight.nodes.get(symbol.span, [])
    parts = []
    if made:
        results = dict.fromkeys(f"{'many ' * node.op.many}{node.op.result}" for node in made)
        count = max(Counter(m.swarm for m in made for _ in m.nodes).values(), default=0)
        parts.append(f"{plural(count, 'node')}, giving {listing(results, 3)}")
    for origin in analysis.scopes.behind(symbol)[:3]:
        parts += [_code(heading(origin, sources)), prose(origin, sources)]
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
    learned = []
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
