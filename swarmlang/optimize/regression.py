"""Logistic regression on texts' vectors, with answers out of fold and a calibrated confidence."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from swarmlang.runtime.learned.features import Matrix

Weights = NDArray[np.float32]
"""A column for each class. The last row is the bias."""
Ints = NDArray[np.int64]

FOLDS = 5
PENALTIES = (0.1, 0.01)
"""On the squared weights, beside the summed loss. Noisy labels do better with the first."""
ALWAYS_TRAINED_ON = -1


def fit(vectors: Matrix, classes: Ints, count: int, penalty: float) -> Weights:
    rows, width = vectors.shape
    own = (np.arange(rows), classes)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = flat.reshape(width + 1, count).astype(np.float32)
        logs = log_softmax(logits_of(vectors, weights), axis=1)
        errors = np.exp(logs)
        errors[own] -= 1
        slope = np.vstack([vectors.T @ errors + penalty * weights[:-1], errors.sum(axis=0)])
        total = penalty / 2 * np.square(weights[:-1]).sum(dtype=float) - logs[own].sum(dtype=float)
        return float(total) / rows, slope.ravel().astype(float) / rows

    limits: Any = {"maxiter": 100, "gtol": 1e-4, "maxcor": 5}
    start = np.zeros((width + 1) * count)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=limits)
    return found.x.reshape(width + 1, count).astype(np.float32)


def logits_of(vectors: Matrix, weights: Weights) -> NDArray[np.float32]:
    return np.asarray(vectors @ weights[:-1] + weights[-1])


def deal(keys: Sequence[int], classes: Sequence[int], rng: random.Random) -> dict[int, int]:
    """Gives each key a fold, so that each class is spread evenly and duplicates stay together."""
    class_of = dict(zip(keys, classes, strict=True))
    order = sorted(rng.sample(sorted(class_of), len(class_of)), key=class_of.__getitem__)
    return {key: turn % FOLDS for turn, key in enumerate(order)}


class CrossFit(NamedTuple):
    weights: Weights
    """Those without each fold in turn, and then those of all the rows. They are calibrated."""
    accuracy: float
    """Out of fold."""


def cross_fit(vectors: Matrix, classes: Ints, count: int, folds: Ints) -> CrossFit:
    """Fits without each fold. The rows' answers from those fits set the penalty and the scale."""
    tried, is_held = [], folds != ALWAYS_TRAINED_ON
    for penalty in PENALTIES:
        logits, weights = np.zeros((len(classes), count), np.float32), []
        for fold in range(FOLDS):
            rest, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            weights.append(fit(vectors[rest], classes[rest], count, penalty))
            logits[held] = logits_of(vectors[held], weights[-1])
        loss, scale = _calibrate(logits[is_held], classes[is_held])
        accuracy = float((logits.argmax(axis=1) == classes)[is_held].mean())
        tried.append((loss, penalty, scale, accuracy, weights))
    _, penalty, scale, accuracy, weights = min(tried, key=lambda one: one[0])
    weights.append(fit(vectors, classes, count, penalty))
    return CrossFit(np.array(weights, np.float32) * scale, accuracy)


def _calibrate(logits: NDArray[np.float32], classes: Ints) -> tuple[float, float]:
    """Temperature scaling. Returns the least loss, and the factor on the logits that gives it."""
    # As if one more row were wrong, so that a few rows that are all right don't make it certain.
    doubt = 1 / (len(classes) + 2)

    def loss(log_scale: float) -> float:
        logs = log_softmax(logits * np.exp(log_scale), axis=1)
        own = logs[np.arange(len(classes)), classes]
        return -float((1 - doubt) * own.mean() + doubt * logs.mean())

    found = minimize_scalar(loss, bounds=(-5, 3), method="bounded", options={"xatol": 0.01})
    return float(found.fun), float(np.exp(found.x))
