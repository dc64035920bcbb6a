"""The one use of the test rows: the kept graph, the start, and the controls that can be
afforded.
"""

from collections.abc import Sequence
from functools import reduce

from swarmlang.diagnostics import BudgetError, OutageError, SwarmError
from swarmlang.evaluate.summary import Scored
from swarmlang.ir.overlay import Overlay
from swarmlang.optimize.constant import constant_control
from swarmlang.optimize.controls import Control, agent_controls, graph_controls, of_plan
from swarmlang.optimize.cost import Cost
from swarmlang.optimize.lending import lent
from swarmlang.optimize.result import Tested
from swarmlang.optimize.study import Search
from swarmlang.runtime.calls.budget import Amount
from swarmlang.semantics.values import Value

DEAREST_CONTROL = 5
"""No control may take more than this many times the calls of the start or the kept graph."""
_FEWEST_ROWS_AT_ONCE = 4


class Testing:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._rows = search.splits.test
        self._ran: list[Control] = []
        self.tested: dict[str, Tested] = {}
        self.same_as: dict[str, str] = {}
        """The controls that were left out as repeats, and what each would repeat."""
        self.dropped: list[str] = []
        self.notes: list[str] = []

    async def run(
        self, kept: Overlay, start: Overlay, locked: Overlay | None, outputs: Sequence[Value]
    ) -> None:
        """`outputs` are what graphs answered on other rows, from which a constant may come."""
        search, budget, plan = self._search, self._search.budget, self._search.runner.plan
        graphs = [
            of_plan(search, "optimized", "the chosen graph", plan(kept)),
            of_plan(search, "start", "the spec as written", plan(start)),
        ]
        if locked in (kept, start):
            self.same_as["previous"] = "optimized" if locked == kept else "start"
        elif locked is not None:
            graphs.append(
                of_plan(search, "previous", "the lock file before this job", plan(locked))
            )
        began = budget.used
        await self._run_together(graphs)
        most_calls = DEAREST_CONTROL * max(1, *(graph.cost.calls for graph in graphs))
        with budget.allow(budget.total.times(0.5).minus(budget.used.minus(began))):
            await self._run_constant(outputs)
            controls, taught = [], Overlay(edges=kept.edges, tunings=lent(search, kept))
            try:
                controls = await agent_controls(search, taught, self.tested["optimized"].cost)
            except BudgetError:
                self._drop("single")
            for control in controls + graph_controls(search, taught, self._rows):
                if same := [c.name for c in self._ran if control.runs and c.runs == control.runs]:
                    self.same_as[control.name] = same[0]
                elif control.cost.calls > most_calls:
                    calls = f"{control.cost.calls:,.0f}"
                    self._drop(control.name, f"since it takes about {calls} calls a row")
                else:
                    await self._run_control(control)

    async def _run_together(self, graphs: list[Control]) -> None:
        """Runs the graphs that decide the lock file, all on the same rows.

        Near the end of a budget it takes a few rows at a time, so that running out leaves a result.
        """
        search, rows = self._search, self._rows
        runs: list[list[Scored]] = [[] for _ in graphs]
        cost = reduce(Amount.plus, (graph.cost for graph in graphs)).times(3)
        search.progress.begin("testing", len(graphs) * len(rows))
        try:
            while (done := len(runs[0])) < len(rows):
                safe = min(len(rows), search.budget.left.pays_for(cost))
                part = rows[done : done + max(_FEWEST_ROWS_AT_ONCE, int(safe))]
                with search.budget.step():
                    found = [await search.evaluator.map(graph.score, part) for graph in graphs]
                runs = [old + new for old, new in zip(runs, found, strict=True)]
        except BudgetError:
            if not runs[0]:
                raise
            self.notes.append(
                f"the budget ran out after {len(runs[0]):,} of {len(rows):,} test rows"
            )
            self._rows = rows[: len(runs[0])]
        for graph, scored in zip(graphs, runs, strict=True):
            self._record(graph, scored)

    async def _run_constant(self, outputs: Sequence[Value]) -> None:
        try:
            for control in await constant_control(self._search, outputs):
                await self._run_control(control)
        except BudgetError:
            self._drop("constant")
        except OutageError:
            raise
        except SwarmError as error:
            # The score may refuse an answer that no graph gave, and the job is paid for by now.
            self._drop("constant", f"since it can't be scored: {error.message}")

    async def _run_control(self, control: Control) -> None:
        search, rows = self._search, self._rows
        if not control.cost.times(len(rows)).fits(search.budget.left):
            return self._drop(control.name)
        search.progress.begin(f"testing the control {control.name}", len(rows))
        try:
            with search.budget.step():
                runs = await search.evaluator.map(control.score, rows)
        except BudgetError:
            return self._drop(control.name)
        return self._record(control, runs)

    def _record(self, control: Control, runs: list[Scored]) -> None:
        summary = self._search.summarize(runs)
        cost = Cost.of(summary, control.overlay, self._search.swarm)
        self.tested[control.name] = Tested(control.about, summary, cost, control.cost_unit)
        self._ran.append(control)

    def _drop(self, name: str, why: str = "to stay within the budget") -> None:
        self.dropped.append(name)
        self.notes.append(f"the control `{name}` was dropped {why}")
