"""Which files a spec's Python reads, so that what it returned is not reused once they change."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

MOST_FILES = 200
Stamps = dict[str, str | None]
"""For each path, its size and time when it was first read; None for one that was also written."""

_watched: ContextVar[tuple[str, Stamps] | None] = ContextVar("watched", default=None)


def stamp(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 (a `Path` would cost more than the call)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


def any_changed(stamps: Stamps) -> bool:
    return any(seen and seen != stamp(path) for path, seen in stamps.items())


@contextmanager
def watching(folder: Path, stamps: Stamps) -> Iterator[None]:
    """Adds to `stamps` the files under `folder` that this task, or its thread, opens."""
    _install()
    token = _watched.set((f"{folder}{os.sep}", stamps))
    try:
        yield
    finally:
        _watched.reset(token)


@cache
def _install() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (watched := _watched.get()):
        return
    (folder, stamps), (name, _, flags) = watched, arguments
    path = "" if isinstance(name, int) else os.path.realpath(os.fsdecode(name))
    is_code = ".py" in Path(path).suffixes or "__pycache__" in path or "site-packages" in path
    if not path.startswith(folder) or is_code:
        return
    if flags & (os.O_WRONLY | os.O_RDWR):
        stamps[path] = None  # a log, or the op's own state
    elif path not in stamps and len(stamps) < MOST_FILES:
        stamps[path] = stamp(path)
