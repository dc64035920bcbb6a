"""Random numbers that depend on what they are for, never on what ran before or beside them."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *place: int) -> np.random.Generator:
    key = (zlib.crc32(purpose.encode()), *place)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed % 2**64, spawn_key=key)))
