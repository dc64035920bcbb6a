"""Finds the header in a table as people save it, and reads the rows under it."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from swarmlang.data.records import Record, Wanted, loosely, match, missing_column
from swarmlang.diagnostics import DataError

MAX_CELL_CHARACTERS = 10_000_000
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30

Line = tuple[int, list[Any]]
"""A row's number in its file, and its cells."""


def read_delimited(file: TextIO, name: str, wanted: Wanted) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    head = list(islice(file, 200))
    usual = "\t" if ".tsv" in name.lower() else ","
    separator = max(usual + _SEPARATORS, key=lambda s: _evidence(head, s, wanted))
    return read_table(_lines(chain(head, file), separator, name), name, wanted)


def _evidence(head: list[str], separator: str, wanted: Wanted) -> tuple[int, int]:
    """How well a separator explains the first lines: by the columns that the job needs."""
    rows = [row for row in islice(csv.reader(head, delimiter=separator), _ROWS_ABOVE_HEADER) if row]
    if wanted.given:
        return sum(len(row) == len(wanted.given) for row in rows), 0
    best = max(((_named(row, wanted), len(row)) for row in rows), default=(0, 0))
    return best if best[0] else (0, len(rows[0]) if rows else 0)


def _named(cells: list[Any], wanted: Wanted) -> int:
    names = {loosely(str(cell)) for cell in cells}
    return sum(loosely(column) in names for column in wanted.required + wanted.optional)


def _lines(text: Iterable[str], separator: str, name: str) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise DataError(
                f"{name}, line {start}: a cell is past the limit "
                f"of {MAX_CELL_CHARACTERS:,} characters"
            ) from None
        hint = 'a cell that starts with " must end with one, and a " inside it is written ""'
        raise DataError(f"{name}, line {start}: a quote is out of place ({error})", hint) from None


def read_table(
    lines: Iterable[Line], name: str, wanted: Wanted, unit: str = "line"
) -> Iterator[Record]:
    rows = ((number, cells) for number, cells in lines if any(str(cell).strip() for cell in cells))
    top = list(islice(rows, _ROWS_ABOVE_HEADER))
    if not top:
        return
    if wanted.given:
        header = list(wanted.given)
        if [loosely(str(cell)) for cell in top[0][1]] == [loosely(column) for column in header]:
            top = top[1:]
    else:
        # A title may stand above the header, and may even be a column's name: the fullest row wins.
        counts = [_named(cells, wanted) for _, cells in top]
        at = counts.index(max(counts))
        if (
            len(top[at][1]) == 1
            and counts[at + 1 : at + 2] == [max(counts)]
            and len(top[at + 1][1]) > 1
        ):
            at += 1
        header, top = [str(cell) for cell in top[at][1]], top[at + 1 :]
    matched = match(header, wanted, name)
    if not matched.keys() >= set(wanted.required):
        raise missing_column(name, matched, wanted, header)
    positions = {column: header.index(found) for column, found in matched.items()}
    for number, cells in chain(top, rows):
        place = f"{name}, {unit} {number}"
        if len(header) > 1 and cells == header:
            continue  # files joined end to end repeat their header
        if any(str(cell).strip() for cell in cells[len(header) :]):
            problem = (
                f"it has {len(cells)} cells for {len(header)} columns; "
                f"quote a cell that holds the separator"
            )
            yield Record(place, {}, problem)
        else:
            yield Record(
                place, {column: cells[i] for column, i in positions.items() if i < len(cells)}
            )
