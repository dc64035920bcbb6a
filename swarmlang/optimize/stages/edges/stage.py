"""`edges()`: learns which potential edges earn their cost, and proposes graphs from lean to
full.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from swarmlang.diagnostics import BudgetError, plural
from swarmlang.evaluate.statistics import TOLERANCE
from swarmlang.ir.graph import Swarm
from swarmlang.ir.overlay import Edge, Overlay
from swarmlang.ir.target import EdgesStage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.edge_space import EdgeOdds, Flags
from swarmlang.optimize.stages.edges.learner import EdgeLearner
from swarmlang.optimize.stages.edges.pace import (
    PATIENT_CALLS,
    PATIENT_STEPS,
    graphs_per_step,
    patience,
    round_size,
)
from swarmlang.optimize.study import Candidate, Stage, Study

CHECK_EVERY = 8
FEWEST_STEPS = 32
SURE = 0.95


@dataclass
class Edges(Stage):
    settings: EdgesStage
    name = "edges"

    def applies(self, swarm: Swarm) -> bool:
        return any(link.potential for link in swarm.links)

    def estimate(self, outline: Outline) -> Effort:
        wiring, agents = outline.wiring, outline.agents
        among_agents = any(fan.targets & ~(1 << wiring.swarm.output) for fan in wiring.potential)
        # A drawn graph shares some calls with the others of its step.
        each = 1 + 0.7 * graphs_per_step(agents) * among_agents
        patient = min(PATIENT_STEPS, PATIENT_CALLS / (each * agents))
        steps = min(self.settings.steps, patience(outline.budget) * patient)
        if not among_agents:  # a row that comes round again is in the cache
            steps = min(steps, outline.train_rows)
        done = turns = 0
        while done < steps:
            done, turns = done + round_size(done, agents, among_agents), turns + 1
        return Effort(steps * each, turns)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        stage = self.settings
        learner, budget = EdgeLearner(study, current.overlay.tunings), study.budget
        stopping = _Stopping(learner)
        study.progress.begin("edges")
        affordable, is_due = 1.0, False
        with suppress(BudgetError):
            # A round that runs out of budget is wasted, so none may take over half of it.
            while not is_due and affordable >= 1 and learner.steps < stage.steps:
                before, first = budget.used, learner.steps + 1
                scores = await learner.round(
                    int(min(stage.steps - learner.steps, (affordable + 1) / 2))
                )
                for number, score in enumerate(scores, first):
                    beliefs = learner.space.snapshot_at(number, learner.beliefs)
                    study.record("edges", number, score, beliefs)
                    is_due |= stopping.is_due(number, score)
                study.progress.advance(len(scores))
                affordable = len(scores) * budget.left.pays_for(budget.used.minus(before))
        if not is_due and learner.steps < stage.steps:
            study.progress.note(
                f"edges: its share of the budget ended after {plural(learner.steps, 'step')}"
            )
        return _candidates(learner, current)


class _Stopping:
    """Stops once the kept graph has long gained no sure edge that raised its score, or has no
    score left to gain.
    """

    def __init__(self, learner: EdgeLearner) -> None:
        self._learner, self._budget = learner, learner.study.budget
        self._sure: set[Edge] = set()
        self._scores: list[float] = []
        self._best, self._perfect = -math.inf, 0
        self._last_news = (0, self._budget.used.calls)
        self._patience = patience(self._budget.total)

    def is_due(self, number: int, score: float) -> bool:
        learner, calls = self._learner, self._budget.used.calls
        scale = learner.study.scale
        # No graph, drawn or kept, has done better on any row.
        self._perfect = self._perfect + 1 if scale.relative(score) == 1 else 0
        self._scores.append(score)
        if number < FEWEST_STEPS or number % CHECK_EVERY:
            return False
        recent = fmean(self._scores[-2 * CHECK_EVERY :])
        rose, self._best = scale.share(recent - self._best) > TOLERANCE, max(recent, self._best)
        kept = learner.kept(inner=learner.believed(SURE))
        news = {edge for edge in kept if edge.target != learner.space.output} - self._sure
        if news and rose:
            self._sure |= news
            self._last_news = (number, calls)
        waited = max(
            (number - self._last_news[0]) / PATIENT_STEPS,
            (calls - self._last_news[1]) / PATIENT_CALLS,
        )
        return waited >= self._patience or self._perfect >= max(FEWEST_STEPS - 4, number // 2)


def _candidates(learner: EdgeLearner, current: Candidate) -> list[Candidate]:
    """The leanest graph that ties with the best on the training rows, then leaner ones."""
    limited = learner.study.evaluator.target.subject_to is not None
    shortlist, believed = learner.shortlist, learner.believed()
    heard = {
        size: int(shortlist.chosen(size, learner.beliefs[~learner.inner]).sum())
        for size in shortlist.sizes
    }
    top = max(map(shortlist.score, shortlist.sizes))
    close = [size for size in shortlist.sizes if shortlist.score(size) >= top - TOLERANCE]
    best = min(close, key=heard.__getitem__)
    leaner = [
        size
        for size in shortlist.sizes
        if heard[size] < heard[best]
        and (limited or shortlist.score(size) >= shortlist.score(best) - 3 * TOLERANCE)
    ]
    choices = [(best, believed), *((best, fewer) for fewer in _thinned(learner, believed, limited))]
    if learner.draws_do_better:
        choices.insert(0, (best, learner.typical()))
    sure = learner.believed(SURE)
    choices += [
        (size, sure) for size in sorted(leaner, key=heard.__getitem__)[: None if limited else 2]
    ]
    if limited:
        choices += [(size, np.zeros_like(believed)) for size in leaner]
    odds, tunings = EdgeOdds(learner.space, learner.beliefs), current.overlay.tunings
    graphs = dict.fromkeys(learner.kept(size, inner) for size, inner in choices)
    return [
        Candidate(
            f"edges, {plural(len(edges), 'edge')}", Overlay(edges=edges, tunings=tunings), odds
        )
        for edges in graphs
    ]


def _thinned(learner: EdgeLearner, believed: Flags, limited: bool) -> list[Flags]:
    """Only the sure edges between agents, then the likelier half, and under a limit on to none."""
    ranked = np.flatnonzero(believed)[np.argsort(-learner.beliefs[believed], kind="stable")]
    count, thinned = int(learner.believed(SURE).sum()), []
    for _ in range(count.bit_length() + 1 if limited else 2):
        thinned.append(np.zeros_like(believed))
        thinned[-1][ranked[:count]] = True
        count //= 2
    return thinned
