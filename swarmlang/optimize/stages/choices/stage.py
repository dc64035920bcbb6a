"""`choices()`: runs the search on the training rows, and proposes what it settles on."""

import math
from dataclasses import dataclass, field
from functools import partial

from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, plural
from swarmlang.evaluate.summary import Scored
from swarmlang.ir.graph import Swarm
from swarmlang.ir.target import ChoicesStage, ModelsStage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.goal import meets_limit
from swarmlang.optimize.stages.choices.belief import Combination
from swarmlang.optimize.stages.choices.options import Options
from swarmlang.optimize.stages.choices.search import PRICE, Costs, Goal, Search
from swarmlang.optimize.study import Candidate, Stage, Study
from swarmlang.runtime.concurrency import gather
from swarmlang.semantics.templates import as_template, variables_of
from swarmlang.semantics.values import seed_of

_SURE = 0.99


@dataclass
class Choices(Stage):
    settings: ChoicesStage | ModelsStage
    _spare: list[Example] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.settings.kind

    def applies(self, swarm: Swarm) -> bool:
        return swarm.has_choices

    def estimate(self, outline: Outline) -> Effort:
        swarm = outline.wiring.swarm
        sizes = [len(choice.options) for choice in swarm.choices]
        sizes += [max(1, len(op.models)) for op in swarm.ops_by_path().values()]
        # About one pass over the rows for each option.
        passes = min(math.prod(sizes), 1 + sum(size - 1 for size in sizes), 40)
        return Effort(passes * min(self.settings.rows, outline.train_rows), turns=40)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        self._spare, options = [], Options(study, current)
        if not options:
            return []
        rows = study.shuffled("choices")
        searched = rows[: self.settings.rows]
        shopper = _Shopper(study, options, searched, self.name, await _enough(study, searched))
        await shopper.buy_until_settled()
        search = shopper.search
        found = search.proposals(study.scale)
        self._spare = [row for number, row in enumerate(rows) if number not in shopper.used]
        # The rows that were searched flatter the winner, unless its lead is beyond doubt.
        if search.chance_of_gain(found[0]) >= _SURE:
            self._spare += [rows[number] for number in sorted(shopper.used)]
        return list(map(options.candidate, found))

    def spare_rows(self, study: Study, current: Candidate) -> list[Example]:
        return self._spare


async def _enough(study: Study, rows: list[Example]) -> float | None:
    """The score that `as_good_as` asks for on these rows, or None where it asks for the best."""
    named = study.evaluator.target.as_good_as
    if not isinstance(named, str):
        return named
    if named == "single" or not study.reference:
        return None
    plan = study.reference.plan
    rows = rows[: int(min(len(rows), study.budget.left.pays_for(study.cost(plan)) / 3))]
    study.progress.begin(f"scoring {study.reference.about}", len(rows))
    with study.budget.step():
        runs = await study.evaluator.score_all(plan, rows, study.seed)
    return study.summarize(runs).score if runs else None


class _Shopper:
    """Runs the rows that the search asks for, and tells it what they scored and cost."""

    def __init__(
        self, study: Study, options: Options, rows: list[Example], stage: str, enough: float | None
    ) -> None:
        self._study, self._options, self._rows, self._stage = study, options, rows, stage
        target = study.evaluator.target
        code = target.subject_to and as_template(target.subject_to.code)
        self._limited = sorted({"usd", "calls", "seconds"} & variables_of(code)) if code else []
        self._in_compute = False
        self._paid = 0.0
        self.used: set[int] = set()
        goal = Goal(allows=partial(meets_limit, target) if code else None)
        if target.as_good_as is not None:
            goal = goal._replace(saves=True, tolerance=target.tolerance, enough=enough)
        self.search = Search(options.space(), goal, len(rows), seed_of(study.seed, "choices"))

    async def buy_until_settled(self) -> None:
        study, search, began = self._study, self.search, self._study.budget.used
        study.progress.begin(self._stage)
        room, rounds = math.inf, 0
        try:
            while wanted := search.next_round(study.scale, room):
                if rounds:
                    study.record(self._stage, rounds, search.leading_score)
                await self._buy(wanted)
                # A round that runs out of budget is wasted, so none may take over half of it.
                times = study.budget.left.pays_for(study.budget.used.minus(began))
                room, rounds = times * self._paid / 2 if self._paid else math.inf, rounds + 1
        except BudgetError:
            if not search.total:
                raise
        study.record(self._stage, rounds, search.leading_score)
        if not search.is_settled:
            study.progress.note(
                f"{self._stage}: its share of the budget ended after "
                f"{plural(search.total, 'run')} of a row, before the choice was settled"
            )

    async def _buy(self, wanted: dict[Combination, list[int]]) -> None:
        study = self._study
        plans = [study.runner.plan(self._options.candidate(c).overlay) for c in wanted]
        with study.budget.step():
            found = await gather(
                study.evaluator.score_all(plan, [self._rows[n] for n in numbers], study.seed)
                for plan, numbers in zip(plans, wanted.values(), strict=True)
            )
        summary = study.summarize([run for runs in found for run in runs])
        if not self.search.total:  # this round has given every option a turn
            self._in_compute = bool(summary.compute_per_row) and not summary.usd_per_row
        for (combination, numbers), runs in zip(wanted.items(), found, strict=True):
            self.used.update(numbers)
            for number, run in zip(numbers, runs, strict=True):
                self.search.add(combination, number, run.score, costs := self._costs(run))
                self._paid += costs[PRICE]

    def _costs(self, run: Scored) -> Costs:
        costs = {name: getattr(run, name) or 0.0 for name in self._limited}
        price = run.compute if self._in_compute else self._options.price(run.usd, run.calls)
        return costs | {PRICE: price or 0.0}
