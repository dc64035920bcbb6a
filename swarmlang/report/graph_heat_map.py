"""A swarm as a matrix, with a row for each source and a column for each target."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from swarmlang.optimize.space import Floats
from swarmlang.report.canvas import WIDTH, literal
from swarmlang.report.graph_view import GraphView
from swarmlang.report.look import BLUE, FADED, INK, ORANGE
from swarmlang.semantics.bits import members

SHADES = LinearSegmentedColormap.from_list("chance", ["#eaf1fa", "#7fb0e0", "#123e73"])
MOST_CELLS = 1_200
"""Along one side. Past it, a cell stands for several nodes and shows their likeliest edge."""
_MOST_NAMES = 104
_SIDE = 470  # points, roughly


def heat_map(view: GraphView) -> Figure:
    """The edges into the output get bars as well, since one column is easily missed."""
    count, space = len(view.names), view.space
    step = math.ceil(count / MOST_CELLS)
    cells = math.ceil(count / step)
    chances = np.full((cells, cells), np.nan, np.float32)
    known = np.nan_to_num(view.probabilities)
    np.fmax.at(chances, (space.source // step, space.target // step), known)
    fixed = np.full((cells, cells), np.nan, np.float32)
    for fan in view.wiring.fixed:
        fixed[fan.source // step, [target // step for target in members(fan.targets)]] = 1

    canvas = Figure(figsize=(WIDTH, 5.6 if count < 25 else 9), layout="constrained")
    matrix, bars = canvas.subplots(1, 2, sharey=True, width_ratios=(7, 1))
    end = cells * step - 0.5
    for values, colours in ((fixed, ListedColormap([INK])), (chances, SHADES)):
        image = matrix.imshow(
            values,
            colours,
            vmin=0,
            vmax=1,
            aspect="auto",
            interpolation="none",
            extent=(-0.5, end, end, -0.5),
        )
    dot = min(6, max(1.5, 0.6 * _SIDE / count))
    on = (space.target[view.on], space.source[view.on])
    matrix.plot(*on, "o", color=ORANGE, markersize=dot, mew=0, rasterized=len(on[0]) > 2_000)
    _name_axes(matrix, view)
    _output_bars(bars, view, known)
    if len(space):
        label = "learned probability" if view.learned else "prior"
        canvas.colorbar(image, ax=bars, label=label, aspect=45).outline.set_visible(False)
    keys = {
        "kept" if view.learned else "on": Line2D([], [], ls="", marker="o", color=ORANGE),
        "fixed": Line2D([], [], ls="", marker="s", color=INK),
        "grey name: the node doesn't run": Line2D([], [], ls=""),
    }
    canvas.legend(keys.values(), keys, loc="outside lower center", ncols=3, frameon=False)
    canvas.suptitle(literal(view.summary(), 140), x=0.01, ha="left", fontsize=11)
    return canvas


def _name_axes(axes: Axes, view: GraphView) -> None:
    count = len(view.names)
    named = range(0, count, 1 if count <= _MOST_NAMES else math.ceil(count / 50))
    names = [literal(view.names[node], 32) for node in named]
    size = min(9, _SIDE * 1.15 / len(named))
    axes.set_xticks(named, names, rotation=90, fontsize=size)
    axes.set_yticks(named, names, fontsize=size)
    for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
        for node, label in zip(named, labels, strict=True):
            label.set_color(INK if node in view.live else "#a9aeb6")
    axes.set(xlabel="to", ylabel="from", xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_color(FADED)


def _output_bars(axes: Axes, view: GraphView, chances: Floats) -> None:
    space, output = view.space, view.swarm.output
    thickness = min(9, max(0.5, 0.7 * _SIDE / len(view.names)))
    for chosen, colour in ((~view.on, BLUE), (view.on, ORANGE)):
        into = space.into_output & chosen
        axes.hlines(space.source[into], 0, chances[into], colour, linewidth=thickness)
    sources = [fan.source for fan in view.wiring.fixed if fan.targets >> output & 1]
    axes.hlines(sources, 0, 1, INK, linewidth=thickness)
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"], fontsize=9)
    axes.set_xlim(0, 1)
    axes.set_title(literal(f"into {view.names[output]}", 20), fontsize=9)
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_color(FADED)
