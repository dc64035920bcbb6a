"""The steps of `edges()`. Each runs a few graphs on one row, and learns all that they can tell.

What is drawn and what is kept are apart. Edges between agents are drawn densely, since one call
then tests several at once; but one is kept only on evidence, since a useless edge costs calls.
"""

import math
from collections.abc import Awaitable, Mapping
from statistics import fmean

import numpy as np

from swarmlang.evaluate.statistics import TOLERANCE
from swarmlang.ir.overlay import Edge, Tuning
from swarmlang.optimize.edge_space import EdgeSpace, Flags, Floats, live_edges
from swarmlang.optimize.stages.edges.credit import Trial, gradients
from swarmlang.optimize.stages.edges.hunches import Hunches
from swarmlang.optimize.stages.edges.pace import MOST_STEPS_AT_ONCE, graphs_per_step, round_size
from swarmlang.optimize.stages.edges.shortlist import Recent, Shortlist
from swarmlang.optimize.stages.edges.trials import Sitting, TrialRunner
from swarmlang.optimize.study import Study
from swarmlang.runtime.concurrency import gather
from swarmlang.semantics.values import seed_of

REDRAWS = 16
LR, OUTPUT_LR = 0.1, 0.2
DENSEST, MOST_HEARD = 0.65, 5
"""An agent is offered each forward edge with this chance at most, and about this many edges."""
HUNCH_PULL = 0.35
CHARGE_PER_DOUBLING = 0.05
"""Where edges multiply calls, more is nearly always a little better, so they must pay their way.

This is a share of the score's range: the learner sees only relative scores, from 0 to 1.
"""


class EdgeLearner:
    def __init__(self, study: Study, tunings: Mapping[str, Tuning]) -> None:
        from swarmlang.optimize.stages.edge_policy import (
            SUREST_PRIOR,
            EdgePolicy,
        )  # it imports torch

        self.study = study
        self.space = space = EdgeSpace(study.wiring)
        self.inner: Flags = ~space.into_output
        self.shortlist = Shortlist(space)
        has_each = np.array([bool(op.each_ports) for op in study.runner.ops])
        self._multiplies: Flags = has_each[space.target]
        charges = self._multiplies.any() and not study.evaluator.scorer.costs
        self._charge = CHARGE_PER_DOUBLING if charges else 0.0
        rates = np.where(space.into_output, OUTPUT_LR, LR)
        self._policy = EdgePolicy(self._first_chances(), rates, momentum=0.0)
        self._lead_of_draws = Recent()
        self._hunches = Hunches(space)
        self._trials = TrialRunner(study, space, tunings)
        prior = space.prior.clip(SUREST_PRIOR, 1 - SUREST_PRIOR)
        self._prior_odds = np.log(prior / (1 - prior))
        self._sum, self._squares = np.zeros((2, len(space)), np.float32)
        self.beliefs: Floats = space.prior
        """The probability that each edge should be kept."""
        self._agents = sum(study.swarm.op(node).calls_model for node in range(space.nodes))
        self._graphs_per_step = graphs_per_step(self._agents) * bool(self.inner.any())
        self.steps = 0
        self._rng = np.random.default_rng(seed_of(study.seed, "edges"))
        self._rows = study.training_rows("edges")

    def _first_chances(self) -> Floats:
        """Dense, except where the spec states a prior or an edge would multiply its target's
        calls.
        """
        space = self.space
        offered = np.bincount(space.target, minlength=space.nodes)[space.target]
        dense = np.maximum(space.prior, np.minimum(DENSEST, MOST_HEARD / offered))
        return np.where(
            self.inner & np.isnan(space.stated_prior) & ~self._multiplies, dense, space.prior
        )

    def believed(self, at_least: float = 0.5) -> Flags:
        """The edges between agents that the evidence is for, with no cycle among them."""
        return self.space.acyclic(self.beliefs, self.inner & (self.beliefs >= at_least))

    @property
    def draws_do_better(self) -> bool:
        """Where many edges each help a little, a drawn graph pays long before any edge is proven.

        Only edges that multiply calls are drawn at the density that the spec asks for.
        """
        return bool(self._multiplies.any()) and self._lead_of_draws.mean > TOLERANCE

    def typical(self) -> Flags:
        """The believed edges, then the likeliest others, up to the size of a drawn graph."""
        among = np.flatnonzero(self.inner)
        usual = round(float(self._policy.probabilities()[among].sum()) / 2)  # half run backwards
        wanted = self.inner & (self.beliefs >= 0.5)
        wanted[among[np.argsort(-self.beliefs[among], kind="stable")[:usual]]] = True
        return self.space.acyclic(self.beliefs, wanted)

    def kept(self, size: int | None = None, inner: Flags | None = None) -> tuple[Edge, ...]:
        """The graph in which the output hears a shortlist of that size: by default, the best."""
        size = self.shortlist.best_first()[0] if size is None else size
        if inner is None:
            inner = self.typical() if self.draws_do_better else self.believed()
        on = self._listening_to(size, inner)
        return live_edges(self.study.wiring, self.space.edges(on))

    def _listening_to(self, size: int, inner: Flags) -> Flags:
        on, into_output = inner.copy(), self.space.into_output
        on[into_output] = self.shortlist.chosen(size, self.beliefs[into_output])
        return on

    async def round(self, most: int = MOST_STEPS_AT_ONCE) -> list[float]:
        """Takes up to `most` steps at once, so that a slow model is kept busy.

        Returns, for each, what the graph that would have been kept scored on its row.
        """
        count = min(most, round_size(self.steps, self._agents, bool(self.inner.any())))
        believed, sizes = self.believed(), self.shortlist.best_first()
        numbers = range(self.steps + 1, self.steps + count + 1)
        study, sittings = self.study, [Sitting(next(self._rows)) for _ in numbers]
        with study.budget.step():
            steps = await gather(
                [self._try(*step, believed, sizes) for step in zip(numbers, sittings, strict=True)]
            )
        study.scale = study.scale.including(s for sitting in sittings for s in sitting.scores)
        self.steps += count
        scores = []
        for number, scored in zip(numbers, steps, strict=True):
            scores.append(scored[-len(sizes)].scores[self.space.output])
            trials = [trial.rescaled(study.scale.relative) for trial in scored]
            drawn, listed = trials[: -len(sizes)], trials[-len(sizes) :]
            self._learn(charged := [self._charged(trial) for trial in drawn])
            steady, *others = (trial.scores[self.space.output] for trial in charged)
            if others:
                self._lead_of_draws.add(number, fmean(others) - steady)
            own = {node: s for trial in (drawn[0], *listed) for node, s in trial.scores.items()}
            by_size = [trial.scores[self.space.output] for trial in listed]
            self.shortlist.observe(number, own, dict(zip(sizes, by_size, strict=True)))
        return scores

    def _try(
        self, number: int, sitting: Sitting, believed: Flags, sizes: list[int]
    ) -> Awaitable[list[Trial]]:
        """One row's drawn graphs, then a graph for each size of shortlist.

        All is drawn before anything runs, so timing changes no draw.
        """
        runs = [
            self._trials.run(sitting, *self._toss(chances))
            for chances in self._chances(number, believed)
        ]
        for size in sizes:
            on = self._listening_to(size, believed)
            runs.append(self._trials.run(sitting, on, on, None))
        return gather(runs)

    def _chances(self, number: int, believed: Flags) -> list[Floats]:
        """For each graph of the step, each edge's chance. The first has just the believed edges."""
        space, chances = self.space, self._policy.probabilities()
        steady = np.where(self.inner, believed, chances)
        hunches = self._hunches.best(believed)
        chances[hunches] += HUNCH_PULL * (1 - chances[hunches])
        honoured = self.study.wiring.admit([*space.edges(believed), *space.edges(hunches)])
        count = min(
            number + 1,
            int(number * self._graphs_per_step) - int((number - 1) * self._graphs_per_step),
        )
        drawn = [chances * space.forward_edges(honoured, self._rng) for _ in range(count)]
        # With no redraws, it takes a second graph to tell the output's edges apart.
        return [steady, *(drawn or [steady] * (not self._trials.can_redraw))]

    def _toss(self, chances: Floats) -> tuple[Floats, Flags, Flags | None]:
        on, redrawn = self._rng.random(len(chances), np.float32) < chances, None
        if self._trials.can_redraw:
            into_output = chances[self.space.into_output]
            redrawn = self._rng.random((REDRAWS, len(into_output))) < into_output
        return chances, on, redrawn

    def _charged(self, trial: Trial) -> Trial:
        charge = self._charge * math.log2(1 + trial.calls)
        return trial._replace(scores={node: score - charge for node, score in trial.scores.items()})

    def _learn(self, trials: list[Trial]) -> None:
        gradient = np.zeros(len(self.space), np.float32)
        for term in gradients(self.space, trials):
            gradient += term
            self._squares += term**2
        self._sum += gradient
        self._policy.ascend(gradient)
        self._hunches.observe(trials)
        # z² / 2 is the log-likelihood ratio of the effect that was seen against none.
        z = self._sum / np.sqrt(self._squares + 1e-12)
        odds = (self._prior_odds + z * np.abs(z) / 2).clip(-15, 15)
        self.beliefs = np.where(self.inner, 1 / (1 + np.exp(-odds)), self._policy.probabilities())
