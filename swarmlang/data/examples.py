"""Rows with their cells converted to the declared types."""

import heapq
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from swarmlang.contracts import Row
from swarmlang.data.records import Record, Wanted, from_mappings
from swarmlang.data.sources import records_of
from swarmlang.diagnostics import DataError, UsageError, suggest
from swarmlang.ir.graph import Column
from swarmlang.ir.target import Rows
from swarmlang.semantics.coercion import MisfitError, coerce, files_in
from swarmlang.semantics.values import Value, to_text

Source = Rows | Iterable[Mapping[str, Any]]

_ONE_OR_THOUSAND = re.compile(r"\s*[+-]?[1-9][0-9]{0,2}\.000\s*")


class Example(NamedTuple):
    row: Row
    labels: dict[str, Value]
    place: str
    group: str = ""
    """Its cell in the column that a score is broken down by."""


@dataclass(frozen=True)
class Reader:
    inputs: tuple[Column, ...]
    labels: tuple[Column, ...] = ()
    folder: Path = Path()
    """What the paths of sources are relative to."""
    offline: bool = False
    group_by: str | None = None

    def stream(self, source: Source) -> Iterator[Example | DataError]:
        """Each row, or what is wrong with it. What is wrong with a whole file is raised."""
        layout = source.columns if isinstance(source, Rows) else None
        names = self._names_in_file(layout if isinstance(layout, dict) else {})
        optional = [names[c.name] for c in self.inputs if c.type.kind == "optional"]
        required = [name for name in dict.fromkeys(names.values()) if name not in optional]
        wanted = Wanted(
            tuple(required), tuple(optional), layout if isinstance(layout, tuple) else None
        )
        if isinstance(source, Rows):
            records = records_of(source, wanted, self.folder, self.offline)
        else:
            items = ((f"row {number}", item) for number, item in enumerate(source))
            records = ((record, Path()) for record in from_mappings(items, wanted, "the rows"))
        for record, folder in records:
            try:
                yield self._example(record, names, folder)
            except DataError as error:
                yield error

    def load(self, source: Source, without: Container[str] = ()) -> list[Example]:
        """The rows in the order of their hashes, so that a file's own order changes nothing."""
        first: DataError | None = None
        count = 0

        def good() -> Iterator[Example]:
            nonlocal count, first
            for found in self.stream(source):
                if isinstance(found, DataError):
                    count += 1
                    first = first or found
                elif found.row.key not in without:
                    yield found

        def order(example: Example) -> str:
            return example.row.key

        limit = source.limit if isinstance(source, Rows) else None
        examples = heapq.nsmallest(limit, good(), key=order) if limit else sorted(good(), key=order)
        if first:
            more = f"{count:,} rows can't be read; this is the first" if count > 1 else None
            raise DataError(first.message, more)
        return examples

    def _names_in_file(self, renamed: dict[str, str]) -> dict[str, str]:
        declared = [column.name for column in self.inputs + self.labels]
        for name in renamed:
            if name not in declared:
                message = f"`columns` renames `{name}`, which is neither an input nor a label"
                raise DataError(message, suggest(name, declared))
        return {name: renamed.get(name, name) for name in (*declared, self.group_by) if name}

    def _example(self, record: Record, names: dict[str, str], folder: Path) -> Example:
        if record.problem:
            raise DataError(f"{record.place}: {record.problem}")

        def convert(column: Column) -> Value:
            name = names[column.name]
            try:
                if name not in record.cells and column.type.kind != "optional":
                    raise MisfitError("it is missing")
                if isinstance(cell := record.cells.get(name), Exception):
                    raise MisfitError(str(cell))
                if isinstance(cell, str) and _is_int(column) and _ONE_OR_THOUSAND.fullmatch(cell):
                    raise MisfitError(f'"{cell}" is ambiguous as a number: write it with no point')
                return coerce(cell, column.type, True, files_in(folder))
            except MisfitError as error:
                raise DataError(f"{record.place}, column `{name}`: {error}") from None
            except RecursionError:
                problem = "it is past the limit on nesting"
                raise DataError(f"{record.place}, column `{name}`: {problem}") from None

        inputs = {column.name: convert(column) for column in self.inputs}
        labels = {column.name: convert(column) for column in self.labels}
        group = ""
        if by := self.group_by:
            group = to_text((inputs | labels).get(by, record.cells.get(names[by])))
        return Example(Row.of(inputs), labels, record.place, group)


def _is_int(column: Column) -> bool:
    return (column.type.inner if column.type.kind == "optional" else column.type).kind == "int"


def row_from_arguments(given: Mapping[str, Any], inputs: tuple[Column, ...], swarm: str) -> Row:
    """The one row of a single run."""
    declared = {column.name: column.type for column in inputs}
    for name in given:
        if name not in declared:
            raise UsageError(f"`{swarm}` has no input `{name}`", suggest(name, declared, "inputs"))
    values = {}
    for name, type_ in declared.items():
        if name not in given and type_.kind != "optional":
            raise UsageError(f"`{swarm}` needs the input `{name}`", f"give it as {name}=...")
        try:
            values[name] = coerce(given.get(name), type_, lenient=True)
        except MisfitError as error:
            raise DataError(f"the input `{name}`: {error}") from None
    return Row.of(values)
