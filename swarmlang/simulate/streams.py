"""Random numbers that depend on what they are for, never on what ran before or beside them."""

import zlib
from typing import Any

import numpy as np

from swarmlang.simulate.compiled import inner


def stream(seed: int, purpose: str, *place: int) -> np.random.Generator:
    key = (zlib.crc32(purpose.encode()), *place)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed % 2**64, spawn_key=key)))


@inner
def below(rng: np.random.Generator, count: int) -> Any:
    """A random whole number under `count`, unsigned so that it makes a quick index."""
    return np.uint32(rng.random() * count)
