"""Learns which potential edges help. Each step runs a few graphs on one training row.

Drawing and keeping are separate. The *policy* gives the chance that an edge is drawn, and follows
the gradient. The *beliefs* give the chance that an edge should be kept. An inner edge is believed
only once the evidence outweighs its prior, since a useless edge costs calls on every later row.

The learner sees relative scores, from 0 to 1, so no constant depends on a score's units.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Awaitable, Mapping, Sequence

import numpy as np

from swarmlang.ir.overlay import Edge, Tuning
from swarmlang.optimize.edge_space import EdgeSpace, Flags, Floats, Indices, live_edges
from swarmlang.optimize.stages.edges.trials import (
    RowCache,
    Trial,
    TrialRunner,
    advantages,
    gradients,
)
from swarmlang.optimize.study import Study
from swarmlang.runtime.concurrency import gather
from swarmlang.semantics.values import seed_of

LEARNING_RATE = 0.2
"""Adam's step on a logit. Half of it did no better or worse on mock agents."""
EDGES_DRAWN_PER_NODE = 2
"""Inner edges into a node at first, of which half run against the order and are dropped.
With more, their effects on the node are hard to tell apart. With fewer, pairs are rarely drawn."""
GRAPHS_PER_STEP, CALLS_PER_STEP = 4, 56
"""The most graphs that a step draws, and about the most calls that they may take. Graphs of one row
are each other's baseline, but a large swarm learns more from a new row than from another graph."""
STEPS_PER_ROUND, CALLS_PER_ROUND = 16, 256
"""The most steps that run at once, and the most calls of one graph on each of their rows. That is
enough to keep a slow server busy."""
STALENESS = 8
"""The steps of a round can't learn from each other, so a round adds only 1 in this many so far."""
REDRAWS = 16
"""Draws of the output's edges for each graph. They cost CPU, but no call."""
CHARGE_PER_DOUBLING = 0.05
"""Taken off the score each time that a graph's calls double, where edges multiply calls. More such
edges nearly always score a little better, so without a charge the graph grows without end."""
PATHS_BOOSTED, PATH_BOOST = 3, 0.35
"""How many paths are drawn more often, and how far their edges' chances move towards 1. Both are
small, because a boosted path also fixes the order of its nodes and so shuts out other edges."""
MOST_PATHS = 50_000
"""Bounds the memory for paths, whose number grows with the cube of the agents."""


def graphs_per_step(agents: int) -> float:
    """Returns how many graphs a step draws, on average, in a swarm with inner edges."""
    return min(GRAPHS_PER_STEP, CALLS_PER_STEP / max(1, agents))


def round_size(steps_done: int, agents: int, has_inner_edges: bool) -> int:
    """Returns how many steps the next round takes at once.

    With no inner edge, what the agents are asked hardly depends on what has been learned, so
    rounds can be large from the start.
    """
    widest = max(1, CALLS_PER_ROUND // max(1, agents))
    least = 1 if has_inner_edges else STEPS_PER_ROUND // 2
    return min(STEPS_PER_ROUND, widest, least + steps_done // STALENESS)


class EdgeLearner:
    """Takes steps in `round`, and gives the best graph so far in `kept`."""

    def __init__(self, study: Study, tunings: Mapping[str, Tuning]) -> None:
        # This imports torch, which `swarm plan` must not wait for.
        from swarmlang.optimize.stages.edge_policy import EdgePolicy, logit

        self.study, self.steps = study, 0
        self.space = space = EdgeSpace(study.wiring)
        self.inner: Flags = ~space.into_output
        self.beliefs: Floats = space.prior
        """The probability that each edge should be kept."""
        self.shortlist = Shortlist(space)
        has_each_port = np.array([bool(op.each_ports) for op in study.runner.ops])
        self._multiplies_calls: Flags = has_each_port[space.target]
        is_charged = self._multiplies_calls.any() and not study.evaluator.scorer.costs
        self._charge = CHARGE_PER_DOUBLING if is_charged else 0.0
        self._policy = EdgePolicy(self._first_chances(), LEARNING_RATE, momentum=0.0)
        self._paths = PathScores(space)
        self._trials = TrialRunner(study, space, tunings)
        self._prior_log_odds = logit(space.prior).numpy()
        self._gradient_sum, self._gradient_squares = np.zeros((2, len(space)), np.float32)
        self._agents = sum(study.swarm.op(node).calls_model for node in range(space.nodes))
        self._rng = np.random.default_rng(seed_of(study.seed, "edges"))
        self._rows = study.training_rows("edges")

    def _first_chances(self) -> Floats:
        """Returns the priors, raised for inner edges that have none stated and multiply no call."""
        space = self.space
        into_target = np.bincount(space.target, minlength=space.nodes)[space.target]
        raised = np.maximum(space.prior, np.minimum(0.5, EDGES_DRAWN_PER_NODE / into_target))
        is_raised = self.inner & np.isnan(space.stated_prior) & ~self._multiplies_calls
        return np.where(is_raised, raised, space.prior)

    def believed(self, at_least: float = 0.5) -> Flags:
        """Returns the inner edges that are believed this much, with no cycle among them."""
        return self.space.acyclic(self.beliefs, self.inner & (self.beliefs >= at_least))

    def typical(self) -> Flags:
        """Returns the believed edges, and as many that multiply calls as a drawn graph has.

        Such edges tend to help a little each, so together they pay long before one is proven.
        """
        among = np.flatnonzero(self.inner & self._multiplies_calls)
        count = round(float(self._policy.probabilities()[among].sum()) / 2)  # half run backwards
        wanted = self.inner & (self.beliefs >= 0.5)
        wanted[among[np.argsort(-self.beliefs[among], kind="stable")[:count]]] = True
        return self.space.acyclic(self.beliefs, wanted)

    def kept(self, size: int | None = None, inner: Flags | None = None) -> tuple[Edge, ...]:
        """Returns the graph with these inner edges and a shortlist of this size, or the best."""
        size = self.shortlist.best_size() if size is None else size
        on = self._with_shortlist(size, self.typical() if inner is None else inner)
        return live_edges(self.study.wiring, self.space.edges(on))

    def _with_shortlist(self, size: int, inner: Flags) -> Flags:
        on, into_output = inner.copy(), self.space.into_output
        on[into_output] = self.shortlist.chosen(size, self.beliefs[into_output])
        return on

    async def round(self, most: int = STEPS_PER_ROUND) -> list[float]:
        """Takes up to `most` steps at once, so that a slow model is kept busy.

        Returns, for each step, the score of the believed edges with the best shortlist.
        """
        study, output, sizes = self.study, self.space.output, self.shortlist.sizes
        count = min(most, round_size(self.steps, self._agents, bool(self.inner.any())))
        believed, best_size = self.believed(), self.shortlist.best_size()
        rows = {self.steps + 1 + index: RowCache(next(self._rows)) for index in range(count)}
        with study.budget.step():
            steps = await gather([self._run_step(*step, believed) for step in rows.items()])
        study.scale = study.scale.including(s for row in rows.values() for s in row.scores)
        self.steps += count
        scores = []
        for number, found in zip(rows, steps, strict=True):
            scores.append(found[sizes.index(best_size)].scores[output])
            trials = [trial.rescaled(study.scale.relative) for trial in found]
            shortlisted, drawn = trials[: len(sizes)], trials[len(sizes) :]
            self._update([self._charged(trial) for trial in drawn])
            self.shortlist.observe(number, drawn[0], shortlisted)
        return scores

    def _run_step(self, number: int, row: RowCache, believed: Flags) -> Awaitable[list[Trial]]:
        """Runs the believed edges with each size of shortlist, and then the drawn graphs.

        Everything is drawn before anything runs, so timing changes no draw.
        """
        graphs = [self._with_shortlist(size, believed) for size in self.shortlist.sizes]
        runs = [self._trials.run(row, on, on, None) for on in graphs]
        for chances in self._chances(number, believed):
            on, redrawn = self._rng.random(len(chances), np.float32) < chances, None
            if self._trials.can_redraw:
                into_output = chances[self.space.into_output]
                redrawn = self._rng.random((REDRAWS, len(into_output))) < into_output
            runs.append(self._trials.run(row, chances, on, redrawn))
        return gather(runs)

    def _chances(self, number: int, believed: Flags) -> list[Floats]:
        """Returns the edges' chances for each drawn graph of a step.

        The first graph is a baseline for the others: its inner edges are just the believed ones.
        The others each have a random order of the nodes, in which the believed and boosted edges
        run forward.
        """
        space, chances = self.space, self._policy.probabilities()
        baseline = np.where(self.inner, believed, chances)
        boosted = self._paths.best(believed)
        chances[boosted] += PATH_BOOST * (1 - chances[boosted])
        forward = self.study.wiring.admit([*space.edges(believed), *space.edges(boosted)])
        rate = graphs_per_step(self._agents) if self.inner.any() else 0
        count = int(number * rate) - int((number - 1) * rate)
        drawn = [chances * space.forward_edges(forward, self._rng) for _ in range(count)]
        if not drawn and not self._trials.can_redraw:
            drawn = [baseline]  # it takes a second graph to tell the output's edges apart
        return [baseline, *drawn]

    def _charged(self, trial: Trial) -> Trial:
        charge = self._charge * math.log2(1 + trial.calls)
        return trial._replace(scores={node: score - charge for node, score in trial.scores.items()})

    def _update(self, trials: list[Trial]) -> None:
        """Moves the policy, the paths' scores and the beliefs, given one row's drawn graphs."""
        gradient = np.zeros(len(self.space), np.float32)
        for term in gradients(self.space, trials):
            gradient += term
            self._gradient_squares += term**2
        self._gradient_sum += gradient
        self._policy.ascend(gradient)
        self._paths.observe(trials)
        # z² / 2 is the log-likelihood ratio of the effect that was seen against none.
        z = self._gradient_sum / np.sqrt(self._gradient_squares + 1e-12)
        log_odds = (self._prior_log_odds + z * np.abs(z) / 2).clip(-15, 15)  # within float32
        evidence = 1 / (1 + np.exp(-log_odds))
        self.beliefs = np.where(self.inner, evidence, self._policy.probabilities())


class PathScores:
    """Finds the paths of one or two inner edges that have scored well, to be drawn more often.

    Two edges that help only together are rarely both drawn, so each alone looks useless. But the
    few graphs that had both stand out.
    """

    def __init__(self, space: EdgeSpace) -> None:
        self._space = space
        self._totals: dict[tuple[int, ...], tuple[float, int]] = {}
        """By the indices of a path's edges: the sum of its advantages, and their count."""
        self._promising: dict[tuple[int, ...], float] = {}
        """The z-score of each path that is more than one standard error above zero."""
        self._squares = self._count = 0.0

    def observe(self, trials: Sequence[Trial]) -> None:
        """Credits each path in each graph with the advantage of the node that it ends at."""
        space = self._space
        for trial, by_node in zip(trials, advantages(trials), strict=True):
            self._squares += sum(advantage**2 for advantage in by_node.values())
            self._count += len(by_node)
            on, into = np.flatnonzero(trial.on & ~space.into_output), defaultdict(list)
            for edge, source, target in zip(
                on.tolist(), space.source[on].tolist(), space.target[on].tolist(), strict=True
            ):
                into[target].append((edge, source))
            for node, advantage in by_node.items():
                for last, middle in into.get(node, ()):
                    self._add((last,), advantage)
                    for first, _ in into.get(middle, ()):
                        self._add((first, last), advantage)

    def _add(self, path: tuple[int, ...], advantage: float) -> None:
        if path not in self._totals and len(self._totals) >= MOST_PATHS:
            return
        total, count = self._totals.get(path, (0.0, 0))
        total, count = self._totals[path] = total + advantage, count + 1
        # Two imagined draws with no advantage keep one lucky draw from counting for much.
        z = total / math.sqrt(self._squares / self._count * (count + 2) + 1e-12)
        if z > 1:
            self._promising[path] = z
        else:
            self._promising.pop(path, None)

    def best(self, believed: Flags) -> Indices:
        """Returns the edges of the most promising paths that are not yet wholly believed."""
        known = set(np.flatnonzero(believed).tolist())
        unproven = (path for path in self._promising if not known.issuperset(path))
        paths = heapq.nlargest(PATHS_BOOSTED, unproven, key=self._promising.__getitem__)
        return np.array([*dict.fromkeys(edge for path in paths for edge in path)], np.intp)


BY_POLICY = 0
"""In place of a shortlist's size: the edges whose chance is above a half, or else the likeliest."""


class Shortlist:
    """Chooses how many of its sources the output should hear, and which.

    A gradient moves one edge at a time, so it never finds that the best three voters alone beat all
    twelve. Here the sources are ranked by their own scores on the rows so far, and the top 1, 3, 5,
    9, ... are tried on the next row. The sizes are odd so that votes tie less often.
    """

    def __init__(self, space: EdgeSpace) -> None:
        self._output = space.output
        self._sources: list[int] = space.source[space.into_output].tolist()
        odd = (1, *(2**power + 1 for power in range(1, len(self._sources).bit_length())))
        self.sizes = [BY_POLICY, *(size for size in odd if size < len(self._sources))]
        self._by_source: dict[int, _WeightedMean] = defaultdict(_WeightedMean)
        self._by_size = {size: _WeightedMean() for size in self.sizes}

    def chosen(self, size: int, probabilities: Floats) -> Flags:
        """Returns which edges into the output are on. Their `probabilities` break ties."""
        if size == BY_POLICY:
            return probabilities >= min(0.5 + 1e-6, probabilities.max(initial=0))
        own = np.array([self._by_source[source].mean for source in self._sources])
        chosen = np.zeros(len(own), np.bool_)
        chosen[np.lexsort((-probabilities, -own))[:size]] = True
        return chosen

    def observe(self, step: int, baseline: Trial, by_size: Sequence[Trial]) -> None:
        """Records one row. Later steps weigh more, since the inner edges keep changing.

        A source's score is taken against the row's mean, so that easy rows favour nobody.
        """
        scores = {node: s for trial in (baseline, *by_size) for node, s in trial.scores.items()}
        if own := {source: scores[source] for source in self._sources if source in scores}:
            mean = sum(own.values()) / len(own)
            for source, score in own.items():
                self._by_source[source].add(score - mean, weight=step)
        for size, trial in zip(self.sizes, by_size, strict=True):
            self._by_size[size].add(trial.scores[self._output], weight=step)

    def score(self, size: int) -> float:
        """Returns a size's mean score, on rows that had not yet helped to rank the sources."""
        return self._by_size[size].mean

    def best_size(self) -> int:
        return max(self.sizes, key=self.score)


class _WeightedMean:
    def __init__(self) -> None:
        self.mean = self._total = self._weight = 0.0

    def add(self, value: float, weight: float) -> None:
        self._total += weight * value
        self._weight += weight
        self.mean = self._total / self._weight
