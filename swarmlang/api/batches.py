"""Runs a batch of rows: streamed, and able to go on from wherever it stopped."""

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from swarmlang.api.loading import Loaded
from swarmlang.api.options import Options
from swarmlang.api.result_table import ResultTable
from swarmlang.api.rows import given_rows, reader_for
from swarmlang.api.running import Result, result_of
from swarmlang.api.session import session
from swarmlang.contracts import Simulated
from swarmlang.data.examples import Blank, Example, Source
from swarmlang.data.sources import local_files
from swarmlang.data.writing import TABLE_SUFFIXES
from swarmlang.diagnostics import DataError, OutageError, UsageError, plural
from swarmlang.evaluate.summary import MOST_TRACES, Trace
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import Rows
from swarmlang.project.batch_file import BatchFile
from swarmlang.runtime.cache import Journal
from swarmlang.runtime.gateway import Gateway
from swarmlang.runtime.scheduler import Runner
from swarmlang.runtime.together import for_each
from swarmlang.semantics.values import digest

ERRORS_SHOWN = 5
GOOD_ROWS_TRACED = 5


@dataclass(frozen=True)
class Batch:
    rows: int
    failed: int
    empty: int
    """Rows that were not run, since they have no input."""
    already_done: int
    calls: int
    usd: float | None
    simulated: bool
    traces: list[Trace] = field(default_factory=list, repr=False, compare=False)
    """For a report: the first rows that failed, and the first that did not."""

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "traces"}


async def run_batch(
    loaded: Loaded,
    source: Source,
    out: Path | None,
    overwrite: bool,
    on_result: Callable[[int, Result], None],
) -> Batch:
    """Streams the rows twice: once to find what is wrong before anything is spent, then to run."""
    options, overlay = loaded.options, loaded.learned().overlay
    reader, source = given_rows(loaded, reader_for(loaded), source)
    table = None
    if out:
        _check_destination(out, source, loaded)
        if out.suffix.lower() in TABLE_SUFFIXES:
            table = ResultTable(out, loaded.swarm, options.progress.note)
            _check_destination(out := table.lines, source, loaded)
    keys = _scan(reader.stream(source), options.progress.note)
    if table:
        table.check(len(keys), overwrite)
    simulated = loaded.is_simulated
    async with session(loaded) as runner:
        gateway, tally = runner.gateway, _Rows(runner, overlay, options)
        results = BatchFile(out, _graph_hash(loaded, overlay, runner), keys) if out else None

        async def work(numbered: tuple[int, Example | Blank | DataError]) -> None:
            number, example = numbered
            result, settled = await tally.run(number, example)
            if results:
                try:
                    results.add(result.as_line(number, simulated))
                except DataError as error:
                    gateway.stop(error)
                    raise
            if gateway.journal and settled:
                gateway.journal.forget(settled)
            on_result(number, result)
            options.progress.advance()

        with ExitStack() as stack:
            if results:
                stack.enter_context(results.opened(overwrite))
                if not gateway.cache and any(m.traits.identity for m in gateway.models.values()):
                    stack.enter_context(_journalling(gateway, results, overwrite))
            done = results.done if results else bytearray(len(keys))
            already_done = sum(done)
            options.progress.begin("running", len(keys) - already_done)
            rows = (row for row in _unchanged(reader.stream(source), keys) if not done[row[0]])
            await for_each(rows, work, 2 * options.concurrency)
        if table:
            deque(_unchanged(reader.stream(source), keys), 0)  # it may have been sorted and saved
            table.write(lambda: reader.whole_rows(source), simulated)
        paid = (gateway.paid_calls, gateway.paid_usd)
        counts = (len(keys), tally.failed, tally.empty, already_done)
        return Batch(*counts, *paid, simulated, tally.traces)


class _Rows:
    """Runs rows, counts how they end, and keeps the first few of each kind for a report."""

    def __init__(self, runner: Runner, overlay: Overlay, options: Options) -> None:
        self._runner, self._plan, self._options = runner, runner.plan(overlay), options
        self.failed = self.empty = 0
        self._bad: dict[int, Trace] = {}
        self._good: dict[int, Trace] = {}

    @property
    def traces(self) -> list[Trace]:
        return [trace for _, trace in sorted((self._bad | self._good).items())]

    async def run(
        self, number: int, example: Example | Blank | DataError
    ) -> tuple[Result, str | None]:
        """The result, and the row's key where its saved calls are of no more use."""
        if isinstance(example, Blank):
            self.empty += 1
            return Result(None, None, 0, 0.0, 0.0, ["it was not run: its inputs are empty"]), None
        if isinstance(example, DataError):
            self._count(number, Trace(f"row {number}", {}, None, example.message))
            return Result(None, example.message, 0, 0.0, 0.0, []), None
        state = self._runner.state(example.row, self._options.seed)
        result = result_of(outcome := await self._runner.run(self._plan, state))
        if result.error and self.failed < ERRORS_SHOWN:
            self._options.progress.note(f"{example.place}: {result.error}")
        self._count(number, Trace(example.place, example.row.inputs, outcome, result.error))
        # After an outage the row's other replies are still good. After any other failure they may
        # be its cause, so it starts afresh.
        return result, None if isinstance(outcome.error, OutageError) else example.row.key

    def _count(self, number: int, trace: Trace) -> None:
        self.failed += trace.error is not None
        traces, most = (self._bad, MOST_TRACES) if trace.error else (self._good, GOOD_ROWS_TRACED)
        traces[number] = trace
        if len(traces) > most:
            del traces[max(traces)]


@contextmanager
def _journalling(gateway: Gateway, results: BatchFile, overwrite: bool) -> Iterator[None]:
    journal = gateway.journal = Journal(results.journal, resume=not overwrite)
    try:
        yield
    finally:
        journal.close(finished=all(results.done))


def _check_destination(out: Path, source: Source, loaded: Loaded) -> None:
    """`--overwrite` must never empty a file that the job reads or writes otherwise."""
    if out.suffix.lower() in (".xls", ".xlsm", ".ods", ".parquet", ".gz"):
        hint = f"end its name in .jsonl, {', '.join(TABLE_SUFFIXES)}"
        raise UsageError(f"results are not written as {out.suffix}", hint)
    data = local_files(source, loaded.folder) if isinstance(source, Rows) else []
    others = {"the data file": data, "the spec": [loaded.path]}
    others["the trace"] = [Path(trace)] if (trace := loaded.options.trace) else []
    for what, paths in others.items():
        if out.resolve() in (path.resolve() for path in paths):
            raise UsageError(f"{out} is {what}, and can't take the results too")


def _key(example: Example | Blank | DataError) -> int:
    return int(example.row.key, 16) if isinstance(example, Example) else 0


def _scan(
    examples: Iterable[Example | Blank | DataError], note: Callable[[str], None]
) -> "array[int]":
    keys, bad, blank = array("Q"), 0, 0
    for example in examples:
        keys.append(_key(example))
        if isinstance(example, DataError) and (bad := bad + 1) <= ERRORS_SHOWN:
            note(example.message)
        if isinstance(example, Blank) and (blank := blank + 1) == 1:
            note(f"rows with no input are not run, such as {example.place}")
    if bad > ERRORS_SHOWN:
        note(f"{plural(bad, 'row')} can't be read; each gets its error in the results")
    return keys


def _unchanged(
    examples: Iterable[Example | Blank | DataError], keys: "array[int]"
) -> Iterator[tuple[int, Example | Blank | DataError]]:
    count = 0
    for count, example in enumerate(examples, 1):
        if count > len(keys) or _key(example) != keys[count - 1]:
            break
        yield count - 1, example
    else:
        if count == len(keys):
            return
    raise DataError(
        "the rows changed while they were being run", "run it again on a file that stays the same"
    )


def _graph_hash(loaded: Loaded, overlay: Overlay, runner: Runner) -> str:
    """All that a row's result depends on, besides its inputs and the seed."""
    models = runner.gateway.models
    identities = {name: isinstance(m, Simulated) or m.traits.identity for name, m in models.items()}
    calling = {node.name: loaded.swarm.ops[node.op].models for node in loaded.swarm.nodes}
    edges = sorted(map(loaded.wiring.edge_name, overlay.edges))
    tunings = overlay.model_dump(mode="json", exclude_defaults=True).get("tunings")
    return digest([loaded.fingerprint.model_dump(mode="json"), edges, tunings, identities, calling])
