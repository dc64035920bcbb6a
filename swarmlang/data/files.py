"""Reads one data file, by its extension."""

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from swarmlang.data.records import Record, Wanted, from_mappings
from swarmlang.data.tables import read_delimited
from swarmlang.diagnostics import DataError

_FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")


def read_file(path: Path, name: str, wanted: Wanted) -> Iterator[Record]:
    """`name` is how messages call the file."""
    zipped = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if zipped else path.name).suffix.lower()
    try:
        opener: Any = gzip.open if zipped else open
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            if suffix in (".jsonl", ".ndjson"):
                yield from from_mappings(_json_lines(file, name), wanted, name)
            elif suffix == ".json":
                yield from from_mappings(_json_items(file, name), wanted, name)
            elif suffix in _FORMATS:
                yield from read_delimited(file, name, wanted)
            else:
                hint = f"the formats are {', '.join(_FORMATS)}, each also as .gz"
                raise DataError(f"{name}: its extension is not that of a known format", hint)
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20].decode(errors="replace")
        hint = 'save it as UTF-8; in Excel that is "CSV UTF-8"'
        raise DataError(f"{name} is not UTF-8 text, near {near!r}", hint) from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"can't read {name}: {getattr(error, 'strerror', None) or error}") from None


def _json_lines(file: TextIO, name: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                item = json.loads(line)
            except json.JSONDecodeError as error:
                item = ValueError(f"it is not valid JSON: {error.msg} at column {error.colno}")
            except (ValueError, RecursionError):
                item = ValueError("it is past the limit on nesting or on the size of a number")
            yield f"{name}, line {number}", item


def _json_items(file: TextIO, name: str) -> Iterator[tuple[str, Any]]:
    try:
        items = json.load(file)
    except json.JSONDecodeError as error:
        hint = "if each line is a row, name the file .jsonl" if error.msg == "Extra data" else None
        raise DataError(
            f"{name}, line {error.lineno}: it is not valid JSON: {error.msg}", hint
        ) from None
    except RecursionError:
        raise DataError(f"{name} is past the limit on nesting") from None
    if not isinstance(items, list):
        raise DataError(f"{name} must hold an array of rows")
    for number, item in enumerate(items, 1):
        yield f"{name}, item {number}", item
