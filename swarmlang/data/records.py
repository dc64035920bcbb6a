"""Defines the record that every source yields, and matches its columns to declared names."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from swarmlang.diagnostics import DataError, listing, suggest

MAX_HELD_BYTES = 250_000_000
"""Of what can't be streamed: a JSON document, or the text of a workbook."""


class Record(NamedTuple):
    place: str
    """The file and the line or item, as a message names them."""
    cells: dict[str, Any]
    """A cell that can't be read holds the exception that says why."""
    problem: str | None = None
    """Why the cells could not be read."""
    whole: Mapping[str, Any] = {}
    """Every cell, where `Wanted.whole` asks for that."""
    separator: str = ","
    """Likewise, what stood between the cells in a text file."""


class Wanted(NamedTuple):
    """The columns that a job reads."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    given: tuple[str, ...] | None = None
    """The names of all the columns, for a file with no header."""
    otherwise: Mapping[str, str] = {}
    """For a column, another name that it may go by."""
    whole: bool = False


class UnreadableCellError(ValueError):
    """Stands in a row for a cell that has no value."""

    def __init__(self, cause: str, written: str) -> None:
        super().__init__(cause)
        self.written = written


def normalize_header(name: str) -> str:
    """Strips a column's name of what people vary: letter case, and spaces, `_` or `-`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def match(names: Iterable[str], wanted: Wanted, place: str) -> dict[str, str]:
    """Maps each wanted column that is there to its name in the file. An exact name wins."""
    names = list(names)
    matched = {}
    for column in wanted.required + wanted.optional:
        found: list[str] = []
        for known in (column, wanted.otherwise.get(column, column)):
            found = found or [name for name in names if name == known]
            found = found or [
                name for name in names if normalize_header(name) == normalize_header(known)
            ]
        if len(found) > 1:
            raise DataError(f"{place}: more than one column is called `{column}`", "rename one")
        if found:
            matched[column] = found[0]
    return matched


def match_all(names: list[str], wanted: Wanted, place: str) -> dict[str, str]:
    matched = match(names, wanted, place)
    if not matched.keys() >= set(wanted.required):
        raise missing_column(place, matched, wanted, names)
    return matched


def plain_cell(value: Any) -> Any:
    """Turns dates, times and exact decimals into text, since the language has no types for them."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return list(map(plain_cell, value))
    if isinstance(value, dict):
        return {name: plain_cell(item) for name, item in value.items()}
    return str(value) if isinstance(value, Decimal | timedelta) else value


def missing_column(
    place: str, matched: Mapping[str, str], wanted: Wanted, names: list[str]
) -> DataError:
    missing = [column for column in wanted.required if column not in matched]
    others = [name[:40] for name in names if name.strip() and name not in matched.values()]
    hint = suggest(missing[0], others) or ""
    if not hint.startswith("did you"):
        hint = f"it has {listing(name[:40] for name in names if name.strip())}"
    name = wanted.otherwise.get(missing[0], missing[0])
    if name.isidentifier():  # else it is a header that was already given for one
        hint += (
            f"\n  name its column with --column '{name}=HEADER', or in the spec "
            f'with rows("...", columns = {{ {name} = "HEADER" }})'
        )
    return DataError(f"{place}: there is no column {listing(missing)}", hint)


def from_mappings(
    items: Iterable[tuple[str, Any]], wanted: Wanted, source: str
) -> Iterable[Record]:
    """Makes records from JSON objects or Python dicts, or from lists if the columns are given."""
    known: tuple[Any, ...] | None = None
    matched: dict[str, str] = {}
    seen: set[str] = set()
    names: dict[str, None] = {}
    for place, item in items:
        if isinstance(item, list | tuple) and wanted.given and len(item) == len(wanted.given):
            item = dict(zip(wanted.given, item, strict=True))
        if not isinstance(item, Mapping):
            problem = (
                item if isinstance(item, Exception) else "a row must be an object with named fields"
            )
            yield Record(place, {}, str(problem))
            continue
        if known != tuple(item):
            known = tuple(item)
            matched = match(map(str, known), wanted, place)
            seen.update(matched)
            if len(names) < 100:
                names |= dict.fromkeys(map(str, known))
        cells = {column: item.get(name) for column, name in matched.items()}
        yield Record(place, cells, None, item if wanted.whole else {})
    if names and not seen.issuperset(wanted.required):
        raise missing_column(source, {name: name for name in seen}, wanted, list(names))
