"""Scores the kept graph, the start and the controls on the test rows, used only here."""

from collections.abc import Sequence
from functools import reduce

from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, OutageError, SwarmError
from swarmlang.evaluate.summary import Scored
from swarmlang.ir.overlay import Overlay
from swarmlang.optimize.constant import constant_control
from swarmlang.optimize.controls import Control, agent_controls, graph_controls, of_plan
from swarmlang.optimize.cost import Cost
from swarmlang.optimize.demonstrations import shared_with_dropped
from swarmlang.optimize.result import Tested
from swarmlang.optimize.study import Study
from swarmlang.runtime.calls.budget import Amount
from swarmlang.semantics.values import Value

DEAREST_CONTROL = 5
"""No control may take more than this many times the calls of the start or the kept graph."""
_FEWEST_ROWS_AT_ONCE = 4


class Holdout:
    def __init__(self, study: Study, rows: list[Example]) -> None:
        self._study = study
        self._rows = rows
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
        study, budget, plan = self._study, self._study.budget, self._study.runner.plan
        graphs = [
            of_plan(study, "optimized", "the chosen graph", plan(kept)),
            of_plan(study, "start", "the spec as written", plan(start)),
        ]
        if locked in (kept, start):
            self.same_as["previous"] = "optimized" if locked == kept else "start"
        elif locked is not None:
            graphs.append(of_plan(study, "previous", "the lock file before this job", plan(locked)))
        began = budget.used
        await self._run_together(graphs)
        study.evaluator.check_answered(self._rows)
        most_calls = DEAREST_CONTROL * max(1, *(graph.cost.calls for graph in graphs))
        with budget.allow(budget.total.times(0.5).minus(budget.used.minus(began))):
            await self._run_constant(outputs)
            controls, taught = (
                [],
                Overlay(edges=kept.edges, tunings=shared_with_dropped(study, kept)),
            )
            try:
                controls = await agent_controls(study, taught, self.tested["optimized"].cost)
            except BudgetError:
                self._drop("single")
            for control in controls + graph_controls(study, taught, self._rows):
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
        study, rows = self._study, self._rows
        runs: list[list[Scored]] = [[] for _ in graphs]
        cost = reduce(Amount.plus, (graph.cost for graph in graphs)).times(3)
        study.progress.begin("testing", len(graphs) * len(rows))
        try:
            while (done := len(runs[0])) < len(rows):
                safe = min(len(rows), study.budget.left.pays_for(cost))
                part = rows[done : done + max(_FEWEST_ROWS_AT_ONCE, int(safe))]
                with study.budget.step():
                    found = [await study.evaluator.map(graph.score, part) for graph in graphs]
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
            for control in await constant_control(self._study, outputs):
                await self._run_control(control)
        except BudgetError:
            self._drop("constant")
        except OutageError:
            raise
        except SwarmError as error:
            # The score may refuse an answer that no graph gave, and the job is paid for by now.
            self._drop("constant", f"since it can't be scored: {error.message}")

    async def _run_control(self, control: Control) -> None:
        study, rows = self._study, self._rows
        if not control.cost.times(len(rows)).fits(study.budget.left):
            return self._drop(control.name)
        study.progress.begin(f"testing the control {control.name}", len(rows))
        try:
            with study.budget.step():
                runs = await study.evaluator.map(control.score, rows)
        except BudgetError:
            return self._drop(control.name)
        return self._record(control, runs)

    def _record(self, control: Control, runs: list[Scored]) -> None:
        summary = self._study.summarize(runs)
        cost = Cost.of(summary, control.overlay, self._study.swarm)
        self.tested[control.name] = Tested(control.about, summary, cost, control.cost_unit)
        self._ran.append(control)

    def _drop(self, name: str, why: str = "to stay within the budget") -> None:
        self.dropped.append(name)
        self.notes.append(f"the control `{name}` was dropped {why}")
