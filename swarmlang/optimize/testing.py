"""The one use of the test rows: the kept graph, the start, and the controls that can be
afforded.
"""

from swarmlang.diagnostics import BudgetError
from swarmlang.evaluate.summary import Scored, Summary
from swarmlang.ir.overlay import Overlay
from swarmlang.optimize.controls import Control, agent_controls, graph_controls, of_plan
from swarmlang.optimize.lending import lent
from swarmlang.optimize.result import Tested
from swarmlang.optimize.search import Search

DEAREST_CONTROL = 5
"""No control may cost more than this many times the dearer of the start and the kept graph."""
_FEWEST_ROWS_AT_ONCE = 4


class Testing:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._rows = search.splits.test
        self.tested: dict[str, Tested] = {}
        self.notes: list[str] = []

    async def run(self, kept: Overlay, start: Overlay) -> None:
        search, budget = self._search, self._search.budget
        pair = [
            of_plan(search, "optimized", "the graph in the lock file", search.runner.plan(kept)),
            of_plan(search, "start", "the spec as written", search.runner.plan(start)),
        ]
        began = budget.used
        await self._run_pair(pair)
        spent = budget.used.minus(began)
        with budget.allow(budget.total.times(0.5).minus(spent)):
            controls, taught = [], Overlay(edges=kept.edges, tunings=lent(search, kept))
            try:
                controls = await agent_controls(search, taught, self.tested["optimized"].summary)
            except BudgetError:
                self.notes.append("the control `single` was dropped to stay within the budget")
            for control in controls + graph_controls(search, taught):
                if control.cost.calls > DEAREST_CONTROL * max(1, *(c.cost.calls for c in pair)):
                    self.notes.append(
                        f"the control `{control.name}` was dropped: "
                        f"it takes about {control.cost.calls:,.0f} calls a row"
                    )
                elif not await self._run_control(control):
                    self.notes.append(
                        f"the control `{control.name}` was dropped to stay within the budget"
                    )

    async def _run_pair(self, pair: list[Control]) -> None:
        """A few rows at a time near the end of a budget, so that running out still leaves a
        result.
        """
        search, rows = self._search, self._rows
        runs: list[list[Scored]] = [[], []]
        cost = pair[0].cost.plus(pair[1].cost).times(3)
        search.progress.begin("testing", 2 * len(rows))
        try:
            while (done := len(runs[0])) < len(rows):
                safe = min(len(rows), search.budget.left.pays_for(cost))
                part = rows[done : done + max(_FEWEST_ROWS_AT_ONCE, int(safe))]
                with search.budget.step():
                    found = [await search.evaluator.map(control.score, part) for control in pair]
                runs = [old + new for old, new in zip(runs, found, strict=True)]
        except BudgetError:
            if not runs[0]:
                raise
            self.notes.append(
                f"the budget ran out after {len(runs[0]):,} of {len(rows):,} test rows"
            )
            self._rows = rows[: len(runs[0])]
        for control, scored in zip(pair, runs, strict=True):
            self.tested[control.name] = Tested(control.about, Summary.of(scored))

    async def _run_control(self, control: Control) -> bool:
        search, rows = self._search, self._rows
        if not control.cost.times(len(rows)).fits(search.budget.left):
            return False
        search.progress.begin(f"testing the control {control.name}", len(rows))
        try:
            with search.budget.step():
                runs = await search.evaluator.map(control.score, rows)
        except BudgetError:
            return False
        self.tested[control.name] = Tested(control.about, Summary.of(runs))
        return True
