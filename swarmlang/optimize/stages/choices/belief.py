"""A Gaussian model of what every combination of options would score, from the rows bought so far.

A row's score is the sum of an effect for each option, for each pair of options and for the whole
combination, and of the row's own difficulty, by itself and with each option. How large each kind of
effect is, is learned. So one combination's rows inform all that share an option with it, as far as
options have been seen to act alone.

Rows differ in *weight*. On one that every combination gets right, or wrong, all those effects
vanish, and on one that divides them they are large. A row of weight 2 is worth two average rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Combination = tuple[int, ...]
"""An option for each choice, by its index."""

MOST_OWN_VARIANCES = 8
"""With more choices than this, they are taken to matter alike."""
_ROW_FACTORS = 24
"""The most ways in which a row's luck may be shared among combinations."""
_SHARED_LUCK = (0.1, 0.3, 1.0, 3.0)
"""How many times a row's luck with the options may outweigh its luck with the combination."""
_NOISE, _NOISE_ROWS = 0.06, 8
"""A first guess at the variance of that luck, for a score from 0 to 1, and the rows it is worth."""
_WEIGHT_DOUBT = 5
"""A row is taken to be of average weight as firmly as this many scores of it would show."""
_OPTIONS, _PAIRS, _WHOLE = 0.012, 0.002, 0.001
_DOUBT = 1.2
"""How far the logarithm of a variance is expected to be from its first guess."""
_CAUTION = 1.0
"""By how many standard errors each variance is raised."""
_COST_OPTIONS, _COST_WHOLE, _COST_ROWS = 2.0, 0.1, 0.3


@dataclass(frozen=True)
class Likeness:
    """How the options of the choices resemble each other, before any has run."""

    ranks: Sequence[Floats | None]
    """For a choice of numbers, each option's place from 0 to 1. Near ones tend to score alike."""
    families: Sequence[int]
    """Equal for choices with the same options, such as one list of models on many nodes."""


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats
    """The part of the doubt that buying every row would remove."""
    whole_covariance: Floats


class Terms:
    """For some combinations, which pairs of them share each kind of effect."""

    def __init__(self, combinations: Sequence[Combination], likeness: Likeness) -> None:
        options = np.array(combinations)
        size, count = options.shape
        groups = [
            np.zeros((size, size)) for _ in range(count if count <= MOST_OWN_VARIANCES else 1)
        ]
        shared = np.zeros((size, size))
        for index, (column, ranks) in enumerate(zip(options.T, likeness.ranks, strict=True)):
            shared += (same := column[:, None] == column)
            if ranks is not None:
                near = np.exp(-(((ranks[column, None] - ranks[column]) / 0.4) ** 2))
                same = 0.25 * same + 0.75 * near
            groups[index % len(groups)] += same
        self.options: Floats = shared / count
        self.effects = [group * len(groups) / count for group in groups]
        self.guesses = [_OPTIONS / len(groups)] * len(groups)
        for family in set(likeness.families):
            own = options[:, np.equal(likeness.families, family)]
            if own.shape[1] > 2:
                uses = (own[:, :, None] == np.arange(own.max() + 1)).mean(axis=1)
                self.effects.append(uses @ uses.T)
                self.guesses.append(_OPTIONS)
        if count > 2:
            self.effects.append(shared * (shared - 1) / (count * (count - 1)))
            self.guesses.append(_PAIRS)
        self.effects.append(np.eye(size))
        self.guesses.append(_WHOLE if count > 2 else _WHOLE + _PAIRS)

    def prior(self, variances: Floats) -> Floats:
        """The covariance of the combinations' mean scores before any row is seen."""
        found: Floats = np.tensordot(variances, self.effects, 1)
        return found

    @cached_property
    def factors(self) -> Floats:
        """A few columns whose products give `options`, as nearly as so few can."""
        sizes, directions = np.linalg.eigh(self.options)
        main = np.flatnonzero(sizes > (sizes[:-_ROW_FACTORS].max(initial=0) + 1e-6))
        found: Floats = directions[:, main] * np.sqrt(sizes[main])
        return found


class Luck:
    """The covariance of the scores that were seen on each row, in a form that is cheap to invert.

    A row's own difficulty is left free, so only the differences on a row count.
    """

    def __init__(self, terms: Terms, seen: Flags, shared: float) -> None:
        self._seen = seen
        self._factors = np.column_stack([np.full(seen.shape[1], 30.0), terms.factors * shared**0.5])
        count = self._factors.shape[1]
        products = (self._factors[:, :, None] * self._factors[:, None]).reshape(-1, count**2)
        roots = np.linalg.cholesky((seen @ products).reshape(-1, count, count) + np.eye(count))
        self.log_size = 2 * float(np.log(np.diagonal(roots, axis1=1, axis2=2)).sum())
        self._loads = (np.linalg.inv(roots) @ self._factors.T) * seen[:, None]

    def solve(self, table: Floats) -> Floats:
        """Each row of `table`, divided by that row's covariance."""
        shared = (self._loads @ table[:, :, None]).transpose(0, 2, 1) @ self._loads
        found: Floats = table * self._seen - shared[:, 0]
        return found

    def precision(self, weights: Floats) -> Floats:
        """How much all the rows together tell of the combinations' means."""
        loads = (self._loads * np.sqrt(weights)[:, None, None]).reshape(-1, self._seen.shape[1])
        found: Floats = np.diag(weights @ self._seen) - loads.T @ loads
        return found


class Belief:
    """What has been learned of the score's make-up. Each `update` starts from the one before."""

    def __init__(self, rows: int) -> None:
        self.weights: Floats = np.ones(rows)
        self.noise, self.shared = _NOISE, 0.3
        self._variances: Floats | None = None
        self._fitted_at = 0

    def update(self, terms: Terms, table: Floats) -> Gaussian:
        """What is known of the combinations' mean scores.

        `table` has a line for each row, with scores from 0 to 1 and NaN where none was bought.
        """
        used = np.flatnonzero(~np.isnan(table).all(axis=1))
        seen, scores = ~np.isnan(table[used]), np.nan_to_num(table[used])
        scores = (scores - scores.sum(axis=1, keepdims=True) / seen.sum(axis=1)[:, None]) * seen
        weights, luck = self.weights[used], Luck(terms, seen, self.shared)
        pull = luck.solve(scores).sum(axis=0)
        if self._variances is None:
            self._variances = np.array(terms.guesses)
        prior, precision = terms.prior(self._variances), luck.precision(weights)
        means = _posterior(prior, precision / self.noise) @ pull / self.noise
        errors = (scores - weights[:, None] * means) * seen
        if is_due := seen.sum() > 1.25 * self._fitted_at:
            self._fitted_at = int(seen.sum())
            luck = self._fit_luck(terms, seen, errors / np.sqrt(weights)[:, None])
        squares, freedom = (errors * luck.solve(errors)).sum(axis=1), seen.sum(axis=1) - 1
        self.noise = (squares.sum() + _NOISE * _NOISE_ROWS) / (freedom @ weights + _NOISE_ROWS)
        weights = (_WEIGHT_DOUBT + squares / self.noise) / (_WEIGHT_DOUBT + freedom)
        self.weights[used] = weights = (weights / weights.mean()).round(6)
        pull = luck.solve(scores).sum(axis=0) / self.noise
        precision = luck.precision(weights) / self.noise
        if is_due:
            self._variances = _likeliest_variances(terms, precision, pull)
        prior = terms.prior(self._variances)
        now = _posterior(prior, precision)
        whole = Luck(terms, np.ones((1, len(prior)), np.bool_), self.shared)
        at_last = _posterior(prior, whole.precision(np.array([len(table) / self.noise])))
        means = now @ pull
        levels = np.nanmean(table[used] - weights[:, None] * means, axis=1)
        spread = (levels.var() * len(used) + 0.25) / len(used)
        # The level is known from the rows, however the effects are shared out.
        usual = (weights / seen.sum(axis=1)) @ seen / len(used)
        around = np.eye(len(prior)) - usual
        removable = around @ (now - at_last) @ around.T + spread * (1 / len(used) - 1 / len(table))
        return Gaussian(levels.mean() + means, removable, now)

    def _fit_luck(self, terms: Terms, seen: Flags, errors: Floats) -> Luck:
        """Finds how far combinations with an option in common do alike on a row."""
        freedom, found = seen.sum() - len(seen) + _NOISE_ROWS, {}
        for shared in _SHARED_LUCK:
            luck = Luck(terms, seen, shared)
            squares = (errors * luck.solve(errors)).sum() + _NOISE * _NOISE_ROWS
            found[round(luck.log_size + freedom * np.log(squares), 3), shared] = luck
        _, self.shared = best = min(found)
        return found[best]


def _posterior(prior: Floats, precision: Floats) -> Floats:
    solved = np.linalg.solve(np.eye(len(prior)) + prior @ precision, prior)
    return np.asarray(solved + solved.T, np.float64) / 2


def _likeliest_variances(terms: Terms, precision: Floats, pull: Floats) -> Floats:
    """How large each kind of effect is, on the high side while that is in doubt.

    A search that took an effect for too small would stop before it found out.
    """
    from scipy.optimize import minimize  # slow to import, and `swarm plan` imports every stage

    tried = np.flatnonzero(np.diag(precision) > 0)
    precision, pull = precision[np.ix_(tried, tried)], pull[tried]
    effects, guesses = np.array(terms.effects)[:, tried][:, :, tried], np.log(terms.guesses)

    def misfit(logs: Floats) -> tuple[float, Floats]:
        prior, surprise = np.tensordot(np.exp(logs), effects, 1), (logs - guesses) / _DOUBT
        scaled = np.eye(len(pull)) + precision @ prior
        solved = np.linalg.solve(scaled, np.column_stack([pull, precision]))
        weights, inverse = solved[:, 0], solved[:, 1:]
        found = np.linalg.slogdet(scaled)[1] - pull @ prior @ weights + surprise @ surprise
        slopes = np.tensordot(effects, inverse - np.outer(weights, weights), 2)
        return float(found) / 2, np.exp(logs) * slopes / 2 + surprise / _DOUBT

    bounds = [(-12.0, 6.0)] * len(guesses)
    logs = minimize(misfit, guesses, jac=True, method="L-BFGS-B", bounds=bounds).x
    sized = np.exp(logs)[:, None, None] * effects
    shares = np.linalg.solve(np.eye(len(pull)) + precision @ sized.sum(axis=0), precision) @ sized
    logs += _CAUTION / np.sqrt(np.einsum("kij,kji->k", shares, shares) / 2 + _DOUBT**-2)
    # Rounded, so that the last digits of one machine's arithmetic change no purchase.
    variances: Floats = np.exp(logs.round(1))
    return variances


def mean_costs(terms: Terms, guessed: Floats, table: Floats) -> tuple[Floats, Floats]:
    """Each combination's likely mean cost of a row, and the doubt in its logarithm.

    `table` has a line for each row, with NaN where none was bought. It corrects what was `guessed`.
    """
    rows, tried = len(table), np.flatnonzero(~np.isnan(table).all(axis=0))
    table = table[~np.isnan(table).all(axis=1)][:, tried]
    highest, lowest = np.nanmax(table, axis=0), np.nanmin(table, axis=0)
    if not highest.any() and not guessed.any():
        return np.zeros(len(guessed)), np.zeros(len(guessed))
    floor = 1e-3 * (np.nanmean(table, axis=0).max() or guessed.max())
    table, counts = table + floor, (~np.isnan(table)).sum(axis=0)
    # A long row costs more for all, and each combination has run on rows of its own.
    lengths = np.nanmean(table / np.nanmean(table, axis=0), axis=1)
    lengths = np.where(np.isnan(table), np.nan, lengths[:, None] / lengths.mean())
    means = np.nansum(table, axis=0) / np.nansum(lengths, axis=0)
    spread = (_COST_ROWS + np.nansum((table / means - 1) ** 2)) / (1 + counts.sum())
    base = np.log(guessed + (1e-3 * guessed.max() or 1.0))
    errors = np.log(means) - base[tried]
    size = (_COST_OPTIONS + 2 * errors.var() * len(tried)) / (1 + len(tried))
    prior = 1 + size * (terms.options + _COST_WHOLE * np.eye(len(guessed)))
    noise = np.diag(spread * (1 / counts - 1 / rows) + 1e-12)
    gain = np.linalg.solve(prior[np.ix_(tried, tried)] + noise, prior[tried]).T
    logs = base + errors.mean() + gain @ (errors - errors.mean())
    doubt = np.diag(prior) - (gain * prior[tried].T).sum(axis=1)
    likely = np.maximum(np.exp(logs) - floor, 0)
    # A cost that never varied is taken as exact, so that one call meets `calls <= 1`.
    steady = highest == lowest
    likely[tried[steady]], doubt[tried[steady]] = highest[steady], 0
    return likely, np.sqrt(np.maximum(doubt, 0))
