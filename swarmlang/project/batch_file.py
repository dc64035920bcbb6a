"""Writes and resumes a batch's results file: appends rows as they end, and sorts them last."""

import json
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from swarmlang.diagnostics import DataError, plural
from swarmlang.storage import append, atomic_file, json_line

RESULTS_VERSION = 1
_ABSENT = -1
_REMEDY = (
    "pass --overwrite to run every row again, which pays only for the calls that have changed; "
    "or name another file"
)


class RowKeys:
    """The hash of each row's inputs, or 0 for a row that has none, in a few bytes a row."""

    def __init__(self, keys: "array[int]") -> None:
        self.keys = keys
        self._sorted = array("I", sorted(range(len(keys)), key=keys.__getitem__))
        self.repeats = array("I", [0]) * len(keys)
        """For each row, how many rows before it have the same inputs."""
        for before, row in zip(self._sorted, self._sorted[1:], strict=False):
            if keys[before] == keys[row]:
                self.repeats[row] = self.repeats[before] + 1

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, key: int, repeat: int) -> int | None:
        """Finds the row with these inputs that comes after `repeat` others with the same."""
        place = bisect_left(self._sorted, key, key=self.keys.__getitem__) + repeat
        is_there = place < len(self) and self.keys[self._sorted[place]] == key
        return self._sorted[place] if is_there else None


class Origin(NamedTuple):
    """Hashes of what a result depends on, besides its inputs."""

    graph: str
    """The spec, its Python, the lock file and the models."""
    setup: str
    """The same without the Python, and with the seed and the files that the spec names."""


class BatchFile:
    """A batch's results on disk. It holds a few numbers for each row, and never the outputs."""

    def __init__(self, path: Path, rows: RowKeys) -> None:
        self.path, self._rows = path, rows
        self._offsets = array("q", [_ABSENT]) * len(rows)
        self.done = bytearray(len(rows))
        self.failed_before: set[int] = set()
        """The hashes of the inputs of rows that an earlier run tried, and did not finish."""
        self.notes: list[str] = []
        self.is_changed = False
        """Whether the file has results that this batch would not give."""
        self._origin = Origin("", "")
        self._file: BinaryIO | None = None
        self._end = 0
        self._held_back: list[dict[str, Any]] | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        path = self.path
        guard = path.with_name(f".{path.name}.writing")
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is not a regular file", "leave --out off to print the results")
        try:
            with FileLock(guard, timeout=0):
                try:
                    yield
                finally:
                    if self._file:
                        self._file.close()
                    with suppress(OSError):
                        guard.unlink()
        except Timeout:
            raise DataError(f"another job is writing {path}") from None
        except OSError as error:
            raise self._unwritable(error) from error

    def resume(self, origin: Origin, overwrite: bool) -> None:
        """Finds the rows that are done. Raises where the file holds another job's results."""
        self._origin = origin
        try:
            with self.path.open("a+b") as file:
                self._read(file)
        except DataError:
            if not overwrite:
                raise
            self.is_changed = True
        if overwrite:
            self.done[:], self.failed_before, self.notes = bytes(len(self.done)), set(), []
            self._held_back = []

    def add(self, line: dict[str, Any]) -> None:
        if self._held_back is not None and line["error"] is not None:
            # The old results stay until a row has worked, so a job that can't start loses nothing.
            self._held_back.append(line)
            return
        row = line["row"]
        stamp = {"inputs": f"{self._rows.keys[row]:016x}", **self._origin._asdict()}
        if repeat := self._rows.repeats[row]:
            line = line | {"repeat": repeat}
        data = json_line(line | stamp | {"version": RESULTS_VERSION})
        try:
            append(self._file or self._start_writing(), data)
        except OSError as error:
            raise self._unwritable(error) from error
        self._offsets[row], self.done[row] = self._end, _is_final(line)
        self._end += len(data)

    def put_in_order(self) -> None:
        (self._file or self._start_writing()).close()
        # The inner file is closed first, since Windows can't replace one that is open.
        with atomic_file(self.path) as ordered, self.path.open("rb") as file:
            for row, offset in enumerate(self._offsets):
                file.seek(offset)
                if not (raw := file.readline()).startswith(b'{"row": %d,' % row):
                    raw = json_line(json.loads(raw) | {"row": row})  # the row has moved
                ordered.write(raw)

    def _start_writing(self) -> BinaryIO:
        held_back, self._held_back = self._held_back, None
        file = self._file = self.path.open("ab", buffering=0)
        if held_back is not None:
            self._end = file.truncate(0)
            for line in held_back:
                self.add(line)
        return file

    def _unwritable(self, error: OSError) -> DataError:
        hint = "finished rows are kept; run the same command again"
        return DataError(f"can't write {self.path}: {error.strerror}", hint)

    def _read(self, file: BinaryIO) -> None:
        gone, outdated, repeats = list[str](), list[str](), dict[int, int]()
        for place, offset, line in self._lines(file):
            key, row = int(line["inputs"], 16), line["row"]
            if not key:
                continue
            if not _is_final(line):  # it runs again, perhaps with its inputs or the spec mended
                self.failed_before.add(key)
            elif line.get("setup", self._origin.setup) != self._origin.setup or (
                line["graph"] != self._origin.graph and "setup" not in line
            ):
                message = "it came from another spec, lock file, model, seed or file in a prompt"
                raise DataError(f"{place}: {message}", _REMEDY)
            elif line["graph"] != self._origin.graph:
                outdated.append(f"{place}: it came from another spec: its Python has changed")
            elif (found := self._row_for(key, line.get("repeat", 0), repeats)) is None:
                gone.append(f"{place}: the inputs of row {row} have changed since")
            else:
                self._offsets[found], self.done[found] = offset, True
        # Mending a batch is no reason to refuse. Other rows, or new Python for finished ones, are.
        if len(gone) > (done := sum(self.done)):
            raise DataError(gone[0], _REMEDY)
        if outdated and not done and len(outdated) >= len(self.done) - self._rows.keys.count(0):
            raise DataError(outdated[0], _REMEDY)
        self.is_changed = bool(gone or outdated)
        if gone:
            self.notes.append(f"{plural(len(gone), 'result')} left out: the row is gone or changed")
        if outdated:
            self.notes.append("the Python has changed, so finished rows run again from their calls")

    def _row_for(self, key: int, repeat: int, repeats: dict[int, int]) -> int | None:
        """Finds the row that a result now belongs to: the same repeat of its inputs, or another."""
        if (found := self._rows.find(key, repeat)) is not None and not self.done[found]:
            return found
        while (found := self._rows.find(key, repeats.get(key, 0))) is not None and self.done[found]:
            repeats[key] = repeats.get(key, 0) + 1
        return found

    def _lines(self, file: BinaryIO) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """Yields each result with its place and offset. A line that a kill cut short is removed."""
        offset = file.seek(0)
        for number, raw in enumerate(file, 1):
            place = f"{self.path}, line {number}"
            try:
                line = _checked(json.loads(raw), place) if raw.strip() else None
            except (ValueError, KeyError, TypeError, RecursionError):
                if raw.endswith(b"\n") or not b'{"row": '.startswith(raw[:8]):
                    raise DataError(f"{place}: this is not a result of a batch", _REMEDY) from None
                file.truncate(offset)
                break
            if line:
                yield place, offset, line
            offset += len(raw)
        if offset:
            file.seek(offset - 1)
            if file.read(1) != b"\n":
                file.write(b"\n")
        self._end = file.seek(0, 2)


def _checked(line: dict[str, Any], place: str) -> dict[str, Any]:
    if line["version"] > RESULTS_VERSION:
        raise DataError(f"{place}: it is from a newer swarmlang", "upgrade swarmlang")
    if not (line.keys() >= {"error", "graph"} and type(line["row"]) is int):
        raise KeyError
    int(line["inputs"], 16)
    return line


def _is_final(line: dict[str, Any]) -> bool:
    """Tells whether a row is done. One that the server rejected is retried, as that is free."""
    return line["error"] is None and not line.get("rejected")
