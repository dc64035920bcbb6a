"""Builds a pool of demonstrations, and retrieves those nearest to a row."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from swarmlang.ir.overlay import Demonstration, DemonstrationPool
from swarmlang.runtime.learned.features import Embedder, Matrix, pack, unpack
from swarmlang.semantics.classifiers import WORDS, text_key

MOST_SHOWN_CHARACTERS = 16_000


def build_pool(
    demonstrations: Sequence[Demonstration], texts: Sequence[str], embedder: Embedder
) -> DemonstrationPool:
    """Makes a pool from which a row gets one demonstration. `texts` are those of their rows."""
    vectors, profile = embedder.learn(texts)
    arrays = {"profile": profile, "keys": np.array([text_key(text) for text in texts])}
    shown = [one.model_dump(mode="json", exclude_defaults=True) for one in demonstrations]
    records = {"demonstrations": shown, "texts": list(texts) if embedder.name == WORDS else None}
    if embedder.name != WORDS:  # counting words again is quick, and their vectors are long
        arrays["vectors"] = vectors.astype(np.float16)
    return DemonstrationPool(
        nearest=1, rows=len(texts), embedder=embedder.name, **pack(arrays, records)
    )


class _Contents:
    def __init__(self, data: bytes) -> None:
        self.arrays, records = unpack(data)
        self.demonstrations = [Demonstration(**shown) for shown in records["demonstrations"]]
        self._texts = records["texts"]
        self._vectors: Matrix = None

    def vectors(self, embedder: Embedder) -> Matrix:
        if self._vectors is None:
            self._vectors = (
                embedder.read(self._texts, self.arrays["profile"])
                if self._texts
                else self.arrays["vectors"].astype(np.float32)
            )
        return self._vectors


_contents_of = lru_cache(maxsize=64)(_Contents)
_opening = threading.Lock()  # the first rows come together, and would each read the whole pool


def nearest(pool: DemonstrationPool, embedder: Embedder, text: str) -> tuple[Demonstration, ...]:
    """Returns the demonstrations most like a text, the nearest last, and none of its duplicates."""
    with _opening:
        vectors = (contents := _contents_of(pool.data)).vectors(embedder)
    query = embedder.read([text], contents.arrays["profile"])
    query = query.toarray()[0] if embedder.name == WORDS else query[0]
    # Rounded, since the last digits of a vector depend on what else was in its batch.
    likeness = (vectors @ query).round(3)
    keys, seen = contents.arrays["keys"], {text_key(text)}
    found: list[Demonstration] = []
    room = MOST_SHOWN_CHARACTERS
    for at in np.argsort(-likeness, kind="stable"):
        if (key := int(keys[at])) not in seen:
            seen.add(key)
            shown = contents.demonstrations[at]
            if len(found) == pool.nearest or (room := room - shown.characters) < 0:
                break
            found.append(shown)
    return tuple(reversed(found))


def typical(pool: DemonstrationPool) -> tuple[Demonstration, ...]:
    """Returns as many demonstrations as a row gets, for estimates, which load no embedder."""
    return tuple(_contents_of(pool.data).demonstrations[: pool.nearest])
