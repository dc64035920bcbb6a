"""SQLite files of finished calls, so that a job that is run again pays for none twice."""

import json
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from swarmlang.diagnostics import SwarmError
from swarmlang.storage import private_folder

CACHE_VERSION = 1


class StoreError(SwarmError):
    """Finished calls can't be kept, so no more should be paid for."""


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
        except sqlite3.Error as error:
            raise _failure(path, error) from error
        try:
            if self._execute("PRAGMA user_version").fetchone()[0] > CACHE_VERSION:
                raise SwarmError(f"{path} is from a newer swarmlang", "upgrade swarmlang")
            # With a write-ahead log each reply is committed at once, and survives a killed process.
            self._execute("PRAGMA journal_mode = WAL")
            self._execute("PRAGMA synchronous = NORMAL")
            self._execute(
                "CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, result TEXT NOT NULL)"
                " WITHOUT ROWID"
            )
            self._execute(f"PRAGMA user_version = {CACHE_VERSION}")
        except SwarmError:
            self._db.close()
            raise

    def get(self, key: str) -> Any:
        found = self._execute("SELECT result FROM calls WHERE key = ?", key).fetchone()
        try:
            return found and json.loads(found[0])
        except ValueError as error:
            raise _failure(self._path, sqlite3.DatabaseError("an entry is damaged")) from error

    def put(self, key: str, result: Any) -> Any:
        """Returns what another job had stored first, if any did: that is the one that counts."""
        added = self._execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", key, json.dumps(result))
        return None if added.rowcount else self.get(key)

    def replace(self, key: str, result: Any) -> None:
        self._execute("INSERT OR REPLACE INTO calls VALUES (?, ?)", key, json.dumps(result))

    def close(self) -> None:
        self._db.close()

    def _execute(self, statement: str, *values: str) -> sqlite3.Cursor:
        try:
            return self._db.execute(statement, values)
        except sqlite3.Error as error:
            raise _failure(self._path, error) from error


class Cache(Store):
    """What all the jobs of a folder share."""

    def __init__(self, folder: Path) -> None:
        path = folder / ".swarm" / "cache.sqlite"
        try:
            # SQLite doesn't wait for another process that is turning the log on.
            with FileLock(private_folder(folder) / "cache.opening"):
                super().__init__(path)
        except OSError as error:
            raise _failure(path, error) from error


class Journal(Store):
    """The calls of a batch's unfinished rows. Each key starts with its row's hash."""

    def __init__(self, path: Path, resume: bool) -> None:
        super().__init__(path)
        if not resume:
            self._execute("DELETE FROM calls")
        self._inherited = not self._is_empty()

    def get(self, key: str) -> Any:
        return super().get(key) if self._inherited else None

    def forget(self, row: str) -> None:
        self._execute("DELETE FROM calls WHERE key BETWEEN ? AND ?", row, f"{row}~")

    def close(self, finished: bool = False) -> None:
        with suppress(StoreError):
            finished = finished or self._is_empty()
        super().close()
        if finished:
            self._path.unlink(missing_ok=True)

    def _is_empty(self) -> bool:
        return self._execute("SELECT 1 FROM calls LIMIT 1").fetchone() is None


def _failure(path: Path, error: Exception) -> StoreError:
    damaged = type(error) is sqlite3.DatabaseError
    hint = "move it away to start a new one" if damaged else "check space and permissions"
    return StoreError(f"can't use the cache {path}: {error}", hint)
