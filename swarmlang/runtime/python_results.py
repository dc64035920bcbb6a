"""Which of a Python op's cached results still hold."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarmlang.file_reads import Stamps, any_changed, watching
from swarmlang.runtime.calls.store import Cache
from swarmlang.semantics.values import digest

_EVERY_OP = "python results"


def forget_python_results(cache: Cache) -> None:
    cache.replace(_EVERY_OP, secrets.token_hex(8))


class Edition:
    """A part of each result's key. It changes when a file that the op has read does."""

    def __init__(self, cache: Cache, code: list[str], folder: Path, at_import: Stamps) -> None:
        self._cache, self._folder = cache, folder.resolve()
        self._key = digest(["files", code, cache.get(_EVERY_OP)], 16)
        stored: tuple[str, Stamps] = cache.get(self._key) or (self._key, {})
        self.name, stamps = stored
        self._saved: Stamps = stamps
        if any_changed(stamps):
            self.name, stamps = secrets.token_hex(8), {}
        self._stamps: Stamps = stamps | at_import

    @contextmanager
    def running(self) -> Iterator[None]:
        with watching(self._folder, self._stamps):
            yield
        if self._stamps != self._saved:
            self._saved = dict(self._stamps)
            self._cache.replace(self._key, (self.name, self._saved))
