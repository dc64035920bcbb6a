"""A swarm as SVG: drawn where a drawing can be read, and as a heat map where it can't."""

import subprocess
import sys

from swarmlang.diagnostics import SwarmError
from swarmlang.report.graph.text import to_dot
from swarmlang.report.graph.view import GraphView

MOST_NODES = 80
MOST_NODES_IF_DENSE = 20
MOST_USED_EDGES = 120
MOST_UNUSED_EDGES = 30
LAYOUT_SECONDS = 60
_GRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""


def to_svg(view: GraphView, kind: str) -> str:
    if kind == "drawing":
        return _lay_out(view)
    return (kind == "auto" and readable_drawing(view)) or heat_map(view)


def readable_drawing(view: GraphView) -> str | None:
    """Edges are left out only after an optimization: before one, none is known to be unlikely."""
    nodes, unused = len(view.names), int((~view.on).sum())
    if nodes > MOST_NODES or view.used_count > MOST_USED_EDGES:
        return None
    if unused > MOST_UNUSED_EDGES and not (view.learned and nodes <= MOST_NODES_IF_DENSE):
        return None
    try:
        return _lay_out(view)
    except SwarmError:
        return None


def heat_map(view: GraphView) -> str:
    from swarmlang.report import plotting
    from swarmlang.report.graph import heat_map

    return plotting.to_svg(heat_map.heat_map(view))


def _lay_out(view: GraphView) -> str:
    """In a process of its own: Graphviz is C code that can't be interrupted, and may crash."""
    hint = "--view heatmap needs no layout"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _GRAPHVIZ],
            input=to_dot(view, MOST_UNUSED_EDGES).encode(),
            capture_output=True,
            timeout=LAYOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SwarmError(f"Graphviz found no layout in {LAYOUT_SECONDS} s", hint) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SwarmError(f"Graphviz failed: {said or f'exit code {done.returncode}'}", hint)
    return done.stdout.decode()
