"""A batch's results as a table: each row as it came, with its output beside it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from swarmlang.data.records import Record
from swarmlang.data.writing import MAX_SHEET_CELL, MAX_SHEET_ROWS, too_long, write_table
from swarmlang.diagnostics import DataError, listing, plural
from swarmlang.ir.graph import Swarm
from swarmlang.storage import write_text


class ResultTable:
    """It is written whole when the batch ends, from the lines that let the batch resume."""

    def __init__(self, path: Path, swarm: Swarm, note: Callable[[str], None]) -> None:
        self._note, self._is_workbook = note, path.suffix.lower() == ".xlsx"
        self._path, self.lines = path, path.with_name(f"{path.name}.jsonl")
        self._stamp = path.with_name(f".{path.name}.sha256")
        """The hash of the table as it was written, which alone may be replaced unasked."""
        self._replaceable: str | None = None
        result = swarm.op(swarm.output).result.present
        self._fields = [] if swarm.output_many else [name for name, _ in result.fields]

    def check(self, rows: int, overwrite: bool) -> None:
        if self._is_workbook and rows > MAX_SHEET_ROWS:
            raise DataError(f"a sheet holds at most {MAX_SHEET_ROWS:,} rows", "write a .csv")
        if overwrite:
            self._replaceable = self._hash()
        elif self._stamp.exists():
            self._replaceable = self._stamp.read_text("utf-8")
        self._refuse_anothers()

    def write(self, records: Callable[[], Iterator[Record]], simulated: bool) -> None:
        self._refuse_anothers()  # it may have been edited while the batch ran
        columns, separator = dict[str, None](), None
        for record in records():
            columns |= dict.fromkeys(record.whole)
            # Where rows came with semicolons, the user's spreadsheet expects those.
            separator = separator or (";" if record.separator == ";" else ",")
        rows = self._rows(list(columns), records(), simulated)
        write_table(
            self._path, self._noting_cuts(rows) if self._is_workbook else rows, separator or ","
        )
        write_text(self._stamp, self._hash() or "")

    def _noting_cuts(self, rows: Iterator[list[Any]]) -> Iterator[list[Any]]:
        """Names the cells that are too long in each row's warnings, and those rows in a note."""
        header, cut = next(rows), list[int]()
        for number, row in enumerate(chain([header], rows), 1):
            if names := [name for name, cell in zip(header, row, strict=True) if too_long(cell)]:
                cut.append(number)
                if row is not header:  # it goes first, since the warnings may be cut too
                    said = f"cut to the {MAX_SHEET_CELL:,} characters that a cell holds: "
                    row[-1] = f"{said}{listing(names)}\n{row[-1] or ''}".rstrip()
            yield row
        if cut:
            self._note(
                f"{self._path}: text is cut in {plural(len(cut), 'row')}, such as row {cut[0]}, "
                f"since a cell holds {MAX_SHEET_CELL:,} characters; "
                f"outputs are whole in {self.lines}"
            )

    def _hash(self) -> str | None:
        if not self._path.exists():
            return None
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _refuse_anothers(self) -> None:
        if self._hash() in (None, self._replaceable):
            return
        if not self.lines.exists():
            hint = "pass --overwrite to replace it, or name another file"
            raise DataError(f"{self._path} is there already", hint)
        hint = "move it away, and it is written again; finished rows are not run again"
        raise DataError(f"{self._path} has been changed since it was written", hint)

    def _rows(
        self, columns: list[str], records: Iterator[Record], simulated: bool
    ) -> Iterator[list[Any]]:
        output = "simulated output" if simulated else "output"
        added = [f"{output}.{name}" for name in self._fields] or [output]
        header = columns[:]
        for name in (*added, "error", "warnings"):
            while name in header:
                name += "_"
            header.append(name)
        yield header
        with self.lines.open("rb") as file:
            for record, result in zip(records, map(json.loads, file), strict=True):
                value = result["output"]
                values = [(value or {}).get(name) for name in self._fields] or [value]
                cells = [record.whole.get(name) for name in columns]
                yield [*cells, *values, result["error"], "\n".join(result["warnings"]) or None]
