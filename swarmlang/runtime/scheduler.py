"""The dataflow scheduler: each node starts as soon as its own inputs are ready."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Coroutine, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from swarmlang.contracts import Message, Row
from swarmlang.diagnostics import RunError
from swarmlang.ir.overlay import Edge, Overlay, Tuning
from swarmlang.runtime.calls.gateway import Gateway
from swarmlang.runtime.results import Failure, NodeResult, Outcome, Received
from swarmlang.runtime.concurrency import mildness
from swarmlang.runtime.tracing.tracer import Ran
from swarmlang.runtime.nodes.node import RowState, Worker, guarded
from swarmlang.semantics.templates import expression
from swarmlang.semantics.values import Value, canonical
from swarmlang.semantics.wiring import Feed, Graph, Wiring

MAX_CALLS_PER_ROW = 10_000
UNTUNED = Tuning()

Memo = dict[tuple[int, str], asyncio.Task[NodeResult]]
"""Shared by runs of one row, seed and tuning, so that a node runs once for what it sees."""


class Plan:
    """One graph of a swarm, laid out to be run many times."""

    def __init__(self, graph: Graph, tunings: Mapping[str, Tuning]) -> None:
        self.graph, self.tunings = graph, tunings
        self.successors: dict[int, list[int]] = defaultdict(list)
        for node, feeds in graph.items():
            for feed in feeds:
                self.successors[feed.source].append(node)
        self.waiting = {node: len(feeds) for node, feeds in graph.items()}
        self.roots = sorted((node for node, feeds in graph.items() if not feeds), reverse=True)


class Elsewhere(Protocol):
    """Runs rows on other machines, by `Runner.run_here`."""

    async def run(
        self, runner: "Runner", plan: Plan, state: RowState, memo: Memo | None
    ) -> Ran: ...


class Runner:
    def __init__(
        self,
        wiring: Wiring,
        gateway: Gateway,
        folder: Path,
        max_calls_per_row: int = MAX_CALLS_PER_ROW,
    ) -> None:
        self.wiring, self.swarm, self.gateway = wiring, wiring.swarm, gateway
        self.folder, self.max_calls_per_row = folder, max_calls_per_row
        private = self.swarm.private_inputs
        by_op = [Worker(op, gateway, folder, private) for op in self.swarm.ops]
        self.workers = [by_op[node.op] for node in self.swarm.nodes]
        self.names = [node.name for node in self.swarm.nodes]
        ports = [[port.name for port in op.ports] for op in self.swarm.ops]
        self._ports = [ports[node.op] for node in self.swarm.nodes]
        self._is_free = self.swarm.is_free

    def plan(self, overlay: Overlay) -> Plan:
        return self.plan_of(overlay.edges, overlay.tunings)

    def plan_of(self, edges: Iterable[Edge], tunings: Mapping[str, Tuning]) -> Plan:
        return Plan(self.wiring.graph(edges), tunings)

    def state(self, row: Row, seed: int, outer: dict[str, Value] | None = None) -> RowState:
        return RowState(row, seed, self.max_calls_per_row, outer or {})

    async def run(self, plan: Plan, state: RowState, memo: Memo | None = None) -> Outcome:
        """Runs one row. A failure of the row is in the outcome; one of the job is raised."""
        if tracer := self.gateway.tracer:
            with tracer.run(self.swarm, state.row, state.seed) as record:
                ran = record.ran = await self._run_anywhere(plan, state, memo)
        else:
            ran = await self._run_anywhere(plan, state, memo)
        return self._outcome(plan.graph, ran)

    def _run_anywhere(self, plan: Plan, state: RowState, memo: Memo | None) -> Awaitable[Ran]:
        """A graph that costs nothing, as most scores do, is not worth the trip to a cluster."""
        if self.gateway.cluster and not self._is_free:
            return self.gateway.cluster.run(self, plan, state, memo)
        return self.run_here(plan, state, memo, timed=self.gateway.tracer is not None)

    async def run_here(self, plan: Plan, state: RowState, memo: Memo | None, timed: bool) -> Ran:
        run = (_TimedRun if timed else _Run)(self, plan, state, memo)
        await run.to_the_end()
        return run.ran()

    async def messages(self, plan: Plan, state: RowState) -> list[tuple[Message, ...]]:
        """What the plan's last node would send, one entry a call. Only the nodes before it run."""
        (node, feeds), *upstream = plan.graph.items()
        run = _Run(self, Plan(dict(upstream), plan.tunings), state, None)
        await run.to_the_end()
        for error in run.errors.values():
            raise error
        if (received := self.receive(node, feeds, run.results, state)) is None:
            return []
        worker, name = self.workers[node], self.names[node]
        tuning = plan.tunings.get(name, UNTUNED)
        return [worker.messages(*call, tuning) for call in worker.calls(name, received, state)]

    def rerun_output(self, outcome: Outcome, feeds: tuple[Feed, ...], state: RowState) -> Outcome:
        """The outcome had the output, which runs inline, been fed by other nodes of the same
        run.
        """
        output = self.swarm.output
        errors: dict[int, BaseException] = {}
        results = {**outcome.results}
        try:
            received = self.receive(output, feeds, results, state)
            worker = self.workers[output]
            results[output] = (
                _SKIPPED
                if received is None
                else worker.run_inline(self.names[output], received, state)
            )
        except RunError as error:
            errors[output] = error
        return self._outcome({**outcome.graph, output: feeds}, Ran(results, errors, {}))

    def receive(
        self, node: int, feeds: tuple[Feed, ...], results: dict[int, NodeResult], state: RowState
    ) -> Received | None:
        """What arrives at each port of a node, or None where the node is skipped."""
        # This runs for every node of every row, so it is written without generators.
        received: Received = {}
        for name in self._ports[node]:
            received[name] = []
        is_open: dict[str | None, bool] = {}
        for _, _, source, port, when, fixed in feeds:
            result = results[source]
            values, passed = result.values, not result.skipped
            if when is not None:
                values = self._passing(node, when, values, state)
                passed = bool(values)
            if fixed:
                is_open[port] = passed or is_open.get(port, False)
            if port is not None:
                received[port] += values
        for name in self.workers[node].each_ports:
            if not received[name]:
                return None
        return None if False in is_open.values() else received

    def _passing(self, node: int, when: str, values: list[Value], state: RowState) -> list[Value]:
        name, holds, inputs = self.names[node], expression(when), state.row.inputs
        return [v for v in values if guarded(name, "`when`", holds, {"value": v, "input": inputs})]

    def _outcome(self, graph: Graph, ran: Ran) -> Outcome:
        end, results, errors = next(iter(graph)), ran.results, ran.errors
        outcome = Outcome(graph, results)
        if errors:
            # The gravest is chosen, then the first by place, so that timing decides nothing.
            error = min(errors.items(), key=lambda item: (mildness(item[1]), item[0]))[1]
            if not isinstance(error, RunError):
                raise error
            outcome.error = error
            outcome.failures = {
                node: Failure(str(cause), ran.failed_on.get(node, {}))
                for node, cause in errors.items()
            }
        elif self.swarm.output_many:
            outcome.output = results[end].values
        elif results[end].values:
            outcome.output = results[end].values[0]
        else:
            fate = "was skipped" if results[end].skipped else "emitted nothing"
            why = "".join(f" ({warning})" for warning in outcome.warnings[:1])
            outcome.error = RunError(f"the output `{self.names[end]}` {fate}{why}")
        return outcome


_SKIPPED = NodeResult({}, skipped=True)


_Waits = tuple[int, Received, asyncio.Task[NodeResult] | None]
"""A node that can't run inline, what it received, and its task where a memo shares one."""


class _Run:
    """After a node fails, all that doesn't depend on it still runs, whatever the timing."""

    def __init__(self, runner: Runner, plan: Plan, state: RowState, memo: Memo | None) -> None:
        self.runner, self.plan, self.state, self.memo = runner, plan, state, memo
        self.waiting = dict(plan.waiting)
        self.results: dict[int, NodeResult] = {}
        self.errors: dict[int, BaseException] = {}
        self.tasks: dict[int, asyncio.Task[None]] = {}
        """By the node that each began with."""
        self.idle: asyncio.Future[None] | None = None

    async def to_the_end(self) -> None:
        self._branch(self._advance(list(self.plan.roots)))
        if self.tasks:
            self.idle = asyncio.get_running_loop().create_future()
            try:
                await self.idle
            except asyncio.CancelledError:
                for task in [*self.tasks.values(), *(self.memo or {}).values()]:
                    task.cancel()
                raise

    def _advance(self, ready: list[int]) -> list[_Waits]:
        """Runs all that needs no waiting, and gives the nodes that do."""
        later: list[_Waits] = []
        while ready:
            node = ready.pop()
            try:
                started = self._start(node)
            except BaseException as error:  # such as a panic in an extension module
                self._fail(node, error)
                continue
            if isinstance(started, NodeResult):
                self._finish(node, started, ready)
            else:
                later.append(started)
        return later

    def _start(self, node: int) -> NodeResult | _Waits:
        runner = self.runner
        received = runner.receive(node, self.plan.graph[node], self.results, self.state)
        if received is None:
            return _SKIPPED
        if (worker := runner.workers[node]).is_inline:
            return worker.run_inline(runner.names[node], received, self.state)
        if self.memo is None:
            return node, received, None
        key = (node, canonical(received) if any(received.values()) else "")
        if (task := self.memo.get(key)) is None:
            task = self.memo[key] = asyncio.create_task(self._work(node, received))
        return task.result() if task.done() else (node, received, task)

    def _work(self, node: int, received: Received) -> Coroutine[Any, Any, NodeResult]:
        name = self.runner.names[node]
        tuning = self.plan.tunings.get(name, UNTUNED)
        return self.runner.workers[node].run(name, received, self.state, tuning)

    def _branch(self, nodes: list[_Waits]) -> None:
        for waits in nodes:
            self.tasks[waits[0]] = asyncio.create_task(self._follow(waits))

    async def _follow(self, first: _Waits) -> None:
        """Runs a node, then one that it made ready, and so on: a task for each would cost more
        than a short Python op does.
        """
        assert self.idle
        later = [first]
        while later:
            node, received, shared = later.pop(0)
            self._branch(later)
            ready: list[int] = []
            try:
                self._finish(node, await (shared or self._work(node, received)), ready)
            except GeneratorExit:  # the loop is gone
                raise
            except BaseException as error:
                self._fail(node, error)
            if self.idle.done():  # the row was cancelled
                return
            later = self._advance(ready)
        del self.tasks[first[0]]
        if not self.tasks:
            self.idle.set_result(None)

    def ran(self) -> Ran:
        failed_on = {}
        for node in self.errors:
            with suppress(RunError):  # it was a `when` that failed
                feeds = self.plan.graph[node]
                failed_on[node] = self.runner.receive(node, feeds, self.results, self.state) or {}
        return Ran(self.results, self.errors, {}, failed_on)

    def _fail(self, node: int, error: BaseException) -> None:
        self.errors[node] = error

    def _finish(self, node: int, result: NodeResult, ready: list[int]) -> None:
        self.results[node] = result
        waiting = self.waiting
        for successor in self.plan.successors.get(node, ()):
            waiting[successor] -= 1
            if not waiting[successor]:
                ready.append(successor)


class _TimedRun(_Run):
    """Kept apart so that a run with no trace never reads the clock."""

    def __init__(self, runner: Runner, plan: Plan, state: RowState, memo: Memo | None) -> None:
        super().__init__(runner, plan, state, memo)
        self._started: dict[int, float] = {}
        self._ended: dict[int, float] = {}

    def ran(self) -> Ran:
        times = {node: (self._started[node], ended) for node, ended in self._ended.items()}
        return super().ran()._replace(times=times)

    def _start(self, node: int) -> NodeResult | _Waits:
        self._started[node] = time.time()
        return super()._start(node)

    def _fail(self, node: int, error: BaseException) -> None:
        self._ended[node] = time.time()
        super()._fail(node, error)

    def _finish(self, node: int, result: NodeResult, ready: list[int]) -> None:
        self._ended[node] = time.time()
        super()._finish(node, result, ready)
