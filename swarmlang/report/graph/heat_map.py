"""A swarm as a matrix, with a row for each source and a column for each target."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from swarmlang.report.graph.view import GraphView
from swarmlang.report.plotting import WIDTH, literal
from swarmlang.report.style import BLUE, FADED, GREY, INK, ORANGE
from swarmlang.semantics.wiring import members

SHADES = LinearSegmentedColormap.from_list("chance", ["#eaf1fa", "#7fb0e0", "#123e73"])
MOST_CELLS = 1_200
"""Along one side. Past it, a cell stands for several nodes and shows their likeliest edge."""
_MOST_NAMES = 104
_POINTS = 72  # to the inch
_RIGHT, _TOP, _BOTTOM = 150, 44, 44  # points for the bars and the scale, the title, and the legend


def heat_map(view: GraphView) -> Figure:
    """The edges into the output get bars as well, since one column is easily missed.

    It is laid out by hand: Matplotlib's ticks and its layout engine take most of a second for a
    hundred names.
    """
    count = len(view.names)
    named = range(0, count, 1 if count <= _MOST_NAMES else math.ceil(count / 50))
    names = {node: _short(view.names[node]) for node in named}
    side = min(560, max(200, 22 * count))
    size = min(9, 0.93 * side / len(named))
    margin = 8 + 0.62 * size * max(map(len, names.values()))
    width, height = WIDTH * _POINTS, _TOP + side + margin + _BOTTOM
    canvas = Figure(figsize=(WIDTH, height / _POINTS))

    def panel(left: float, wide: float) -> Axes:
        box = (left / width, (_BOTTOM + margin) / height, wide / width, side / height)
        axes = canvas.add_axes(box, xticks=[], yticks=[])
        axes.spines[:].set_color(FADED)
        return axes

    matrix = panel(20 + margin, width - 20 - margin - _RIGHT)
    image = _cells(matrix, view, side / count)
    _name_axes(matrix, view, names, size, margin)
    _output_bars(panel(width - _RIGHT + 12, 64), view, side / count)
    if len(view.space):
        label = "learned probability" if view.learned else "prior"
        scale = canvas.colorbar(image, panel(width - _RIGHT + 90, 10), label=label)
        scale.outline.set_visible(False)
    _add_legend(canvas, view)
    canvas.text(0.01, 1 - 16 / height, literal(view.summary(), 140), fontsize=11)
    return canvas


def _short(name: str) -> str:
    """The end stays, since it tells replicas apart."""
    return literal(name if len(name) <= 32 else f"{name[:14]}…{name[-17:]}")


def _cells(axes: Axes, view: GraphView, row_points: float) -> AxesImage:
    count, space = len(view.names), view.space
    step = math.ceil(count / MOST_CELLS)
    cells = math.ceil(count / step)
    chances = np.full((cells, cells), np.nan, np.float32)
    known = np.nan_to_num(view.probabilities)
    np.fmax.at(chances, (space.source // step, space.target // step), known)
    fixed = np.full((cells, cells), np.nan, np.float32)
    for fan in view.wiring.fixed:
        fixed[fan.source // step, [target // step for target in members(fan.targets)]] = 1
    end = cells * step - 0.5
    for values, colours in ((fixed, ListedColormap([INK])), (chances, SHADES)):
        image = axes.imshow(
            values,
            colours,
            vmin=0,
            vmax=1,
            aspect="auto",
            interpolation="none",
            extent=(-0.5, end, end, -0.5),
        )
    dot = min(6, max(1.5, 0.6 * row_points))
    on = (space.target[view.on], space.source[view.on])
    axes.plot(*on, "o", color=ORANGE, markersize=dot, mew=0, rasterized=len(on[0]) > 2_000)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    return image


def _name_axes(
    axes: Axes, view: GraphView, names: dict[int, str], size: float, margin: float
) -> None:
    rows, columns = axes.get_yaxis_transform(), axes.get_xaxis_transform()
    for node, name in names.items():
        look = {"color": INK if node in view.live else GREY, "fontsize": size}
        axes.text(-0.008, node, name, look, transform=rows, ha="right", va="center")
        axes.text(node, -0.008, name, look, transform=columns, ha="center", va="top", rotation=90)
    axes.set_xlabel("to", labelpad=margin)
    axes.set_ylabel("from", labelpad=margin)


def _add_legend(canvas: Figure, view: GraphView) -> None:
    """Only what the picture has."""
    on, off = ("kept", "dropped") if view.learned else ("on", "off")
    keys = [
        (view.on.any(), on, "o", ORANGE),
        ((view.space.into_output & ~view.on).any(), f"bar: {off}", "s", BLUE),
        (view.fixed_count, "fixed", "s", INK),
        (len(view.live) < len(view.names), "grey name: the node doesn't run", "", GREY),
    ]
    marks = [
        Line2D([], [], ls="", marker=m, color=c, label=text) for has, text, m, c in keys if has
    ]
    canvas.legend(handles=marks, loc="lower center", ncols=4, frameon=False)


def _output_bars(axes: Axes, view: GraphView, row_points: float) -> None:
    space, output, chances = view.space, view.swarm.output, np.nan_to_num(view.probabilities)
    thickness = min(9, max(0.5, 0.7 * row_points))
    for chosen, colour in ((~view.on, BLUE), (view.on, ORANGE)):
        into = space.into_output & chosen
        axes.hlines(space.source[into], 0, chances[into], colour, linewidth=thickness)
    sources = [fan.source for fan in view.wiring.fixed if fan.targets >> output & 1]
    axes.hlines(sources, 0, 1, INK, linewidth=thickness)
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"], fontsize=9)
    axes.set(xlim=(0, 1), ylim=(len(view.names) - 0.5, -0.5))
    axes.set_title(literal(f"into {view.names[output]}", 20), fontsize=9)
