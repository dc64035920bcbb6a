"""A simulation's result in the terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from swarmlang.report.simulation.tables import Sheet, heading, notes, sheets
from swarmlang.simulate.result import SimulationResult


def render(result: SimulationResult) -> RenderableType:
    """Tables of times and speedups, then the recommendation."""
    return Group(
        Text.assemble((result.name, "bold"), f": {heading(result)}"),
        *(part for sheet in sheets(result) for part in (Text(), _table(sheet))),
        Text(),
        Text(notes(result), style="dim"),
        *(part for advice in result.recommendation for part in (Text(), Text(advice))),
    )


def _table(sheet: Sheet) -> Table:
    table = Table(
        title=Text(sheet.title, style="bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        min_width=len(sheet.title),
    )
    for column in ("team", *sheet.columns):
        table.add_column(column, overflow="fold")
    for name, cells in sheet.rows:
        figures = (
            Text.assemble(value, (f" {margin}" if margin else "", "dim")) for value, margin in cells
        )
        table.add_row(Text(name), *figures, style="bold" if name == sheet.first else None)
    return table
