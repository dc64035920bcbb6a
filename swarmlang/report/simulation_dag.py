"""A picture of one task DAG."""

from itertools import groupby

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from swarmlang.report.look import GREY, INK
from swarmlang.report.plotting import new_canvas
from swarmlang.simulate.result import Sketch


def task_dag(dag: Sketch) -> Figure:
    """Layers run from left to right. Steps are coloured by score, or by cost if they have none."""
    canvas, (axes,) = new_canvas(1, 4.6)
    points = np.column_stack([dag.layers, _heights(dag)])
    edges = [points[[above, step]] for step, parents in enumerate(dag.parents) for above in parents]
    size = float(np.clip(9_000 / len(points), 3, 70))
    axes.add_collection(
        LineCollection(edges, colors=GREY, linewidths=size**0.5 / 10, alpha=0.5, rasterized=True)
    )
    if dag.scores:
        axes.plot(*points[_best_chain(dag.parents, dag.scores)].T, color=INK, linewidth=1.6)
    x, y = points.T
    shades = np.clip(dag.scores, 0, 1) if dag.scores else np.array(dag.costs)
    top = 1 if dag.scores else shades.max()
    dots = axes.scatter(x, y, size, shades, vmin=0, vmax=top, linewidths=0, zorder=3)
    canvas.colorbar(dots, ax=axes, label="score" if dag.scores else "cost", pad=0.015, aspect=35)
    axes.set(xlabel="layer", yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines["left"].set_visible(False)
    axes.grid(False)
    return canvas


def _heights(dag: Sketch) -> np.ndarray:
    """Each layer is centred, and sorted by where its parents are, so that few edges cross."""
    heights = np.zeros(len(dag.layers))
    for _, layer in groupby(range(len(heights)), key=dag.layers.__getitem__):
        steps = np.array(list(layer))
        pulls = [
            heights[list(dag.parents[step])].mean() if dag.parents[step] else 0 for step in steps
        ]
        heights[steps[np.argsort(pulls, kind="stable")]] = (
            np.arange(len(steps)) - (len(steps) - 1) / 2
        )
    return heights


def _best_chain(parents: tuple[tuple[int, ...], ...], scores: tuple[float, ...]) -> list[int]:
    chain = [int(np.argmax(scores))]
    while above := parents[chain[-1]]:
        chain.append(max(above, key=scores.__getitem__))
    return chain
