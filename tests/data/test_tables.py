"""Rows from Excel workbooks and Parquet files."""

import sys
from datetime import date, datetime
from decimal import Decimal

import pytest

openpyxl = pytest.importorskip("openpyxl")
arrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

SPEC = """
    op Echo -> any { value = {{ [input.name, input.size] }} }
    swarm S { input name: text
      input size: int?
      echo = Echo()
      output echo }
"""


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def read(project, name):
    return [result.error or result.output for result in project.load(SPEC).run_all(name)]


def test_a_workbooks_cells_read_as_they_are_shown(project):
    cells = ["None", "007", 7, 12.0, 0.1 + 0.2, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4)]
    rows = [[None, cell, 1.0] for cell in [*cells, "a_x000D_\nb"]]
    rows += [[], [None, "short"], [None, None, None, None, "a note beside the table"]]
    book = workbook(About=[["Read me"]], Rows=[["Stock"], [], [None, "Name", " SIZE"], *rows])
    book["Rows"]["B6"].number_format = "000"
    book.save("a.xlsx")
    shown = ["None", "007", "007", "12", "0.3", "2024-01-02", "2024-01-02T03:04:00", "a\r\nb"]
    assert read(project, "a.xlsx") == [[text, 1] for text in shown] + [["short", None]]


def test_a_workbooks_bad_cell_is_named_by_sheet_row_and_column(project):
    rows = [["name", "size", "other"], ["#N/A", 1], ["a", "=1+1"], ["a", 1.5], ["a", 2, "#REF!"]]
    workbook(Rows=rows, Empty=[]).save("a.xlsx")
    assert read(project, "a.xlsx") == [
        "a.xlsx, sheet `Rows`, row 2, column `name`: it holds the error #N/A",
        "a.xlsx, sheet `Rows`, row 3, column `size`: its formula has no value; "
        "open the file and save it",
        "a.xlsx, sheet `Rows`, row 4, column `size`: expected a whole number, found 1.5",
        ["a", 2],
    ]


def test_of_several_sheets_with_the_columns_none_is_guessed(project):
    book = workbook(Old=[["name"], ["a"]], New=[["name"], ["b"]])
    book.save("a.xlsx")
    project.spec(SPEC)
    project.swarm("run s.swarm --data a.xlsx").failed_with("the sheets `Old`, `New` all have")
    book.active, book["Old"].sheet_state = 1, "hidden"
    book.save("a.xlsx")
    assert read(project, "a.xlsx") == [["b", None]]


@pytest.mark.parametrize(
    ("names", "shown"),
    [(["NA"], "NA"), ([date(2024, 1, 2)], "2024-01-02"), ([Decimal("1.50")], "1.50"), ([7], "7")],
)
def test_parquet_is_read_across_row_groups_by_the_declared_types(project, names, shown):
    table = arrow.table({"Name": names * 3, "size": [1.0, None, 2.5], "blob": [b"\xff"] * 3})
    parquet.write_table(table, "a.parquet", row_group_size=2)
    assert read(project, "a.parquet") == [
        [shown, 1],
        [shown, None],
        "a.parquet, row 3, column `size`: expected a whole number, found 2.5",
    ]


def test_a_missing_column_or_extra_is_named(project, monkeypatch):
    parquet.write_table(arrow.table({"nme": ["a"]}), "a.parquet")
    project.spec(SPEC)
    project.swarm("run s.swarm --data a.parquet").failed_with("no column `name`", "`nme`")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    project.swarm("run s.swarm --data a.parquet").failed_with("pip install", "[parquet]")
