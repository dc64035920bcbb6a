"""From summed curves to times, speedups and their intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from swarmlang.simulate.curves import MEASURES, crossings
from swarmlang.simulate.dags import Floats
from swarmlang.simulate.entrants import SOLO, Entrant
from swarmlang.simulate.experiment import Experiment, Totals
from swarmlang.simulate.result import ALL, GOALS, HALF, Estimate, Goal, TeamResult
from swarmlang.simulate.streams import stream

_RESAMPLES = 1_000
_FEWEST_SAMPLES = 4  # with fewer, resampling them says nothing


@dataclass(frozen=True)
class Summary:
    """Each entrant's time to each goal: first as measured, then in each bootstrap resample.

    All entrants share the resamples, so the ratio of two of them has an interval too.
    """

    experiment: Experiment
    totals: Mapping[Entrant, Totals]
    times: Mapping[Entrant, Mapping[Goal, Floats]]

    def team(self, entrant: Entrant) -> TeamResult:
        totals = self.totals[entrant]
        means = totals.scores.sum(axis=0) / self.experiment.sample_runs.sum()
        used = np.isfinite(totals.earliest)
        curves = {
            name: tuple(row[used].tolist()) for name, row in zip(MEASURES, means, strict=True)
        }
        exponent = Estimate(None)
        if entrant.agents > 1:
            speedups = self._ratio(SOLO, entrant, HALF)
            with np.errstate(divide="ignore"):
                exponent = self._estimate(np.log(speedups) / math.log(entrant.agents))
        return TeamResult(
            name=entrant.name,
            kind=entrant.kind,
            agents=entrant.agents,
            parts=entrant.parts,
            time_to={goal: self._estimate(self.times[entrant][goal]) for goal in GOALS},
            speedup={goal: self.lead(entrant, SOLO, goal) for goal in GOALS},
            exponent=exponent,
            final_best=curves["best"][-1] if self.experiment.tasks.valued else None,
            times=tuple(totals.latest[used].tolist()),
            curves=curves,
        )

    def lead(self, entrant: Entrant, other: Entrant, goal: Goal) -> Estimate:
        """How many times sooner an entrant reaches the goal than another."""
        return self._estimate(self._ratio(other, entrant, goal))

    def _ratio(self, slower: Entrant, faster: Entrant, goal: Goal) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self.times[slower][goal] / self.times[faster][goal]
        return np.where(np.isfinite(self.times[faster][goal]), ratios, np.nan)

    def _estimate(self, figures: Floats) -> Estimate:
        value, resampled = _finite(figures[0]), figures[1:][~np.isnan(figures[1:])]
        if value is None or not len(resampled):
            return Estimate(value)
        # Plain percentiles are too narrow with few samples; these match Student's t.
        samples = len(self.experiment.sample_runs)
        tail = ndtr(stdtrit(samples - 1, 0.025) * math.sqrt(samples / (samples - 1)))
        low, high = np.quantile(resampled, [tail, 1 - tail], method="nearest")
        return Estimate(value, (_finite(low), _finite(high)))


def summarize(experiment: Experiment, totals: Mapping[Entrant, Totals]) -> Summary:
    samples = len(experiment.sample_runs)
    resamples = _RESAMPLES if samples >= _FEWEST_SAMPLES else 0
    rng = stream(experiment.seed, "bootstrap")
    counts = np.vstack(
        [np.ones(samples), rng.multinomial(samples, [1 / samples] * samples, resamples)]
    )
    weights = counts / (counts @ experiment.sample_runs)[:, np.newaxis]
    times = {entrant: _times(experiment, found, weights) for entrant, found in totals.items()}
    return Summary(experiment, totals, times)


def _times(experiment: Experiment, totals: Totals, weights: Floats) -> dict[Goal, Floats]:
    used = np.isfinite(totals.earliest)
    means = {name: weights @ totals.scores[:, row, used] for row, name in enumerate(MEASURES)}
    times = {
        goal: crossings(means[goal.measure], totals.earliest[used], totals.latest[used], goal.level)
        for goal in GOALS
        if goal != ALL
    }
    # A maximum can't be bootstrapped, so this one has no interval.
    slowest = [totals.finish[family].max() for family in experiment.families]
    return times | {ALL: np.array([np.mean(slowest)])}


def _finite(number: float) -> float | None:
    # Twelve digits drop the rounding that differs between builds of the matrix library.
    return float(f"{number:.12g}") if math.isfinite(number) else None
