"""Other panels, made from a recording, to see whether a method carries over."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.cost.recordings import Recording


def _five_models(full: Recording, rng: np.random.Generator) -> Recording:
    """The best model and four others."""
    best = full.scores.mean(axis=0).argmax()
    others = rng.choice(np.delete(np.arange(len(full.models)), best), 4, replace=False)
    return full.only(np.sort([best, *others]))


def _other_prices(full: Recording, rng: np.random.Generator) -> Recording:
    """Each price times a random factor, which is between a half and two for half of the models."""
    return replace(full, prices=full.prices * np.exp(rng.normal(size=(len(full.models), 1))))


def _no_leader(full: Recording, rng: np.random.Generator) -> Recording:
    """Without the three best models."""
    return full.only(np.sort(np.argsort(full.scores.mean(axis=0))[:-3]))


def _shared_errors(full: Recording, rng: np.random.Generator) -> Recording:
    """On two rows of three, the five cheapest models all give the answer of one of them."""
    cheap, answers = np.argsort(full.usd.mean(axis=0))[:5], full.answers.copy()
    for row in np.flatnonzero(rng.random(len(answers)) < 2 / 3):
        answers[row, cheap] = answers[row, rng.choice(cheap)]
    return replace(full, answers=answers)


PANELS: dict[str, Callable[[Recording, np.random.Generator], Recording]] = {
    "all": lambda full, rng: full,
    "five-models": _five_models,
    "other-prices": _other_prices,
    "no-leader": _no_leader,
    "shared-errors": _shared_errors,
}
