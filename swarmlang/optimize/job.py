"""One optimization: learn on the training rows, choose on the validation rows, test once."""

from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, SwarmError, plural
from swarmlang.evaluate.evaluator import check_scorable
from swarmlang.evaluate.summary import Summary
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import DemosStage, EdgesStage, ModelsStage, RewriteStage, Stage
from swarmlang.optimize import demos, model_choice
from swarmlang.optimize.budgeting import Allowance, divide, stages_of
from swarmlang.optimize.lending import lent
from swarmlang.optimize.result import Optimization
from swarmlang.optimize.study import Candidate, Search
from swarmlang.optimize.selection import Judged, best, is_allowed, judge, unproven_leader
from swarmlang.optimize.holdout import Testing
from swarmlang.runtime.calls.budget import Amount
from swarmlang.semantics.values import Value

# A stage's module is imported when it runs: only those that learn edges need torch.
_MODULES = {"models": "model_choice"}
_VALIDATION_PASSES = 2
_MOST_SETTLING_ROWS = 100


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
    job = _Job(search, allowance, start, locked)
    kept = await job.learn()
    if search.splits.validation:
        kept = await job.choose()
    elif search.evaluator.target.subject_to:
        job.check_allowed(await job.judge(kept))
    if kept.overlay == start.overlay:
        kept = replace(kept, name=start.name)
    testing = Testing(search)
    outputs = job.outputs(kept)
    await testing.run(kept.overlay, start.overlay, locked.overlay if locked else None, outputs)
    there = {"start": start} | ({"previous": locked} if locked else {})
    gateway, scale = search.evaluator.gateway, search.scale
    return Optimization(
        swarm=search.swarm.name,
        kept=kept,
        # Early summaries knew less of the score's range, on which their intervals depend.
        tested={
            name: tested._replace(summary=Summary.of(tested.summary.runs, scale))
            for name, tested in testing.tested.items()
        },
        same_as=testing.same_as,
        dropped=testing.dropped,
        over_limit=[
            name
            for name, graph in there.items()
            if name in testing.tested and not job.is_allowed(graph, testing.tested[name].summary)
        ],
        judged=[e._replace(validation=Summary.of(e.validation.runs, scale)) for e in job.judged],
        scale=scale,
        steps=search.steps,
        spent=gateway.ledger.spent,
        validated=bool(search.splits.validation),
        held_out=search.splits.held_out,
        data=data,
        notes=job.notes + testing.notes,
    )


class _Job:
    def __init__(
        self, search: Search, allowance: Allowance, start: Candidate, locked: Candidate | None
    ) -> None:
        self.search, self.allowance = search, allowance
        self.start, self.locked = start, locked
        self.judged: list[Judged] = []
        self.notes: list[str] = []

    def _best(self, judged: list[Judged]) -> Judged:
        """The choice while learning, which is the same whatever a lock file holds."""
        return best(judged, self.start.overlay, self.search.scale)

    def _entry(self, candidate: Candidate) -> Judged | None:
        return next((e for e in self.judged if e.candidate.overlay == candidate.overlay), None)

    def outputs(self, candidate: Candidate) -> list[Value]:
        """What the candidate answered when it was judged."""
        entry = self._entry(candidate)
        return [run.output for run in entry.validation.runs] if entry else []

    def is_allowed(self, candidate: Candidate, tested: Summary) -> bool:
        """Whether it meets `subject_to`: as it was judged, or else on the test rows."""
        entry = self._entry(candidate)
        return entry.allowed if entry else is_allowed(tested, self.search.evaluator.target)

    async def learn(self) -> Candidate:
        search, budget, current = self.search, self.search.budget, self.start
        stages = stages_of(search.evaluator.target, search.swarm)
        with budget.allow(budget.total.minus(self.allowance.testing)):
            if search.splits.validation:
                with suppress(BudgetError):
                    await self.judge(self.start)
            for index, stage in enumerate(stages):
                with budget.allow(budget.left.times(1 / (len(stages) - index))):
                    current = await self._stage(stage, current)
            if search.evaluator.target.stages is None and search.splits.validation:
                with suppress(BudgetError):
                    current = await self._second_look(current)
        return current

    async def _second_look(self, current: Candidate) -> Candidate:
        """Agents that were no use untaught may help once taught. If so, edges are learned again."""
        search, tunings = self.search, lent(self.search, current.overlay)
        taught = Overlay(edges=self.start.overlay.edges, tunings=tunings)
        team = self._trimmed(Candidate("demos, for the spec's own edges", taught))
        if not self.judged or team.overlay.tunings.keys() <= current.overlay.tunings.keys():
            return current
        search.progress.begin("validating the dropped agents", len(search.splits.validation))
        summary = await search.measure(team.overlay, search.splits.validation)
        gain, (low, high) = summary.gain_over(self._best(self.judged).validation)
        # Learning edges again is dear, so the team must lead by a standard error.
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
            await self._settle(current, self.judged[before:], self._spare_rows(stage, current))
        except BudgetError:
            self.notes.append(f"the budget ran out before all that {stage.kind}() found was judged")
        if isinstance(stage, RewriteStage) and before:
            # A shorter text would win a tie on cost, but it is kept only for a better score.
            bar = self._best(self.judged[:before]).validation.score
            self.judged[before:] = [
                entry
                for entry in self.judged[before:]
                if search.scale.share(entry.validation.score - bar) > 0
            ]
        return self._best(self.judged).candidate if self.judged else current

    def _spare_rows(self, stage: Stage, current: Candidate) -> list[Example]:
        """Training rows that don't flatter what the stage found. Most stages leave none."""
        if isinstance(stage, ModelsStage):
            return model_choice.spare_rows(self.search, stage, current)
        return demos.spare_rows(self.search) if isinstance(stage, DemosStage) else []

    async def _settle(self, current: Candidate, found: list[Judged], rows: list[Example]) -> None:
        """Runs more rows where a new candidate leads `current`, but by too few rows to be kept."""
        search, old = self.search, self._entry(current)
        if not old or self._best(self.judged) is not old:
            return
        new = unproven_leader(found, old, search.scale)
        if new is None:
            return
        rows = rows[: search.affordable_rows(new.candidate.overlay, 2, _MOST_SETTLING_ROWS)]
        if not rows:
            return
        search.progress.begin(f"checking the lead of {new.candidate.name}", 2 * len(rows))
        summaries = await search.measure_all([new.candidate.overlay, current.overlay], rows)
        for entry, more in zip((new, old), summaries, strict=True):
            evidence = search.summarize([*entry.validation.runs, *more.runs])
            self.judged = [e._replace(evidence=evidence) if e is entry else e for e in self.judged]

    def _trimmed(self, candidate: Candidate) -> Candidate:
        """Without the prompts of nodes that no longer run, which would copy rows for nothing."""
        overlay, names = candidate.overlay, self.search.runner.names
        live = [names[node] for node in sorted(self.search.wiring.graph(overlay.edges))]
        tunings = {name: overlay.tunings[name] for name in live if name in overlay.tunings}
        return replace(candidate, overlay=Overlay(edges=overlay.edges, tunings=tunings))

    async def judge(self, candidate: Candidate) -> Judged:
        search = self.search
        if entry := self._entry(candidate):
            return entry
        rows = search.splits.validation or search.splits.train[:50]
        search.progress.begin(f"validating {candidate.name}", len(rows))
        summary = await search.measure(candidate.overlay, rows)
        if not self.judged:
            check_scorable(summary.runs)
        self.judged.append(judge(search, candidate, summary))
        return self.judged[-1]

    async def choose(self) -> Candidate:
        search, locked, in_use = self.search, self.locked, self.locked or self.start
        if locked:
            try:
                with search.budget.allow(search.budget.left.minus(self._test_cost(locked))):
                    await self.judge(locked)
            except BudgetError:
                self.notes.append(
                    "the lock file is kept: the budget left no room to judge it against the rest"
                )
                return self._unjudged(locked)
        # A graph can be kept only if what is left pays for testing it.
        testable = [e for e in self.judged if self._test_cost(e.candidate).fits(search.budget.left)]
        testable = testable or [entry for entry in self.judged if entry is self._entry(in_use)]
        if not testable:
            return self._unjudged(in_use)
        failure = search.evaluator.on_failure
        if all(run.score == failure for entry in testable for run in entry.validation.runs):
            # Cost alone would choose, and drop agents that nothing is known about.
            self.notes.append(f"every graph scored {failure:g} on every validation row")
            known = [e for e in testable if e.candidate.overlay == in_use.overlay]
            testable = [entry for entry in known if entry.allowed] or testable
        self.check_allowed(chosen := best(testable, in_use.overlay, search.scale))
        self._note_unproven(chosen, testable)
        # Where the start is kept, the probabilities that were learned are still worth reading.
        odds = chosen.candidate.odds or next(
            (e.candidate.odds for e in self.judged if e.candidate.odds), None
        )
        return replace(chosen.candidate, odds=odds)

    def _note_unproven(self, chosen: Judged, judged: list[Judged]) -> None:
        """Says why a candidate with a higher score in the table was passed over."""
        scale, kept = self.search.scale, chosen.validation
        if top := unproven_leader(judged, chosen, scale):
            self.notes.append(
                f"`{top.candidate.name}` scored {scale.text(top.validation.score)} against "
                f"{scale.text(kept.score)} on {plural(kept.rows, 'validation row')}, but it costs "
                "more and that lead may be luck, so it was not kept; more rows would settle it"
            )

    def _unjudged(self, candidate: Candidate) -> Candidate:
        """A graph that was never measured can't be said to meet `subject_to`."""
        if self.search.evaluator.target.subject_to:
            message = "the budget left no room to check `subject_to` on the validation rows"
            raise BudgetError(message, "raise the budget; no lock file was written")
        return candidate

    def _test_cost(self, kept: Candidate) -> Amount:
        """The cost of testing it beside the start and the lock file."""
        search, cost, counted = self.search, Amount(), []
        for graph in filter(None, (self.start, self.locked, kept)):
            if graph.overlay not in counted:
                cost = cost.plus(search.cost(search.runner.plan(graph.overlay)))
                counted.append(graph.overlay)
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
