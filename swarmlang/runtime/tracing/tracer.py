"""Records what each node and each model call did, for a trace file or for telemetry."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from swarmlang.contracts import Reply, Request, Row
from swarmlang.ir.graph import Swarm
from swarmlang.runtime.results import NodeResult, Received


class Ran(NamedTuple):
    """What became of the nodes of one row."""

    results: dict[int, NodeResult]
    errors: dict[int, BaseException]
    times: dict[int, tuple[float, float]]
    """When each started and ended, in seconds since the epoch. Empty where nothing is traced."""
    failed_on: Mapping[int, Received] = {}
    """What had arrived at each node that failed, where the run is traced."""


@dataclass
class CallRecord:
    model: str
    request: Request
    started: float = field(default_factory=time.time)
    ended: float = 0
    reply: Reply | None = None
    error: BaseException | None = None
    paid: bool = False
    """Whether this call went to the model, and not to the cache or to an equal call."""


@dataclass
class RunRecord:
    swarm: Swarm
    row: Row
    seed: int
    started: float = field(default_factory=time.time)
    ended: float = 0
    ran: Ran = field(default_factory=lambda: Ran({}, {}, {}))
    calls: list[CallRecord] = field(default_factory=list)


class Sink(Protocol):
    def run(self, run: RunRecord) -> None: ...

    def call(self, call: CallRecord) -> None:
        """A call that belongs to no run, such as the optimizer's request for a new prompt."""


_run: ContextVar[RunRecord | None] = ContextVar("run", default=None)


class Tracer:
    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._sinks = sinks

    @contextmanager
    def run(self, swarm: Swarm, row: Row, seed: int) -> Iterator[RunRecord]:
        token = _run.set(record := RunRecord(swarm, row, seed))
        try:
            yield record
        finally:
            _run.reset(token)
            record.ended = time.time()
            for sink in self._sinks:
                sink.run(record)

    def adopt(self, tools: Sequence[RunRecord]) -> None:
        """Takes in the runs of the current row's tools, where those ran in another process.

        Their calls were made here, for the row. Each tool call has a seed of its own.
        """
        row = _run.get()
        assert row
        for tool in tools:
            tool.calls = [call for call in row.calls if call.request.draw.seed == tool.seed]
            row.calls = [call for call in row.calls if call.request.draw.seed != tool.seed]
            for sink in self._sinks:
                sink.run(tool)

    @contextmanager
    def call(self, model: str, request: Request) -> Iterator[CallRecord]:
        record = CallRecord(model, request)
        try:
            yield record
        except Exception as error:
            record.error = error
            raise
        finally:
            record.ended, run = time.time(), _run.get()
            if run and not run.ended:
                run.calls.append(record)
            elif record.reply or record.error:  # else it was cancelled along with its job
                for sink in self._sinks:
                    sink.call(record)


def describe(error: BaseException | None) -> str | None:
    return error and (getattr(error, "message", None) or repr(error))  # type: ignore[return-value]
