"""The figures of an evaluation's and an optimization's page."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import groupby, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from swarmlang.evaluate.statistics import Interval
from swarmlang.evaluate.summary import Summary
from swarmlang.optimize.edge_space import Floats
from swarmlang.optimize.frontier import Frontier, Point
from swarmlang.optimize.result import Optimization
from swarmlang.optimize.study import Step
from swarmlang.report.graph.heat_map import SHADES
from swarmlang.report.graph.view import GraphView
from swarmlang.report.page import Picture, picture
from swarmlang.report.plotting import add_legend, literal, new_canvas, plain_numbers
from swarmlang.report.style import BLUE, FADED, GREY, INK, ORANGE

MOST_EDGES = 40
MOST_NAMES = 24
_COST_AXES = {
    "usd": "dollars per 1,000 rows",
    "compute": "tokens times billions of parameters, for a row",
    "calls": "model calls a row",
}
_SIDES = (
    ((6, 0), "left", "center"),
    ((-6, 0), "right", "center"),
    ((0, -6), "center", "top"),
    ((0, 6), "center", "bottom"),
    ((4, -4), "left", "top"),
    ((4, 4), "left", "bottom"),
)


def controls(result: Optimization) -> Picture:
    canvas, (scores, gains) = new_canvas(2, 1 + 0.33 * len(result.test))
    _intervals(scores, {name: (s.score, s.interval) for name, s in result.test.items()})
    scores.set_title(result.scale.title, loc="left")
    for row, name in enumerate(result.test):
        if row:
            gain, (low, high) = result.gain(name)
            _interval(
                gains, row, gain, (low, high), BLUE if low > 0 else ORANGE if high < 0 else GREY
            )
    gains.axvline(0, color=INK, linewidth=0.8)
    gains.set_title("Gain of optimized over it", loc="left")
    gains.tick_params(axis="y", length=0)
    caption = (
        "Lines are 95% intervals. Gains are paired by row; one whose line crosses zero may be "
        "chance."
    )
    return picture("Scores and gains", caption, canvas)


def groups(summaries: Mapping[str, Summary]) -> Picture:
    canvas, (axes,) = new_canvas(1, 0.9 + 0.3 * len(summaries))
    _intervals(axes, {name: (s.score, s.interval) for name, s in summaries.items()})
    axes.set_xlabel(next(iter(summaries.values())).scale.noun)
    return picture("By group", "Lines are 95% intervals.", canvas)


def _intervals(axes: Axes, figures: Mapping[str, tuple[float, Interval]]) -> None:
    for row, (value, interval) in enumerate(figures.values()):
        _interval(axes, row, value, interval, GREY if row else BLUE)
    axes.set_yticks(range(len(figures)), [literal(name, 32) for name in figures])
    axes.set_ylim(len(figures) - 0.5, -0.5)


def _interval(axes: Axes, row: int, value: float, interval: Interval, colour: str) -> None:
    axes.hlines(row, *interval, colour, linewidth=2)
    axes.plot(value, row, "o", color=colour)


def search(result: Optimization, view: GraphView) -> Iterator[Picture]:
    if result.steps and result.scale.is_mean:
        yield _score_against_calls(result.steps, result.scale.noun)
    for _, steps in groupby(result.steps, lambda step: step.stage):
        if shots := [step for step in steps if step.probabilities]:
            yield _edges_over_time(shots, view)


def _score_against_calls(steps: Sequence[Step], noun: str) -> Picture:
    canvas, (axes,) = new_canvas(1, 3.2)
    for stage, group in groupby(steps, lambda step: step.stage):
        calls, scores = np.array([(step.calls, step.score) for step in group]).T
        sums, ends = np.cumsum([0, *scores]), np.arange(1, len(scores) + 1)
        starts = np.maximum(0, ends - max(1, len(scores) // 8))
        means = (sums[ends] - sums[starts]) / (ends - starts)
        last = np.append(np.diff(calls) > 0, True)  # of the steps that ran together
        (line,) = axes.plot(calls[last], means[last], label=f"{stage}()", linewidth=1.8)
        alpha = 0.25 if len(scores) > 15 else 1
        axes.plot(calls, scores, ".", color=line.get_color(), alpha=alpha, mew=0, markersize=7)
    axes.set(xlabel="model calls so far", ylabel=f"{noun} on training rows")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.xaxis.set_major_formatter(plain_numbers())
    add_legend(canvas, axes)
    caption = (
        "Each step's score, and a running mean. They are of what was being tried, not of the "
        "result. Cached calls count."
    )
    return picture(f"{noun.capitalize()} against calls", caption, canvas)


def frontier(result: Optimization, found: Frontier) -> Picture:
    canvas, (axes,) = new_canvas(1, 4.6)
    factor, points = 1000 if found.unit == "usd" else 1, found.points
    costs, scores = np.array([(point.cost * factor, point.score) for point in points]).T
    axes.step(costs, np.maximum.accumulate(scores), where="post", color=FADED, zorder=1)
    most = max(point.rows for point in points)
    kinds = {
        "one agent": ("o", GREY, GREY, 5.5),
        "one agent, mostly predicted": ("o", GREY, "white", 5.5),
        "a graph": ("s", BLUE, BLUE, 5),
        "over the limit": ("x", BLUE, BLUE, 6),
        "kept" if result.written else "chosen": ("*", ORANGE, ORANGE, 16),
    }
    for kind, (label, (marker, edge, face, size)) in enumerate(kinds.items()):
        if shown := [i for i, point in enumerate(points) if _kind(point, most) == kind]:
            style = {"color": edge, "markerfacecolor": face, "markersize": size, "zorder": 2 + kind}
            axes.plot(costs[shown], scores[shown], marker, label=label, **style)  # type: ignore[arg-type]
    if 0 < 8 * costs.min() < costs.max():
        axes.set_xscale("log")
        # Left alone, Matplotlib labels minor ticks too where the range is short, as powers of ten.
        is_short = costs.max() < 1000 * costs.min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_short else (1,)))
        axes.xaxis.set_major_formatter(lambda cost, _: f"{Decimal(f'{cost:.3g}'):,f}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(left=0)
    axes.margins(x=0.12, y=0.08)
    axes.set(xlabel=_COST_AXES[found.unit], ylabel=result.scale.noun)
    add_legend(canvas, axes)
    # Many graphs lie close together, and the table names them.
    named = [i for i, p in enumerate(points) if p.is_single or (len(points) < 8 or p.is_kept)]
    named = [i for i in named if len(points[i].name) <= 28][:MOST_NAMES]
    _name_points(axes, [(points[i].name, costs[i], scores[i]) for i in named], costs, scores)
    caption = "The line is the best score at each cost or less."
    return picture("The frontier", caption, canvas)


def _kind(point: Point, most_rows: int) -> int:
    if point.is_kept:
        return 4
    return int(2 * point.rows < most_rows) if point.is_single else 2 + (not point.allowed)


def _name_points(
    axes: Axes, names: Sequence[tuple[str, float, float]], costs: Floats, scores: Floats
) -> None:
    """Writes each name on the side of its point where it covers the least."""
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]
    dots = axes.transData.transform(np.column_stack([costs, scores]))
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in dots]
    line = zip(dots[:, 0], np.maximum.accumulate(dots[:, 1]), strict=True)
    for (left, low), (right, high) in pairwise(line):
        taken += [Bbox([[left, low], [right, low]]), Bbox([[right, low], [right, high]])]

    def covered(box: Bbox) -> int:
        sticks_out = box.x0 < axes.bbox.x0 or box.x1 > axes.bbox.x1
        return int(box.count_overlaps(taken) + 2 * sticks_out)

    for name, cost, score in names:
        tried = [
            axes.annotate(
                literal(name, 28), (cost, score), offset, textcoords="offset points",
                ha=across, va=up, fontsize=7.5, color=INK, in_layout=False,
            )
            for offset, across, up in _SIDES
        ]  # fmt: skip
        best = min(tried, key=lambda text: covered(text.get_window_extent()))
        taken.append(best.get_window_extent())
        for text in tried:
            text.set_visible(text is best)


def _edges_over_time(steps: Sequence[Step], view: GraphView) -> Picture:
    """A row for each edge and a column for each snapshot. Kept edges come first."""
    shots = [step.probabilities or {} for step in steps]
    kept, last = set(view.overlay.edges), shots[-1]
    edges = sorted(last, key=lambda edge: (edge not in kept, -last[edge], edge))[:MOST_EDGES]
    chances = np.array([[shot.get(edge, np.nan) for shot in shots] for edge in edges])
    canvas, (axes,) = new_canvas(1, max(2, 1 + 0.17 * len(edges)))
    mesh = axes.pcolormesh(chances, cmap=SHADES, vmin=0, vmax=1, edgecolors="face", linewidth=0.3)
    names = [literal(view.wiring.edge_name(edge), 56) for edge in edges]
    axes.set_yticks(np.arange(len(edges)) + 0.5, names, fontsize=8.5)
    for edge, label in zip(edges, axes.get_yticklabels(), strict=True):
        label.set(color=INK if edge in kept else GREY, weight="bold" if edge in kept else "normal")
    marked = range(0, len(steps), 1 + len(steps) // 16)
    axes.set_xticks([at + 0.5 for at in marked], [f"{steps[at].number:,}" for at in marked])
    axes.set(xlabel="step", ylim=(len(edges), 0))
    axes.spines[:].set_color(FADED)
    axes.tick_params(axis="y", length=0)
    axes.grid(False)
    canvas.colorbar(mesh, ax=axes, label="probability", pad=0.015, aspect=35)
    caption = f"As {steps[0].stage}() learned them; later columns are further apart."
    caption += " Kept edges are bold."
    if len(view.space) > MOST_EDGES:
        caption += f" Only {MOST_EDGES} of {len(view.space):,} are shown."
    return picture("Edge probabilities over time", caption, canvas)
