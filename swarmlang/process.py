"""Settings of the process that make a job cheaper, from the shell and from Python alike."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def stop_threads_spinning() -> None:
    """It has an effect only before torch and numpy are imported."""
    # OpenMP's default busy-waiting slows torch many times over on a machine that has other work.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # OpenBLAS's threads spin too: from the import of numpy, for up to 0.1 s on each core.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


@contextmanager
def collecting_less() -> Iterator[None]:
    """By default Python looks for cycles after every few calls, which takes a third of the CPU."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
