"""The `edges()` stage: runs the learner until it stops improving, and proposes what it found."""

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
from swarmlang.optimize.stages.edges.learner import EdgeLearner, graphs_per_step, round_size
from swarmlang.optimize.study import Candidate, Stage, Study
from swarmlang.runtime.calls.budget import Amount

PATIENCE_STEPS, PATIENCE_CALLS = 128, 3_000
"""How long learning goes on with no progress, by whichever count ends first. On mock agents, an
edge that matters takes one or two thousand calls to show."""
FEWEST_STEPS = 32
"""It never stops by itself on fewer rows, since they can't rank the output's sources."""
WINDOW = 16
"""The steps whose mean score tells whether there was progress. It is read twice a window."""
SURE = 0.95
"""The belief from which an edge counts as proven, at the customary level."""
NEAR = 3 * TOLERANCE
"""A shorter list is proposed if it is this near the best on the training rows. One that is further
behind could pass validation only by luck."""


@dataclass
class Edges(Stage):
    """Learns which potential edges earn their cost, and proposes a graph and leaner ones."""

    settings: EdgesStage
    name = "edges"

    def applies(self, swarm: Swarm) -> bool:
        return any(link.potential for link in swarm.links)

    def estimate(self, outline: Outline) -> Effort:
        wiring, agents = outline.wiring, outline.agents
        has_inner = any(fan.targets & ~(1 << wiring.swarm.output) for fan in wiring.potential)
        # On mock agents, 0.7 of a drawn graph's calls are not shared with others of its step.
        runs_per_step = 1 + 0.7 * graphs_per_step(agents) * has_inner
        patience = min(PATIENCE_STEPS, PATIENCE_CALLS / (runs_per_step * agents))
        steps = min(self.settings.steps, _patience_factor(outline.budget) * patience)
        if not has_inner:  # a row that comes round again is in the cache
            steps = min(steps, outline.train_rows)
        done = rounds = 0
        while done < steps:
            done, rounds = done + round_size(done, agents, has_inner), rounds + 1
        return Effort(steps * runs_per_step, rounds)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        learner, most = EdgeLearner(study, current.overlay.tunings), self.settings.steps
        stopping, budget = EarlyStopping(learner), study.budget
        study.progress.begin("edges")
        affordable_steps, should_stop = 1.0, False
        with suppress(BudgetError):
            while not should_stop and affordable_steps >= 1 and learner.steps < most:
                before, first = budget.used, learner.steps + 1
                # A round that runs out of budget is wasted, so none may take over half of it.
                count = int(min(most - learner.steps, (affordable_steps + 1) / 2))
                scores = await learner.round(count)
                for number, score in enumerate(scores, first):
                    beliefs = learner.space.snapshot_at(number, learner.beliefs)
                    study.record("edges", number, score, beliefs)
                    should_stop |= stopping.should_stop(number, score)
                study.progress.advance(len(scores))
                affordable_steps = len(scores) * budget.left.pays_for(budget.used.minus(before))
        if not should_stop and learner.steps < most:
            study.progress.note(
                f"edges: its share of the budget ended after {plural(learner.steps, 'step')}"
            )
        odds, tunings = EdgeOdds(learner.space, learner.beliefs), current.overlay.tunings
        return [
            Candidate(
                f"edges, {plural(len(edges), 'edge')}", Overlay(edges=edges, tunings=tunings), odds
            )
            for edges in graphs_to_validate(learner)
        ]


def _patience_factor(budget: Amount) -> int:
    """Returns 2 for a job with a budget, whose owner has said what may be spent, and else 1."""
    return 2 if any(map(math.isfinite, budget)) else 1


class EarlyStopping:
    """Ends learning after a long time with no progress, or when no score is left to gain.

    Progress is a newly proven inner edge together with a new best mean score. The score alone is
    too noisy to tell, and an edge alone may have helped only a node whose answer changes nothing.
    """

    def __init__(self, learner: EdgeLearner) -> None:
        self._learner, self._budget = learner, learner.study.budget
        self._proven: set[Edge] = set()
        self._scores: list[float] = []
        self._best_mean, self._perfect_streak = -math.inf, 0
        self._progress_step, self._progress_calls = 0, self._budget.used.calls

    def should_stop(self, step: int, score: float) -> bool:
        """Takes note of a step's score, and returns whether learning should end."""
        learner, calls, scale = self._learner, self._budget.used.calls, self._learner.study.scale
        self._scores.append(score)
        # A score is perfect if no graph, drawn or kept, has done better on any row.
        self._perfect_streak = self._perfect_streak + 1 if scale.relative(score) == 1 else 0
        if self._perfect_streak >= max(FEWEST_STEPS, step // 2):
            return True
        if step < FEWEST_STEPS or step % (WINDOW // 2):
            return False
        mean = fmean(self._scores[-WINDOW:])
        kept = learner.kept(inner=learner.believed(SURE))
        proven = {edge for edge in kept if edge.target != learner.space.output}
        if proven - self._proven and scale.share(mean - self._best_mean) > TOLERANCE:
            self._proven |= proven
            self._progress_step, self._progress_calls = step, calls
        self._best_mean = max(mean, self._best_mean)
        waited = max(
            (step - self._progress_step) / PATIENCE_STEPS,
            (calls - self._progress_calls) / PATIENCE_CALLS,
        )
        return waited >= _patience_factor(self._budget.total)


def graphs_to_validate(learner: EdgeLearner) -> list[tuple[Edge, ...]]:
    """Lists the leanest graph that ties with the best on the training rows, then leaner ones.

    Under `subject_to` they go all the way down to one source and no inner edge, whatever they
    score, so that one of them may meet the limit.
    """
    shortlist, into_output = learner.shortlist, learner.beliefs[learner.space.into_output]
    sizes = sorted(shortlist.sizes, key=lambda size: shortlist.chosen(size, into_output).sum())
    top = shortlist.score(shortlist.best_size())
    best = next(size for size in sizes if shortlist.score(size) >= top - TOLERANCE)
    shorter, proven = sizes[: sizes.index(best)], learner.believed(SURE)
    choices = [(best, inner) for inner in (learner.typical(), learner.believed(), proven)]
    if learner.study.evaluator.target.subject_to is None:
        least = shortlist.score(best) - NEAR
        choices += [(size, proven) for size in shorter if shortlist.score(size) >= least]
    else:
        choices += [(best, inner) for inner in _halvings(proven, learner)]
        choices += [(size, inner) for inner in (proven, np.zeros_like(proven)) for size in shorter]
    return list(dict.fromkeys(learner.kept(size, inner) for size, inner in choices))


def _halvings(edges: Flags, learner: EdgeLearner) -> list[Flags]:
    """Lists the likelier half of the edges, the likelier half of those, and so on down to none."""
    ranked, halves = np.flatnonzero(edges)[np.argsort(-learner.beliefs[edges], kind="stable")], []
    while len(ranked):
        ranked = ranked[: len(ranked) // 2]
        halves.append(np.isin(np.arange(len(edges)), ranked))
    return halves
