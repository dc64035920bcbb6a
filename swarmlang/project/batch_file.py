"""A batch's results file. Lines are added as rows end, and put in order when the batch does."""

import json
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from swarmlang.diagnostics import DataError
from swarmlang.storage import append, atomic_file, json_line

RESULTS_VERSION = 1
_ABSENT = -1
_REMEDY = "pass --overwrite to start again, or name another file"


class BatchFile:
    """Holds three numbers per row, so its memory stays small however long the outputs are."""

    def __init__(self, path: Path, graph: str, inputs: "array[int]") -> None:
        """`inputs` has the hash of each row's inputs, or 0 for a row that can't be read."""
        self._path, self._graph, self._inputs = path, graph, inputs
        self._offsets = array("q", [_ABSENT]) * len(inputs)
        self.done = bytearray(len(inputs))
        self._file: BinaryIO
        self._end = 0

    @property
    def journal(self) -> Path:
        """Where the calls of unfinished rows wait."""
        return self._path.with_name(f".{self._path.name}.calls")

    @contextmanager
    def opened(self, overwrite: bool) -> Iterator[None]:
        path = self._path
        guard = path.with_name(f".{path.name}.writing")
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is not a regular file", "leave --out off to print the results")
        try:
            with FileLock(guard, timeout=0):
                try:
                    with path.open("a+b") as file:
                        if overwrite:
                            file.truncate(0)
                        self._resume(file)
                    with path.open("ab", buffering=0) as self._file:
                        yield
                    self._put_in_order()
                finally:
                    with suppress(OSError):
                        guard.unlink()
        except Timeout:
            raise DataError(f"another job is writing {path}") from None
        except OSError as error:
            raise self._unwritable(error) from error

    def add(self, line: dict[str, Any]) -> None:
        row = line["row"]
        stamp = {"inputs": f"{self._inputs[row]:016x}", "graph": self._graph}
        data = json_line(line | stamp | {"version": RESULTS_VERSION})
        try:
            append(self._file, data)
        except OSError as error:
            raise self._unwritable(error) from error
        self._offsets[row], self.done[row] = self._end, line["error"] is None
        self._end += len(data)

    def _unwritable(self, error: OSError) -> DataError:
        hint = "finished rows are kept; run the same command again"
        return DataError(f"can't write {self._path}: {error.strerror}", hint)

    def _resume(self, file: BinaryIO) -> None:
        offset = 0
        file.seek(0)
        for number, raw in enumerate(file, 1):
            place = f"{self._path}, line {number}"
            try:
                if raw.strip():
                    self._recall(json.loads(raw), offset, place)
            except (ValueError, KeyError, TypeError, RecursionError):
                if raw.endswith(b"\n") or not b'{"row": '.startswith(raw[:8]):
                    raise DataError(f"{place}: this is not a result of a batch", _REMEDY) from None
                file.truncate(offset)  # the job was killed in the middle of this line
                break
            offset += len(raw)
        if offset:
            file.seek(offset - 1)
            if file.read(1) != b"\n":
                file.write(b"\n")
        self._end = file.seek(0, 2)

    def _recall(self, line: dict[str, Any], offset: int, place: str) -> None:
        row = line["row"]
        if line["version"] > RESULTS_VERSION:
            raise DataError(f"{place}: it is from a newer swarmlang", "upgrade swarmlang")
        if line["error"] is not None or not int(line["inputs"], 16):
            return  # it runs again, perhaps with its inputs or the spec mended
        if line["graph"] != self._graph:
            raise DataError(f"{place}: it came from another spec, lock file or model", _REMEDY)
        if not 0 <= row < len(self._inputs) or int(line["inputs"], 16) != self._inputs[row]:
            raise DataError(f"{place}: the inputs of row {row} have changed since", _REMEDY)
        self._offsets[row], self.done[row] = offset, True

    def _put_in_order(self) -> None:
        # The inner file is closed first, since Windows can't replace one that is open.
        with atomic_file(self._path) as ordered, self._path.open("rb") as file:
            for offset in self._offsets:
                file.seek(offset)
                ordered.write(file.readline())
