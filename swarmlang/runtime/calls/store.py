"""Keeps finished calls on disk, so that a job that is run again pays for none twice."""

import json
import os
import sqlite3
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from swarmlang.diagnostics import SwarmError
from swarmlang.runtime.concurrency import InFlight
from swarmlang.storage import private_folder

STORE_VERSION = 1
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "ceph", "beegfs", "gpfs", "9p", "fuse.")

Entry = dict[str, Any]


class StoreError(SwarmError):
    """Finished calls can't be kept, so no more should be paid for."""


class Entries(Protocol):
    """JSON values by key."""

    def get(self, key: str) -> Any: ...

    def put(self, key: str, value: Any) -> Any:
        """Adds a value, and returns the one that counts: another job's, if that came first."""

    def replace(self, key: str, value: Any) -> None: ...


class Memo:
    """Does each piece of work once: a model's reply, a Python op's result or a tool's."""

    def __init__(
        self,
        entries: Entries,
        on_failure: Callable[[StoreError], object] = lambda error: None,
        may_repeat: bool = True,
    ) -> None:
        """`may_repeat` is false where no two pieces of work in flight can have the same key."""
        self.entries, self._on_failure, self._may_repeat = entries, on_failure, may_repeat
        self.in_flight = InFlight[Any]()
        self.code_version: str | None = None
        """Keeps the results of the user's own code apart from those of another version of it."""

    async def once(
        self,
        key: str,
        work: Callable[[], Coroutine[Any, Any, Entry]],
        is_usable: Callable[[Entry], bool] = bool,
    ) -> Entry:
        """The stored result, or that of equal work in flight, or else the result of `work`.

        An entry that is not usable is neither stored nor taken from the store.
        """
        if (stored := self.entries.get(key)) and is_usable(stored):
            return stored  # type: ignore[no-any-return]

        async def work_and_store() -> Any:
            if not is_usable(entry := await work()):
                return entry
            try:
                if stored:
                    self.entries.replace(key, entry)
                return self.entries.put(key, entry)
            except StoreError as error:
                self._on_failure(error)
                raise

        if self._may_repeat:
            return await self.in_flight.share(key, work_and_store)  # type: ignore[no-any-return]
        return await work_and_store()  # type: ignore[no-any-return]


class Store:
    """One SQLite file. Each value is committed at once, so it survives a killed process."""

    def __init__(self, path: Path | None, read_only: bool = False) -> None:
        """With no path, the values are kept in memory. A read-only store drops what it is given."""
        self._path, self._read_only = path, read_only
        address = path.absolute().as_uri() if path else ":memory:"
        if read_only:
            # A log that a killed job left can be read. Without one, SQLite would try to make it.
            address += "?mode=ro" if Path(f"{path}-wal").exists() else "?immutable=1"
        try:
            self._db = sqlite3.connect(address, timeout=60, isolation_level=None, uri=True)
        except sqlite3.Error as error:
            raise _failure(path, error) from error
        try:
            if self._execute("PRAGMA user_version").fetchone()[0] > STORE_VERSION:
                raise SwarmError(f"{path} is from a newer swarmlang", "upgrade swarmlang")
            if not read_only:
                self._set_up()
        except SwarmError:
            self._db.close()
            raise

    def _set_up(self) -> None:
        # A write-ahead log is much faster, but it needs memory that all its users share.
        is_remote = self._path is not None and _is_on_network(self._path)
        self._execute(f"PRAGMA journal_mode = {'TRUNCATE' if is_remote else 'WAL'}")
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute(
            "CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, result TEXT NOT NULL)"
            " WITHOUT ROWID"
        )
        self._execute(f"PRAGMA user_version = {STORE_VERSION}")

    def get(self, key: str) -> Any:
        found = self._execute("SELECT result FROM calls WHERE key = ?", key).fetchone()
        try:
            return found and json.loads(found[0])
        except ValueError as error:
            raise _failure(self._path, sqlite3.DatabaseError("an entry is damaged")) from error

    def put(self, key: str, value: Any) -> Any:
        if self._read_only:
            return value
        added = self._execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", key, json.dumps(value))
        return value if added.rowcount else self.get(key)

    def replace(self, key: str, value: Any) -> None:
        if not self._read_only:
            self._execute("INSERT OR REPLACE INTO calls VALUES (?, ?)", key, json.dumps(value))

    def clear(self) -> None:
        self._execute("DELETE FROM calls")

    def absorb(self, other: Path, prefix_length: int) -> None:
        """Moves in the values of another store, without the first characters of their keys."""
        self._execute("ATTACH ? AS other", str(other))
        copy = "INSERT OR IGNORE INTO calls SELECT substr(key, ?), result FROM other.calls"
        self._execute(copy, prefix_length + 1)
        self._execute("DETACH other")
        other.unlink()

    def close(self) -> None:
        self._db.close()

    def _execute(self, statement: str, *values: str | int) -> sqlite3.Cursor:
        try:
            return self._db.execute(statement, values)
        except sqlite3.Error as error:
            raise _failure(self._path, error) from error


def open_cache(folder: Path, offline: bool) -> Store:
    """The store that all the jobs of a folder share. An offline job needs only to read it."""
    from filelock import FileLock  # slow to import, and a plain run has no cache

    path = folder / "cache.sqlite"
    if offline and not path.exists():
        return Store(None)
    if offline and not (os.access(folder, os.W_OK) and os.access(path, os.W_OK)):
        return Store(path, read_only=True)
    try:
        # SQLite doesn't wait for another process that is turning the log on.
        with FileLock(private_folder(folder) / "cache.opening"):
            return Store(path)
    except OSError as error:
        raise _failure(path, error) from error


def _is_on_network(path: Path) -> bool:
    path = path.resolve()
    with suppress(OSError):
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        above = {place: kind for _, place, kind, *_ in mounts if path.is_relative_to(place)}
        return above[max(above, key=len)].startswith(_NETWORK_FILE_SYSTEMS) if above else False
    return path.drive.startswith("\\\\")


def _failure(path: Path | None, error: Exception) -> StoreError:
    hint = "check space and permissions; --cache-dir names another folder for the cache"
    if type(error) is sqlite3.DatabaseError:
        hint = "move it away to start a new one"
    return StoreError(f"can't use the cache {path}: {error}", hint)
