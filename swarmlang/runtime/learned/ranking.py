"""Ranks the labels for a text, with a classifier that `optimize` has trained."""

from functools import lru_cache

import numpy as np

from swarmlang.ir.overlay import Classifier
from swarmlang.runtime.learned.features import Embedder, unpack
from swarmlang.semantics.classifiers import text_key
from swarmlang.semantics.values import Value


class _Weights:
    def __init__(self, data: bytes) -> None:
        arrays, self.labels = unpack(data)
        self.profile, self.weights = arrays["profile"], arrays["weights"].astype(np.float32)
        """A matrix for each fold, and then that of all the rows. A last row is the bias."""
        self.folds = dict(zip(arrays["keys"].tolist(), arrays["folds"].tolist(), strict=True))


_weights_in = lru_cache(maxsize=16)(_Weights)


def rank(classifier: Classifier, embedder: Embedder, text: str) -> tuple[list[Value], float]:
    """Returns the labels from likeliest to least likely, and the probability of the first.

    A text that the classifier was trained on is read by the weights of a fold that left it out.
    """
    own = _weights_in(classifier.data)
    weights = own.weights[own.folds.get(text_key(text), -1)]
    logits = (embedder.read([text], own.profile) @ weights[:-1])[0] + weights[-1]
    order = np.argsort(-logits, kind="stable")
    # Rounded, since the last digits of a vector depend on what else was in its batch.
    confidence = round(1 / float(np.exp(logits - logits[order[0]]).sum()), 4)
    return [own.labels[at] for at in order], confidence
