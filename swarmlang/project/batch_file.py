"""A batch's results file. Lines are added as rows end, and put in order when the batch does."""

import json
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from swarmlang.diagnostics import DataError
from swarmlang.semantics.values import to_json
from swarmlang.storage import atomic_file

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

    @contextmanager
    def opened(self, overwrite: bool) -> Iterator[None]:
        path = self._path
        guard = path.with_name(f".{path.name}.writing")
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is not a regular file", "leave --out off to print the results")
        try:
            with FileLock(guard, timeout=0):
                try:
                    with path.open("w+b" if overwrite else "a+b") as self._file:
                        self._resume()
                        yield
                        self._put_in_order()
                finally:
                    with suppress(OSError):
                        guard.unlink()
        except Timeout:
            raise DataError(f"another job is writing {path}") from None
        except OSError as error:
            hint = "finished rows are kept; run the same command again"
            raise DataError(f"can't write {path}: {error.strerror}", hint) from error

    def add(self, line: dict[str, Any]) -> None:
        self._offsets[line["row"]] = self._file.tell()
        self.done[line["row"]] = line["error"] is None
        stamp = {"inputs": f"{self._inputs[line['row']]:016x}", "graph": self._graph}
        text = to_json(line | stamp | {"version": RESULTS_VERSION})
        # JSON allows these raw, but many readers take them for line ends.
        for separator in "\x85\u2028\u2029":
            text = text.replace(separator, f"\\u{ord(separator):04x}")
        self._file.write(text.encode(errors="backslashreplace") + b"\n")
        self._file.flush()

    def _resume(self) -> None:
        file, offset = self._file, 0
        file.seek(0)
        for number, raw in enumerate(file, 1):
            place = f"{self._path}, line {number}"
            try:
                if raw.strip():
                    self._recall(json.loads(raw), offset, place)
            except (ValueError, KeyError, TypeError):
                if raw.endswith(b"\n") or not b'{"row": '.startswith(raw[:8]):
                    raise DataError(f"{place}: this is not a result of a batch", _REMEDY) from None
                file.truncate(offset)  # the job was killed in the middle of this line
                break
            offset += len(raw)
        if offset:
            file.seek(offset - 1)
            if file.read(1) != b"\n":
                file.write(b"\n")
        file.seek(0, 2)

    def _recall(self, line: dict[str, Any], offset: int, place: str) -> None:
        row = line["row"]
        if line["version"] > RESULTS_VERSION:
            raise DataError(f"{place}: it is from a newer swarmlang", "upgrade swarmlang")
        if line["error"] is not None:
            return  # it runs again, perhaps with its inputs or the spec mended
        if line["graph"] != self._graph:
            raise DataError(f"{place}: it came from another spec, lock file or model", _REMEDY)
        if not 0 <= row < len(self._inputs) or int(line["inputs"], 16) != self._inputs[row]:
            raise DataError(f"{place}: the inputs of row {row} have changed since", _REMEDY)
        self._offsets[row], self.done[row] = offset, True

    def _put_in_order(self) -> None:
        with atomic_file(self._path) as ordered:
            for offset in self._offsets:
                self._file.seek(offset)
                ordered.write(self._file.readline())
            self._file.close()  # Windows can't replace a file that is open
