"""What all plots share: their look, and how one becomes SVG."""

import io
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from swarmlang.report.style import printable

WIDTH = 10.0  # inches


def new_canvas(columns: int, height: float, sharey: bool = True) -> tuple[Figure, list[Axes]]:
    canvas = Figure(figsize=(WIDTH, height), layout="constrained")
    panels = list(canvas.subplots(1, columns, sharey=sharey, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e9ebee", linewidth=0.7)
        axes.set_axisbelow(True)
    return canvas, panels


def add_legend(canvas: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    canvas.legend(handles, labels, loc="outside right upper", frameon=False, fontsize=9)


def plain_numbers() -> FuncFormatter:
    return FuncFormatter(lambda number, _: f"{number:,g}")


def literal(text: str, width: int = 48) -> str:
    """Text that Matplotlib won't read as mathematics."""
    return printable(text, width).replace("$", r"\$")


def to_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    # A fixed salt and no date, so that the same results give the same bytes. Text stays text, so
    # the viewer's fonts draw the glyphs that Matplotlib's own lack.
    with (
        matplotlib.rc_context({"svg.hashsalt": "swarmlang", "svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", dpi=170, metadata={"Date": None})
    return buffer.getvalue()
