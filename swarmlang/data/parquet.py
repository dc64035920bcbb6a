"""Reads the rows of a Parquet file, and only the columns that the job needs."""

from collections.abc import Iterator
from pathlib import Path

from swarmlang.data.records import Record, Wanted, match_all, plain_cell
from swarmlang.diagnostics import DataError
from swarmlang.extras import require

_ROWS_AT_ONCE = 1_024


def read_parquet(path: Path, name: str, wanted: Wanted) -> Iterator[Record]:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path) as file:
            matched = match_all(file.schema_arrow.names, wanted, name)
            columns = None if wanted.whole else list({*matched.values()})
            batches = file.iter_batches(_ROWS_AT_ONCE, columns=columns)
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                cells = {column: plain_cell(row[found]) for column, found in matched.items()}
                yield Record(
                    f"{name}, row {number}", cells, None, plain_cell(row) if wanted.whole else {}
                )
    except (arrow.ArrowException, ValueError, OverflowError) as error:
        raise DataError(f"{name} can't be read as Parquet: {error}") from None
