"""Follows columns that are paths into nested data, such as `annotations[0].result`.

A path that crosses a list goes on into each of its items. For an input that holds one value, each
item is then a row of its own, and the other columns take their values from the same item.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from swarmlang.data.literals import read_literal
from swarmlang.data.records import (
    ColumnPath,
    Record,
    Step,
    UnreadableCellError,
    Wanted,
    normalize_header,
)
from swarmlang.diagnostics import DataError, listing
from swarmlang.semantics.values import shorten, to_json

_Place = tuple[Step, ...]
_Items = dict[_Place, int]
"""For each list that a row lies in, by its place, the index of the row's item."""


def follow_paths(records: Iterable[Record], wanted: Wanted) -> Iterator[Record]:
    """Replaces the cells that paths start from by what the paths lead to."""
    if not any(ColumnPath(column).steps for column in wanted.required + wanted.optional):
        yield from records
        return
    walk, first_places = _Walk(), dict[str, str]()
    for record in records:
        paths = [
            column
            for column, cell in record.cells.items()
            if isinstance(column, ColumnPath)
            and not (wanted.may_be_flat(column) and _is_flat(cell, column))
        ]
        for path in paths:
            first_places.setdefault(path, record.place)
        yield from walk.rows_of(record, paths, wanted)
    for column in wanted.required:
        if column in first_places and column not in walk.reached:
            keys = walk.keys_at_end.get(column)
            hint = f"where it ends, there is {listing(keys)}" if keys else None
            message = f"{first_places[column]}: `{column}` leads nowhere, here or in any other row"
            raise DataError(message, hint)


class _Walk:
    """Follows paths through the rows of one source, and remembers which of them led anywhere."""

    def __init__(self) -> None:
        self.reached: set[str] = set()
        self.keys_at_end: dict[str, list[str]] = {}

    def rows_of(self, record: Record, paths: list[ColumnPath], wanted: Wanted) -> Iterator[Record]:
        roots = {path: _opened(record.cells[path]) for path in paths}
        inputs = [
            [*self._items(path, roots[path], path.steps[1:], path.steps[:1], {})]
            for path in paths
            if path in wanted.one_a_row
        ]
        # Inputs in lists that lie side by side make no rows of each other: the finest one decides.
        for items in max(inputs, key=lambda found: (len(found), len(found[0])), default=[{}]):
            cells, place = dict(record.cells), record.place
            for path in paths:
                value = self._value(path, roots[path], path.steps[1:], path.steps[:1], items)
                value = list(value) if isinstance(value, _Gathered) else value
                cells[path] = _only(value) if path in wanted.single else value
            whole = record.whole
            if items:
                (first, *steps), index = max(items.items(), key=lambda item: len(item[0]))
                place += f", {first}{''.join(map(_spelled, (*steps, index)))}"
                # Each row would else repeat all the others.
                whole = {name: cell for name, cell in whole.items() if name != first}
            if wanted.whole:
                whole = {**whole, **{str(p): getattr(cells[p], "written", cells[p]) for p in paths}}
            yield record._replace(place=place, cells=cells, whole=whole)

    def _items(
        self, path: str, value: Any, steps: tuple[Step, ...], at: _Place, items: _Items
    ) -> Iterator[_Items]:
        """Yields one for each value at the end of the path, and one for each dead end."""
        if not steps:
            yield items
        elif isinstance(value := _opened(value), list) and not isinstance(steps[0], int):
            if not value:
                yield items
            rest = steps[steps[0] is None :]
            for index, item in enumerate(value):
                yield from self._items(path, item, rest, (*at, index), items | {at: index})
        else:
            yield from self._items(path, *self._step(path, value, steps, at), items)

    def _value(
        self, path: str, value: Any, steps: tuple[Step, ...], at: _Place, items: _Items
    ) -> Any:
        """Returns what the path leads to in one row: a list, where it crosses one of its own."""
        value = _opened(value) if steps else value
        if not steps or value is None or isinstance(value, Exception):
            if value is not None:
                self.reached.add(path)
            return value
        if not isinstance(value, list) or isinstance(steps[0], int):
            return self._value(path, *self._step(path, value, steps, at), items)
        rest, found = steps[steps[0] is None :], list[Any]()
        if at in items:
            return self._value(path, value[items[at]], rest, (*at, items[at]), items)
        for index, item in enumerate(value):
            inner = self._value(path, item, rest, (*at, index), items)
            found += inner if isinstance(inner, _Gathered) else [inner] * (inner is not None)
        return _Gathered(found)

    def _step(
        self, path: str, value: Any, steps: tuple[Step, ...], at: _Place
    ) -> tuple[Any, tuple[Step, ...], _Place]:
        step, rest = steps[0], steps[1:]
        if step is None:  # Label Studio writes a lone item with no list around it
            return value, rest, at
        found = None
        if isinstance(step, int):
            if isinstance(value, list) and -len(value) <= step < len(value):
                found = value[step]
        elif isinstance(value, Mapping):
            alike = (key for key in value if normalize_header(str(key)) == normalize_header(step))
            if (key := step if step in value else next(alike, None)) is None:
                self.keys_at_end.setdefault(path, [str(key)[:40] for key in value])
            elif (found := value[key]) is None and not rest:
                self.reached.add(path)
        return found, rest, (*at, step)


class _Gathered(list[Any]):
    """The values from the items of a list. Those from lists within it join the same one."""


def _opened(value: Any) -> Any:
    """A table holds nested data as text, and a data frame may hold it as an array."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return read_literal(value)
        except (ValueError, RecursionError):
            return UnreadableCellError(f"its path can't go into {shorten(value)}", value)
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _is_flat(cell: Any, path: ColumnPath) -> bool:
    """Tells whether a cell is the value itself, since the path can't go into it."""
    if not isinstance(value := _opened(cell), list):
        return not isinstance(value, Mapping)
    has_keys = any(isinstance(step, str) for step in path.steps[1:])
    return has_keys and not any(isinstance(item, Mapping | list) for item in value)


def _only(value: Any) -> Any:
    """Takes the one value out of a list, which may hold it several times."""
    while isinstance(value, list):
        if any(item != value[0] for item in value):
            cause = f"it has several values, {shorten(value)}; take one with [0], or declare a list"
            return UnreadableCellError(cause, to_json(value))
        value = value[0] if value else None
    return value


def _spelled(step: Step) -> str:
    return f"[{step}]" if isinstance(step, int) else f".{step}"
