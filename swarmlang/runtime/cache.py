"""One SQLite file of finished calls, so that a job that is run again pays for none twice."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from swarmlang.diagnostics import SwarmError
from swarmlang.storage import private_folder

CACHE_VERSION = 1


class Cache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / ".swarm" / "cache.sqlite"
        with self._explained():
            private_folder(folder)
            self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > CACHE_VERSION:
                self._db.close()
                raise SwarmError(f"{self._path} is from a newer swarmlang", "upgrade swarmlang")
            # With a write-ahead log each reply is committed at once, and survives a killed process.
            self._db.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, result TEXT NOT NULL);
                PRAGMA user_version = {CACHE_VERSION};
            """)

    def get(self, key: str) -> Any:
        with self._explained():
            found = self._db.execute("SELECT result FROM calls WHERE key = ?", (key,)).fetchone()
        return found and json.loads(found[0])

    def put(self, key: str, result: Any) -> None:
        with self._explained():
            self._db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", (key, json.dumps(result)))

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            damaged = type(error) is sqlite3.DatabaseError
            hint = "move it away to start a new one" if damaged else "check space and permissions"
            raise SwarmError(f"can't use the cache {self._path}: {error}", hint) from error
