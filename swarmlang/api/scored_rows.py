"""Writes the file of `eval --out`: each row with its labels, output, scores and cost."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from swarmlang.api.result_table import OwnFile, ResultTable, is_table
from swarmlang.data.records import Record, file_order, normalize_header, plain_cell
from swarmlang.diagnostics import DataError
from swarmlang.evaluate.summary import Scored
from swarmlang.ir.graph import Swarm
from swarmlang.semantics.coercion import is_blank
from swarmlang.semantics.values import to_python
from swarmlang.storage import atomic_file, json_line

SCORED_ROWS_VERSION = 1
_COSTS = ("calls", "usd", "seconds")


class ScoredRows:
    def __init__(
        self, path: Path, swarm: Swarm, runs: int, overwrite: bool, note: Callable[[str], None]
    ) -> None:
        """Raises where the file can't take the rows, so make it before they are paid for."""
        self._path, self._private = path, swarm.private_inputs
        self._table = ResultTable(path, swarm, note) if is_table(path) else None
        if self._table:
            self._table.check_size(runs)
        self._file = OwnFile(path, "eval")
        self._file.claim(overwrite)

    def write(self, runs: Sequence[Scored], records: Iterable[Record], simulated: bool) -> None:
        """`records` have the rows' other columns. Those are left out beside a private input,
        which may be among them under any name.
        """
        places = {run.example.place for run in runs}
        whole = {r.place: r for r in (() if self._private else records) if r.place in places}
        lines = (
            self._line(run, whole.get(run.example.place), simulated)
            for run in sorted(runs, key=lambda run: file_order(run.example.place))
        )
        with self._file.replacing():
            if self._table:
                separator = next((record.separator for record in whole.values()), ",")
                rows = self._rows(self._table, list(lines), simulated)
                self._table.write_rows(rows, separator, "a .jsonl file would hold them whole")
                return
            try:
                with atomic_file(self._path) as file:
                    file.writelines(map(json_line, lines))
            except OSError as error:
                raise DataError(f"can't write {self._path}: {error.strerror}") from None

    def _line(self, run: Scored, record: Record | None, simulated: bool) -> dict[str, Any]:
        example = run.example
        inputs = {n: value for n, value in example.row.inputs.items() if n not in self._private}
        known = set(map(normalize_header, [*inputs, *example.labels]))
        known |= set(map(normalize_header, record.cells if record else ()))
        cells = plain_cell(dict(record.whole)).items() if record else ()
        return {
            "place": example.place,
            "inputs": to_python(inputs, str),
            "labels": to_python(example.labels, str),
            "columns": {
                name: None if is_blank(cell) else cell
                for name, cell in cells
                if normalize_header(str(name)) not in known
            },
            "output": to_python(run.output, str),
            "score": run.score,
            "metrics": run.metrics,
            **{name: getattr(run, name) for name in (*_COSTS, "error", "warnings")},
            **({"simulated": True} if simulated else {}),
            "version": SCORED_ROWS_VERSION,
        }

    def _rows(
        self, table: ResultTable, lines: list[dict[str, Any]], simulated: bool
    ) -> Iterator[list[Any]]:
        def own(line: Mapping[str, Any]) -> dict[str, Any]:
            return {**line["columns"], **line["inputs"], **line["labels"]}

        columns = list({name: None for line in lines for name in own(line)})
        metrics, rest = list(lines[0]["metrics"]), (*_COSTS, "place")
        yield table.header(columns, simulated, ["score", *metrics, *rest])
        for line in lines:
            cells = own(line)
            figures = [line["score"], *line["metrics"].values(), *(line[name] for name in rest)]
            yield table.row([cells.get(name) for name in columns], line, figures)
