"""A swarm as SVG: drawn where a drawing can be read, and as a heat map where it can't."""

import subprocess
import sys

from swarmlang.diagnostics import SwarmError
from swarmlang.report.graph_text import to_dot
from swarmlang.report.graph_view import GraphView

MOST_NODES = 80
MOST_USED_EDGES = 120
MOST_UNUSED_EDGES = 30
LAYOUT_SECONDS = 60
_GRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""


def is_drawable(view: GraphView) -> bool:
    """Before an optimization no edge is unlikely enough to leave out, so all have to fit."""
    unused = 0 if view.learned else int((~view.on).sum())
    return (
        len(view.names) <= MOST_NODES
        and view.used_count <= MOST_USED_EDGES
        and unused <= MOST_UNUSED_EDGES
    )


def to_svg(view: GraphView, kind: str = "auto") -> str:
    if kind == "drawing" or (kind == "auto" and is_drawable(view)):
        try:
            return _lay_out(to_dot(view, MOST_UNUSED_EDGES))
        except SwarmError:
            if kind == "drawing":
                raise
    from swarmlang.report import canvas, graph_heat_map

    return canvas.to_svg(graph_heat_map.heat_map(view))


def _lay_out(dot: str) -> str:
    """In a process of its own: Graphviz is C code that can't be interrupted, and may crash."""
    hint = "--view heatmap needs no layout"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _GRAPHVIZ],
            input=dot.encode(),
            capture_output=True,
            timeout=LAYOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SwarmError(f"Graphviz found no layout in {LAYOUT_SECONDS} s", hint) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SwarmError(f"Graphviz failed: {said or f'exit code {done.returncode}'}", hint)
    return done.stdout.decode()
