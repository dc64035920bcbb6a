"""Finds the header in a table as people save it, and reads the rows under it."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from typing import Any

from swarmlang.data.records import Record, UnreadableCellError, Wanted, match_all, normalize_header
from swarmlang.diagnostics import DataError

MAX_CELL_CHARACTERS = 10_000_000
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_QUOTING = 'a cell that starts with " must end with one, and a " inside it is written ""'
_MISQUOTED = f"a quote is out of place; {_QUOTING}"

Line = tuple[int, list[Any]]
"""A row's number in its file, and its cells."""


def read_delimited(file: Iterator[str], name: str, wanted: Wanted) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    head = list(islice(file, 200))
    usual = "\t" if ".tsv" in name.lower() else ","
    separator = max(usual + _SEPARATORS, key=lambda s: _separator_score(head, s, wanted))
    spaced = _is_spaced(head, separator, wanted)
    records = read_table(_lines(chain(head, file), separator, spaced, name), name, wanted)
    return (r._replace(separator=separator) for r in records) if wanted.whole else records


def _first_rows(head: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # it is reported with its line when the rows are read
        rows += filter(None, islice(csv.reader(head, delimiter=separator), _ROWS_ABOVE_HEADER))
    return rows


def _is_spaced(head: list[str], separator: str, wanted: Wanted) -> bool:
    """Tells whether the header is written `a, b`, which shows that such spaces are only layout."""
    rows = ([cell.replace('"', "") for cell in row] for row in _first_rows(head, separator))
    header = max(rows, key=lambda row: _count_named(row, wanted), default=[])
    starts = {cell[0] for cell in header[1:] if cell}
    return starts == {" "} and _count_named(header, wanted) > 0


def _separator_score(head: list[str], separator: str, wanted: Wanted) -> tuple[int, int]:
    """Scores a separator by how many of the wanted columns it reveals in the first lines."""
    rows = _first_rows(head, separator)
    if wanted.given and rows and _is_header(rows[0], wanted):
        return len(head) + 1, 0
    if wanted.given:
        return sum(len(row) == len(wanted.given) for row in rows), 0
    best = max(((_count_named(row, wanted), len(row)) for row in rows), default=(0, 0))
    return best if best[0] else (0, len(rows[0]) if rows else 0)


def columns_named(lines: Iterable[Line], wanted: Wanted) -> tuple[int, int]:
    """Counts the wanted columns, and all columns, in the likeliest header among the first rows."""
    top = islice(_filled(lines), _ROWS_ABOVE_HEADER)
    return max(((_count_named(cells, wanted), _width(cells)) for _, cells in top), default=(-1, 0))


def _is_header(cells: list[Any], wanted: Wanted) -> bool:
    """Tells whether a row names every required column, and so is a header whatever is `given`."""
    needed = wanted._replace(optional=())
    return bool(wanted.required) and _count_named(cells, needed) == len(wanted.required)


def _width(cells: list[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    return ((number, cells) for number, cells in lines if any(str(c).strip() for c in cells))


def _count_named(cells: list[Any], wanted: Wanted) -> int:
    names = {normalize_header(str(cell)) for cell in cells}
    return sum(
        any(normalize_header(known) in names for _, known in wanted.spellings(column))
        for column in wanted.required + wanted.optional
    )


def _lines(text: Iterable[str], separator: str, spaced: bool, name: str) -> Iterator[Line]:
    written: list[str] = []

    def remembering() -> Iterator[str]:
        for line in text:
            written.append(line)
            yield line

    is_tsv = separator == "\t"
    reader = csv.reader(
        remembering(), delimiter=separator, skipinitialspace=not is_tsv, strict=True
    )
    while True:
        start = reader.line_num + 1
        written.clear()
        try:
            cells = next(reader)
            yield start, cells if is_tsv or spaced else _indented(cells, "".join(written))
        except StopIteration:
            return
        except csv.Error as error:
            if "limit" in str(error):
                limit = f"the limit of {MAX_CELL_CHARACTERS:,} characters"
                raise DataError(f"{name}, line {start}: a cell is past {limit}", _QUOTING) from None
            if (
                reader.line_num > start or written[-1].count('"') % 2
            ):  # where the row ends is unknown
                message = f"{name}, line {start}: a quote is out of place ({error})"
                raise DataError(message, _QUOTING) from None
            # Many programs write TSV with no quoting at all.
            line = written[-1].rstrip("\r\n")
            yield start, line.split("\t") if is_tsv else [UnreadableCellError(_MISQUOTED, line)]


def _indented(cells: list[str], written: str) -> list[str]:
    """Gives unquoted cells back the spaces that the reader skips to find an opening quote."""
    at = 0
    for index, cell in enumerate(cells):
        start = at
        while written.startswith(" ", at):
            at += 1
        if written.startswith('"', at):
            at += cell.count('"') + 2
        else:
            cells[index] = written[start:at] + cell
        at += len(cell) + 1
    return cells


def read_table(
    lines: Iterable[Line], name: str, wanted: Wanted, is_grid: bool = False
) -> Iterator[Record]:
    """Finds the header, and yields the records under it.

    In a grid, such as a sheet, a cell can't slip into the next column, so rows may be short or have
    notes beside them.
    """
    rows, unit = _filled(lines), "row" if is_grid else "line"
    top = list(islice(rows, _ROWS_ABOVE_HEADER))
    if not top:
        return
    below_header = None
    if wanted.given and not _is_header(top[0][1], wanted):
        header = list(wanted.given)
        if [normalize_header(str(cell)) for cell in top[0][1]] == [
            normalize_header(column) for column in header
        ]:
            top = top[1:]
    else:
        # A title may stand above the header, and may even be a column's name: the fullest row wins.
        counts = [_count_named(cells, wanted) for _, cells in top]
        if not any(counts) and wanted.required:  # the error should list the likeliest header
            counts = [_width(cells) for _, cells in top]
        at = counts.index(max(counts))
        if (
            _width(top[at][1]) == 1
            and counts[at + 1 : at + 2] == [max(counts)]
            and _width(top[at + 1][1]) > 1
        ):
            at += 1
        below_header = top[at][0] + 1 if is_grid and wanted.required else None
        header, top = [str(cell) for cell in top[at][1]], top[at + 1 :]
    matched = match_all(header, wanted, name)
    positions = {column: header.index(found) for column, found in matched.items()}
    for number, cells in chain(top, rows):
        place = f"{name}, {unit} {number}"
        whole = _by_title(header, cells) if wanted.whole else {}
        if is_grid:
            cells = (cells + [""] * len(header))[: len(header)]
            if not any(str(cell).strip() for cell in cells):
                continue
        if len(header) > 1 and cells == header:
            continue  # files joined end to end repeat their header
        if number == below_header and all(
            cells[i : i + 1] == [header[i]] for i in positions.values()
        ):
            continue  # the lower half of a header that is merged over two rows
        if not is_grid and isinstance(cells[0], UnreadableCellError):
            yield Record(place, {}, str(cells[0]), whole)
        elif any(str(cell).strip() for cell in cells[len(header) :]):
            problem = (
                f"it has {len(cells)} cells for {len(header)} columns; "
                f"quote a cell that holds the separator"
            )
            yield Record(place, {}, problem, whole)
        else:
            found = {column: cells[i] for column, i in positions.items() if i < len(cells)}
            yield Record(place, found, None, whole)


def _by_title(header: list[str], cells: list[Any]) -> dict[str, Any]:
    """Maps a row's cells by header. A column with no name, or a repeated one, gets its number."""
    whole: dict[str, Any] = {}
    for number, (title, cell) in enumerate(zip_longest(header, cells, fillvalue=""), 1):
        if title.strip() or str(cell).strip():
            title = title if title.strip() and title not in whole else f"column {number}"
            whole[title] = cell.written if isinstance(cell, UnreadableCellError) else cell
    return whole
