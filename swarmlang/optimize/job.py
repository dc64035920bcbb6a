"""One optimization: learn on the training rows, choose on the validation rows, test once."""

from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from swarmlang.diagnostics import BudgetError, SwarmError
from swarmlang.evaluate.evaluator import check_scorable
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import EdgesStage, RewriteStage, Stage
from swarmlang.optimize.allowance import Allowance, divide, stages_of
from swarmlang.optimize.lending import lent
from swarmlang.optimize.result import Optimization
from swarmlang.optimize.search import Candidate, Search
from swarmlang.optimize.selection import Judged, best, judge
from swarmlang.optimize.testing import Testing
from swarmlang.runtime.budget import Amount

# A stage's module is imported when it runs: only those that learn edges need torch.
_MODULES = {"models": "model_choice"}
_VALIDATION_PASSES = 2


async def optimize(search: Search, locked: Candidate | None) -> Optimization:
    """`locked` is what a valid lock file holds, so that a worse run never replaces it."""
    start = Candidate("start", Overlay(edges=search.wiring.start_edges()))
    allowance, data = (
        divide(search.costing, start.overlay, search.budget.total),
        search.splits.digest(),
    )
    search.splits = replace(
        search.splits, validation=search.splits.validation[: allowance.validation_rows]
    )
    job = _Job(search, allowance)
    kept = await job.learn(start)
    if search.splits.validation:
        kept = await job.choose(start, locked)
    elif search.evaluator.target.subject_to:
        await job.judge(kept)
        job.check_allowed(job.judged[0])
    testing = Testing(search)
    await testing.run(kept.overlay, start.overlay)
    gateway = search.runner.gateway
    return Optimization(
        swarm=search.swarm.name,
        kept=kept,
        tested=testing.tested,
        judged=job.judged,
        steps=search.steps,
        calls=gateway.paid_calls,
        usd=gateway.paid_usd,
        held_out=search.splits.held_out,
        data=data,
        notes=job.notes + testing.notes,
    )


class _Job:
    def __init__(self, search: Search, allowance: Allowance) -> None:
        self.search, self.allowance = search, allowance
        self.judged: list[Judged] = []
        self.notes: list[str] = []

    async def learn(self, start: Candidate) -> Candidate:
        search, budget, current = self.search, self.search.budget, start
        stages = stages_of(search.evaluator.target, search.swarm)
        with budget.allow(budget.total.minus(self.allowance.testing)):
            if search.splits.validation:
                with suppress(BudgetError):
                    await self.judge(start)
            for index, stage in enumerate(stages):
                with budget.allow(budget.left.times(1 / (len(stages) - index))):
                    current = await self._stage(stage, current)
            if search.evaluator.target.stages is None and search.splits.validation:
                with suppress(BudgetError):
                    current = await self._second_look(start, current)
        return current

    async def _second_look(self, start: Candidate, current: Candidate) -> Candidate:
        """Agents that were no use untaught may help once taught. If so, edges are learned again."""
        search, tunings = self.search, lent(self.search, current.overlay)
        taught = Overlay(edges=start.overlay.edges, tunings=tunings)
        team = self._trimmed(Candidate("demos, for the spec's own edges", taught))
        if not self.judged or team.overlay.tunings.keys() <= current.overlay.tunings.keys():
            return current
        search.progress.begin("validating the dropped agents", len(search.splits.validation))
        summary = await search.measure(team.overlay, search.splits.validation)
        gain, (low, high) = summary.gain_over(best(self.judged, search.swarm).validation)
        # A dearer graph should not win on luck, so it must lead by a standard error.
        if gain <= (high - low) / 4:
            return current
        await self.judge(team)
        return await self._stage(EdgesStage(), Candidate(team.name, taught))

    async def _stage(self, stage: Stage, current: Candidate) -> Candidate:
        search, left = self.search, self.search.budget.left
        judging = self.allowance.row.times(_VALIDATION_PASSES * len(search.splits.validation))
        module = import_module(f"swarmlang.optimize.{_MODULES.get(stage.kind, stage.kind)}")
        with search.budget.allow(
            Amount(*(max(have / 2, have - need) for have, need in zip(left, judging, strict=True)))
        ):
            found: list[Candidate] = await module.run(search, stage, current)
        found = [self._trimmed(candidate) for candidate in found]
        if not search.splits.validation:
            return found[0] if found else current
        before = len(self.judged)
        try:
            for candidate in found:
                await self.judge(candidate)
        except BudgetError:
            self.notes.append(f"the budget ran out before all that {stage.kind}() found was judged")
        if isinstance(stage, RewriteStage) and before:
            # A shorter text would win a tie on cost, but it is kept only for a better score.
            bar = best(self.judged[:before], search.swarm).validation.score
            self.judged[before:] = [
                entry for entry in self.judged[before:] if entry.validation.score > bar
            ]
        return best(self.judged, search.swarm).candidate if self.judged else current

    def _trimmed(self, candidate: Candidate) -> Candidate:
        """Without the prompts of nodes that no longer run, which would copy rows for nothing."""
        overlay, names = candidate.overlay, self.search.runner.names
        live = [names[node] for node in sorted(self.search.wiring.graph(overlay.edges))]
        tunings = {name: overlay.tunings[name] for name in live if name in overlay.tunings}
        return replace(candidate, overlay=Overlay(edges=overlay.edges, tunings=tunings))

    async def judge(self, candidate: Candidate) -> None:
        search = self.search
        if any(entry.candidate.overlay == candidate.overlay for entry in self.judged):
            return
        rows = search.splits.validation or search.splits.train[:50]
        search.progress.begin(f"validating {candidate.name}", len(rows))
        summary = await search.measure(candidate.overlay, rows)
        if not self.judged:
            check_scorable(summary.runs)
        self.judged.append(judge(candidate, summary, search.evaluator.target))

    async def choose(self, start: Candidate, locked: Candidate | None) -> Candidate:
        search = self.search
        if locked:
            try:
                with search.budget.allow(search.budget.left.minus(self._test_cost(start, locked))):
                    await self.judge(locked)
            except BudgetError:
                self.notes.append(
                    "the lock file is kept: the budget left no room to judge it against the rest"
                )
                return self._unjudged(locked)
        # A graph can be kept only if what is left pays for testing it.
        testable = [
            e for e in self.judged if self._test_cost(start, e.candidate).fits(search.budget.left)
        ]
        testable = testable or [entry for entry in self.judged if entry.candidate is start]
        if not testable:
            return self._unjudged(start)
        failure = search.evaluator.on_failure
        if all(run.score == failure for entry in testable for run in entry.validation.runs):
            # Cost alone would choose, and drop agents that nothing is known about.
            self.notes.append(f"every graph scored {failure:g} on every validation row")
            known = [e for e in testable if e.candidate.overlay == (locked or start).overlay]
            testable = [entry for entry in known if entry.allowed] or testable
        self.check_allowed(chosen := best(testable, search.swarm))
        # Where the start is kept, the probabilities that were learned are still worth reading.
        odds = chosen.candidate.odds or next(
            (e.candidate.odds for e in self.judged if e.candidate.odds), None
        )
        return replace(chosen.candidate, odds=odds)

    def _unjudged(self, candidate: Candidate) -> Candidate:
        """A graph that was never measured can't be said to meet `subject_to`."""
        if self.search.evaluator.target.subject_to:
            message = "the budget left no room to check `subject_to` on the validation rows"
            raise BudgetError(message, "raise the budget; no lock file was written")
        return candidate

    def _test_cost(self, start: Candidate, kept: Candidate) -> Amount:
        search = self.search
        cost = search.cost(search.runner.plan(start.overlay))
        if kept.overlay != start.overlay:
            cost = cost.plus(search.cost(search.runner.plan(kept.overlay)))
        return cost.times(len(search.splits.test))

    def check_allowed(self, entry: Judged) -> None:
        if not entry.allowed:
            target, summary = self.search.evaluator.target, entry.validation
            assert target.subject_to
            usd = "" if summary.usd_per_row is None else f", ${summary.usd_per_row:.2g}"
            raise SwarmError(
                f"no graph that was found meets "
                f"`subject_to = {{{{ {target.subject_to.code} }}}}`; the cheapest "
                f"takes {summary.calls_per_row:.3g} calls{usd} and "
                f"{summary.seconds_per_row:.2g} s a row",
                "loosen the limit, or make more edges potential; no lock file was written",
            )
