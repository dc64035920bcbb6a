"""What every stage works with: the rows, the budget, and the candidates judged so far."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, Protocol

from swarmlang.data.examples import Example
from swarmlang.data.splits import Splits
from swarmlang.evaluate.evaluator import Evaluator
from swarmlang.evaluate.summary import Scored, Summary
from swarmlang.ir.overlay import UNTUNED, Edge, Overlay, Tuning
from swarmlang.optimize.budgeting import Costing
from swarmlang.runtime.calls.budget import Amount
from swarmlang.runtime.concurrency import gather
from swarmlang.runtime.scheduler import Plan
from swarmlang.semantics.values import seed_of


class Odds(Protocol):
    """The learned probability of each potential edge."""

    def listed(self, kept: Sequence[Edge]) -> tuple[dict[Edge, float], int, float]:
        """The edges worth a line each, and the count and mean probability of the rest."""


@dataclass(frozen=True)
class Candidate:
    name: str
    overlay: Overlay
    odds: Odds | None = None
    best_of: int = 1
    """How many rivals it was picked from on the validation rows, itself included."""

    def tuning(self, node: str) -> Tuning:
        return self.overlay.tunings.get(node, UNTUNED)

    def tuned(self, name: str, changes: Mapping[str, Mapping[str, object]]) -> "Candidate":
        """A new candidate with some fields of some nodes' tunings changed."""
        changed = {node: self.tuning(node).model_copy(update=new) for node, new in changes.items()}
        tunings = {n: t for n, t in (self.overlay.tunings | changed).items() if t != UNTUNED}
        return Candidate(name, Overlay(edges=self.overlay.edges, tunings=tunings), self.odds)


class Step(NamedTuple):
    """One step of a stage, from which reports draw curves and heat maps."""

    stage: str
    number: int
    calls: int
    """Distinct calls that the job had made by then."""
    score: float
    """On the training rows of this step."""
    probabilities: Mapping[Edge, float] | None = None


@dataclass
class Search:
    evaluator: Evaluator
    splits: Splits
    seed: int
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.runner = self.evaluator.runner
        self.swarm, self.wiring = self.runner.swarm, self.runner.wiring
        assert self.evaluator.gateway.budget
        self.budget, self.progress = self.evaluator.gateway.budget, self.evaluator.progress
        models = self.evaluator.gateway.models
        self.costing = Costing(self.wiring, self.evaluator.target, models, self.splits)
        self.scale = self.evaluator.scale
        """The score's range so far. Only finished steps widen it, so timing can't change it."""

    def rng(self, *purpose: object) -> random.Random:
        """A generator of its own for each use, so that one stage's draws don't shift another's."""
        return random.Random(seed_of(self.seed, *purpose))

    def shuffled(self, purpose: str) -> list[Example]:
        return self.rng(purpose).sample(self.splits.train, len(self.splits.train))

    def training_rows(self, purpose: str) -> Iterator[Example]:
        """The training rows without end, in a new order each time round."""
        for epoch in count():
            yield from self.shuffled(f"{purpose} {epoch}")

    async def measure(self, overlay: Overlay, rows: Sequence[Example]) -> Summary:
        """Scores rows as one step of the budget."""
        return (await self.measure_all([overlay], rows))[0]

    async def measure_all(
        self, overlays: Sequence[Overlay], rows: Sequence[Example]
    ) -> list[Summary]:
        """Several at once, since a few rows of one would leave the model idle."""
        plans = map(self.runner.plan, overlays)
        with self.budget.step():
            found = await gather(self.evaluator.score_all(plan, rows, self.seed) for plan in plans)
        return list(map(self.summarize, found))

    def summarize(self, runs: Sequence[Scored]) -> Summary:
        """The summary of a finished step's runs, whose scores also widen the job's scale."""
        summary = Summary.of(runs, self.scale)
        self.scale = summary.scale
        return summary

    def cost(self, plan: Plan) -> Amount:
        """The likely cost of running and scoring one row, with nothing cached."""
        return self.costing.amount(plan.graph, plan.tunings)

    def affordable_rows(self, overlay: Overlay, passes: float, most: int) -> int:
        """How many rows, up to `most`, can be run `passes` times with what is left."""
        cost = self.cost(self.runner.plan(overlay)).times(passes)
        return int(max(0, min(most, self.budget.left.pays_for(cost))))

    def record(
        self,
        stage: str,
        number: int,
        score: float,
        probabilities: Mapping[Edge, float] | None = None,
    ) -> None:
        self.steps.append(Step(stage, number, int(self.budget.used.calls), score, probabilities))
