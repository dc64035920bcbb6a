"""One optimization: learn on the training rows, choose on the validation rows, test once."""

import inspect
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from swarmlang import usercode
from swarmlang.data.examples import Example
from swarmlang.data.splits import Splits
from swarmlang.diagnostics import BudgetError, SwarmError, plural
from swarmlang.evaluate.evaluator import Evaluator, check_scorable
from swarmlang.evaluate.summary import Summary
from swarmlang.ir.overlay import Overlay, tunings_of
from swarmlang.optimize import goal
from swarmlang.optimize.budgeting import Allowance, divide
from swarmlang.optimize.controls import best_single
from swarmlang.optimize.cost import dearer_in
from swarmlang.optimize.demonstrations import shared_with_dropped
from swarmlang.optimize.findings import StageGain
from swarmlang.optimize.frontier import Frontier
from swarmlang.optimize.holdout import Holdout
from swarmlang.optimize.result import Optimization
from swarmlang.optimize.selection import (
    Judged,
    best,
    cheapest_as_good,
    is_allowed,
    judge,
    unproven_leader,
    validated_frontier,
)
from swarmlang.optimize.stages.edges.stage import Edges
from swarmlang.optimize.stages.registry import STAGES, stages_of
from swarmlang.optimize.study import Candidate, Reference, Stage, Study, Survey
from swarmlang.runtime.calls.budget import Amount
from swarmlang.semantics.coercion import choice_problem, tuning_problem
from swarmlang.semantics.values import Value

_VALIDATION_PASSES = 2
_MOST_SETTLING_ROWS = 100
_PILOT_ROWS = 3
_CHANCE_TO_KEEP_LOCK = 0.05


async def optimize(
    evaluator: Evaluator, splits: Splits, seed: int, locked: Candidate | None = None
) -> Optimization:
    """Runs the stages, chooses a graph, and tests it.

    `locked` is what a valid lock file holds, so that a worse run never replaces it.
    """
    study = Study(evaluator, splits.train, splits.validation, seed)
    start = Candidate("start", study.wiring.start())
    stages = stages_of(evaluator.target, study.swarm, study.runner.services.folder)
    allowance = divide(study.costing, splits, len(stages), study.budget.total)
    if math.isfinite(study.budget.total.usd):
        pilot = await study.measure(start, (study.validation or study.train)[:_PILOT_ROWS])
        study.costing.calibrate(study.wiring.graph(start.overlay.edges), pilot.usd_per_row)
        allowance = divide(study.costing, splits, len(stages), study.budget.total)
    study.validation = study.validation[: allowance.validation_rows]
    job = _Job(study, allowance, start, locked, len(splits.test))
    kept = await job.learn(stages)
    if study.validation:
        kept = await job.choose()
    elif study.evaluator.target.subject_to and not (kept.survey and kept.survey.allowed):
        job.check_allowed(await job.judge(kept))
    if isinstance(evaluator.target.as_good_as, str) and not study.reference:
        study.reference = await best_single(study, {})
    if kept.overlay == start.overlay:
        kept = replace(kept, name=start.name)
    study.focus(kept)
    holdout = Holdout(study, splits.test)
    outputs = job.outputs(kept)
    previous = locked.overlay if locked else None
    await holdout.run(kept.overlay, start.overlay, previous, outputs, job.single)
    there = {"start": start, "previous": locked, "single": None}
    gateway, scale = study.evaluator.gateway, study.scale
    return Optimization(
        swarm=study.swarm.name,
        kept=kept,
        # Early summaries knew less of the score's range, on which their intervals depend.
        tested={
            name: tested._replace(summary=Summary.of(tested.summary.runs, scale))
            for name, tested in holdout.tested.items()
        },
        same_as=holdout.same_as,
        dropped=holdout.dropped,
        over_limit=[
            name
            for name, graph in there.items()
            if name in holdout.tested and not job.is_allowed(graph, holdout.tested[name].summary)
        ],
        judged=[e._replace(validation=Summary.of(e.validation.runs, scale)) for e in job.judged],
        frontiers=job.frontiers(kept),
        gains=job.gains if kept.name not in ("start", "lock file") else [],
        as_good_as=evaluator.target.as_good_as,
        tolerance=job.tolerance * scale.width,
        job_usd=study.budget.used.usd,
        scale=scale,
        steps=study.steps,
        spent=gateway.ledger.spent,
        validated=bool(study.validation),
        held_out=splits.held_out,
        data=splits.digest(),
        notes=job.notes + holdout.notes,
    )


class _Job:
    """Validates what the stages propose, and chooses among all of it."""

    def __init__(
        self,
        study: Study,
        allowance: Allowance,
        start: Candidate,
        locked: Candidate | None,
        test_rows: int,
    ) -> None:
        self.study, self.allowance, self._test_rows = study, allowance, test_rows
        self.start, self.locked = start, locked
        self.judged: list[Judged] = []
        self.notes: list[str] = []
        self.gains: list[StageGain] = []
        self.surveyed: Candidate | None = None
        """The choice of a stage that decides, which later candidates must beat."""
        self.single: Reference | None = None

    @property
    def tolerance(self) -> float:
        return goal.tolerance(self.study.evaluator.target, self.study.scale)

    def _best(self, judged: list[Judged]) -> Judged:
        """The choice while learning, which is the same whatever a lock file holds."""
        in_use = self.surveyed or self.start
        return best(judged, in_use.overlay, self.study.scale, self.tolerance)

    def frontiers(self, kept: Candidate) -> list[Frontier]:
        """That of the survey, if there was one, and that of the validation rows where it adds to it."""
        surveyed = self.surveyed
        if surveyed and surveyed.survey and surveyed.overlay == kept.overlay:
            return [surveyed.survey.frontier]
        found = [validated_frontier(self.study, self.judged, kept.overlay)] if self.judged else []
        if surveyed and surveyed.survey:
            points = [point._replace(is_kept=False) for point in surveyed.survey.frontier.points]
            found.insert(0, surveyed.survey.frontier._replace(points=points))
        return found

    def _entry(self, candidate: Candidate) -> Judged | None:
        return next((e for e in self.judged if e.candidate.overlay == candidate.overlay), None)

    def outputs(self, candidate: Candidate) -> list[Value]:
        """What the candidate answered when it was judged."""
        entry = self._entry(candidate)
        return [run.output for run in entry.validation.runs] if entry else []

    def is_allowed(self, candidate: Candidate | None, tested: Summary) -> bool:
        """Whether it meets `subject_to`: as it was judged, or else on the test rows."""
        entry = candidate and self._entry(candidate)
        return entry.allowed if entry else is_allowed(tested, self.study.evaluator.target)

    async def learn(self, stages: list[Stage]) -> Candidate:
        study, budget, current = self.study, self.study.budget, self.start
        with budget.allow(budget.total.minus(self.allowance.testing)):
            if study.validation and not (stages and stages[0].decides):
                with suppress(BudgetError):
                    await self.judge(self.start)
            for index, stage in enumerate(stages):
                with budget.allow(budget.left.times(1 / (len(stages) - index))):
                    current = await self._stage(stage, current)
            edges = next((stage for stage in stages if isinstance(stage, Edges)), None)
            deciding = next((stage for stage in stages if stage.decides), None)
            if study.evaluator.target.stages is None and study.validation:
                with suppress(BudgetError):
                    if deciding and self.surveyed and current.overlay != self.surveyed.overlay:
                        current = await self._stage(deciding, self._all_taught(current))
                    elif edges and not deciding:
                        current = await self._second_look(edges, current)
        return current

    def _all_taught(self, current: Candidate) -> Candidate:
        """Better prompts change who is worth asking, so the dropped agents get them too."""
        self.study.focus(current)
        tunings = shared_with_dropped(self.study, current.overlay)
        return replace(current, overlay=current.overlay.model_copy(update={"tunings": tunings}))

    async def _second_look(self, edges: Stage, current: Candidate) -> Candidate:
        """Agents that were no use untaught may help once taught. If so, edges are learned again."""
        self.study.focus(current)
        study, tunings = self.study, shared_with_dropped(self.study, current.overlay)
        taught = study.wiring.start().model_copy(update={"tunings": tunings})
        team = self._trimmed(Candidate("demos, for the spec's own edges", taught))
        if not self.judged or team.overlay.tunings.keys() <= current.overlay.tunings.keys():
            return current
        study.progress.begin("validating the dropped agents", len(study.validation))
        summary = await study.measure(team, study.validation)
        gain, (low, high) = summary.gain_over(self._best(self.judged).validation)
        # Learning edges again is dear, so the team must lead by a standard error.
        if gain <= (high - low) / 4:
            return current
        await self.judge(team)
        return await self._stage(edges, Candidate(team.name, taught))

    async def _stage(self, stage: Stage, current: Candidate) -> Candidate:
        study, left = self.study, self.study.budget.left
        study.focus(current)
        if not stage.applies(study.swarm):  # it may apply only under other options
            return current
        judging = self.allowance.row.times(_VALIDATION_PASSES * len(study.validation))
        with study.budget.allow(
            Amount(*(max(have / 2, have - need) for have, need in zip(left, judging, strict=True)))
        ):
            found = await self._proposals(stage, current)
        if found and found[0].survey:
            return await self._adopt(stage, found[0], found[0].survey)
        if not study.validation:
            return found[0] if found else current
        if not self.judged:
            with suppress(BudgetError):
                await self.judge(current)
        before = len(self.judged)
        try:
            for candidate in found:
                await self.judge(candidate)
            await self._settle(current, self.judged[before:], stage.spare_rows(study, current))
        except BudgetError:
            self.notes.append(f"the budget ran out before all that {stage.name}() found was judged")
        if not stage.keeps_ties and before:
            bar = self._best(self.judged[:before]).validation.score
            self.judged[before:] = [
                entry
                for entry in self.judged[before:]
                if study.scale.share(entry.validation.score - bar) > 0
            ]
        if not self.judged:
            return current
        old, new = self._entry(current), self._best(self.judged)
        if old and new is not old:
            self.gains.append(StageGain(stage.name, new.validation.score - old.validation.score))
        return new.candidate

    async def _adopt(self, stage: Stage, candidate: Candidate, survey: Survey) -> Candidate:
        """Takes the choice of a stage that decides, unless its earlier choice was the better."""
        earlier = self.surveyed and self.surveyed.survey
        if earlier and self.judged and survey.merit <= earlier.merit:
            return self._best(self.judged).candidate
        self.surveyed, self.judged, self.single = candidate, [], self.single or survey.single
        self.gains.append(StageGain(stage.name, survey.gain))
        if self.study.validation:
            with suppress(BudgetError):
                await self.judge(candidate)
        return candidate

    async def _proposals(self, stage: Stage, current: Candidate) -> list[Candidate]:
        """What a stage proposes, checked so that nothing is paid for a candidate that can't run."""
        study, file = self.study, Path(inspect.getfile(type(stage))).name
        try:
            found = list(await stage.propose(study, current))
            for candidate in found:
                if problem := choice_problem(candidate.overlay.choices, study.swarm):
                    raise SwarmError(f"{stage.name} proposed `{candidate.name}`, but {problem}")
                ops = study.wiring.under(candidate.overlay.choices).swarm.ops_by_path()
                for node, tuning in candidate.overlay.tunings.items():
                    if problem := tuning_problem(node, tuning, ops):
                        raise SwarmError(f"{stage.name} proposed `{candidate.name}`, but {problem}")
        except BudgetError:
            self.notes.append(
                f"{stage.name}() ran out of its share of the budget, and found nothing"
            )
            return []
        except Exception as error:
            if isinstance(error, SwarmError) or type(stage) in STAGES.values():
                raise
            cause = usercode.explain(error, file)
            raise SwarmError(f"the stage {stage.name} failed", cause=cause) from error
        return list(map(self._trimmed, found))

    async def _settle(self, current: Candidate, found: list[Judged], rows: list[Example]) -> None:
        """Runs more rows where a new candidate leads `current`, but by too few rows to be kept."""
        study, old = self.study, self._entry(current)
        if not old or self._best(self.judged) is not old:
            return
        new = unproven_leader(found, old, study.scale, self.tolerance)
        if new is None:
            return
        rows = rows[: study.affordable_rows(new.candidate, 2, _MOST_SETTLING_ROWS)]
        if not rows:
            return
        study.progress.begin(f"checking the lead of {new.candidate.name}", 2 * len(rows))
        summaries = await study.measure_all([new.candidate, current], rows)
        for entry, more in zip((new, old), summaries, strict=True):
            evidence = study.summarize([*entry.validation.runs, *more.runs])
            self.judged = [e._replace(evidence=evidence) if e is entry else e for e in self.judged]

    def _trimmed(self, candidate: Candidate) -> Candidate:
        """The candidate without edges that close a cycle, or tunings of nodes that don't run."""
        wiring, names = self.study.wiring.under(candidate.overlay.choices), self.study.runner.names
        edges = wiring.admit(candidate.overlay.edges)
        live = [names[node] for node in sorted(wiring.graph(edges))]
        tunings = tunings_of(candidate.overlay.tunings, live)
        overlay = Overlay(edges=edges, tunings=tunings, choices=wiring.settled_choices())
        return replace(candidate, overlay=overlay)

    async def judge(self, candidate: Candidate) -> Judged:
        study = self.study
        if entry := self._entry(candidate):
            return entry
        rows = study.validation or study.train[:50]
        study.progress.begin(f"validating {candidate.name}", len(rows))
        summary = await study.measure(candidate, rows)
        if not self.judged:
            study.evaluator.check_answered(rows)
            check_scorable(summary.runs)
        self.judged.append(judge(study, candidate, summary))
        return self.judged[-1]

    async def choose(self) -> Candidate:
        study, locked, target = self.study, self.locked, self.study.evaluator.target
        in_use = locked or self.surveyed or self.start
        if self.surveyed and not self.judged and not locked:
            return self._unjudged(self.surveyed)
        if not self.judged:
            with suppress(BudgetError), study.budget.allow(self._room_to_judge(in_use)):
                await self.judge(self.surveyed or self.start)
        if locked:
            try:
                with study.budget.allow(self._room_to_judge(locked)):
                    await self.judge(locked)
            except BudgetError:
                self.notes.append(
                    "the lock file is kept: the budget left no room to judge it against the rest"
                )
                return self._unjudged(locked)
        if self.surveyed and goal.is_about_cost(target):
            in_use = self.surveyed
            self._pass_over_lock_file(in_use)
        # A graph can be kept only if what is left pays for testing it.
        testable = [e for e in self.judged if self._test_cost(e.candidate).fits(study.budget.left)]
        testable = testable or [entry for entry in self.judged if entry is self._entry(in_use)]
        if not testable:
            return self._unjudged(in_use)
        failure = study.evaluator.on_failure
        if all(run.score == failure for entry in testable for run in entry.validation.runs):
            # Cost alone would choose, and drop agents that nothing is known about.
            self.notes.append(f"every graph scored {failure:g} on every validation row")
            known = [e for e in testable if e.candidate.overlay == in_use.overlay]
            testable = [entry for entry in known if entry.allowed] or testable
        chosen = best(testable, in_use.overlay, study.scale, self.tolerance)
        if target.as_good_as is None:
            self._note_unproven(chosen, testable)
        elif cheapest := await self._cheapest_as_good(testable, chosen):
            chosen = cheapest
        self.check_allowed(chosen)
        # Where the start is kept, the probabilities that were learned are still worth reading.
        odds = chosen.candidate.odds or next(
            (e.candidate.odds for e in self.judged if e.candidate.odds), None
        )
        return replace(chosen.candidate, odds=odds)

    def _room_to_judge(self, candidate: Candidate) -> Amount:
        return self.study.budget.left.minus(self._test_cost(candidate))

    def _pass_over_lock_file(self, surveyed: Candidate) -> None:
        """A lock file may have been made for another goal. So it stays in the running only if it
        is clearly better, and no dearer, than what was chosen for this one.
        """
        old, new = self.locked and self._entry(self.locked), self._entry(surveyed)
        if not old or not new or old is new:
            return
        is_better = old.validation.chance_of_lead(new.validation) < _CHANCE_TO_KEEP_LOCK
        if dearer_in(old.cost, new.cost) or not is_better:
            self.judged = [entry for entry in self.judged if entry is not old]

    async def _cheapest_as_good(self, judged: list[Judged], top: Judged) -> Judged | None:
        """The cheapest candidate that meets `as_good_as`. `top` is the one with the best score."""
        study, named = self.study, self.study.evaluator.target.as_good_as
        if self.surveyed and (entry := self._entry(self.surveyed)):
            # The survey has spent the tolerance already, on more rows than these.
            reaches = self.surveyed.survey and self.surveyed.survey.is_as_good
            bar, reference = entry.validation.score, entry.validation
            return cheapest_as_good(judged, bar, reference, study.scale) if reaches else None
        slack = self.tolerance * study.scale.width
        if not isinstance(named, str):
            return cheapest_as_good(judged, float(named or 0) - slack, None, study.scale)
        with study.budget.allow(self._room_to_judge(top.candidate)):
            # A swarm with no agent that can answer alone is held to its own best version.
            study.reference = study.reference or await best_single(study, {})
            own = Reference(top.candidate.name, study.runner.plan(top.candidate.overlay))
            plan = (study.reference or own).plan
            study.reference = study.reference or own
            with study.budget.step():
                runs = await study.evaluator.score_all(plan, study.validation, study.seed)
        reference = study.summarize(runs)
        for entry in judged:  # the reference itself is as good for certain
            if study.what_runs(study.runner.plan(entry.candidate.overlay)) == study.what_runs(plan):
                reference = entry.validation
        return cheapest_as_good(judged, reference.score - slack, reference, study.scale)

    def _note_unproven(self, chosen: Judged, judged: list[Judged]) -> None:
        """Says why a candidate with a higher score in the table was passed over."""
        scale, kept = self.study.scale, chosen.validation
        if top := unproven_leader(judged, chosen, scale, self.tolerance):
            self.notes.append(
                f"`{top.candidate.name}` scored {scale.text(top.validation.score)} against "
                f"{scale.text(kept.score)} on {plural(kept.rows, 'validation row')}, but it costs "
                "more and that lead may be luck, so it was not kept; more rows would settle it"
            )

    def _unjudged(self, candidate: Candidate) -> Candidate:
        """A graph that was never measured can't be said to meet `subject_to`."""
        if self.study.evaluator.target.subject_to and not (
            candidate.survey and candidate.survey.allowed
        ):
            message = "the budget left no room to check `subject_to` on the validation rows"
            raise BudgetError(message, "raise the budget; no lock file was written")
        return candidate

    def _test_cost(self, kept: Candidate) -> Amount:
        """The cost of testing it beside the start and the lock file."""
        study, cost, counted = self.study, Amount(), []
        # Where the goal is a cost, a dear start is tested on only a few rows.
        start = None if goal.is_about_cost(study.evaluator.target) else self.start
        for graph in filter(None, (start, self.locked, kept)):
            if graph.overlay not in counted:
                cost = cost.plus(study.cost(study.runner.plan(graph.overlay)))
                counted.append(graph.overlay)
        return cost.times(self._test_rows)

    def check_allowed(self, entry: Judged) -> None:
        if not entry.allowed:
            target, summary = self.study.evaluator.target, entry.validation
            assert target.subject_to
            usd = "" if summary.usd_per_row is None else f", ${summary.usd_per_row:.2g}"
            raise SwarmError(
                f"no graph that was found meets "
                f"`subject_to = {{{{ {target.subject_to.code} }}}}`; the cheapest "
                f"takes {summary.calls_per_row:.3g} calls{usd} and "
                f"{summary.seconds_per_row:.2g} s a row",
                "loosen the limit, or make more edges potential; no lock file was written",
            )
