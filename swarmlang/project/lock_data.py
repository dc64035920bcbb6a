"""The file beside a lock file, which holds its classifiers' weights and its pools.

It is a zip archive. Each part is named by the SHA-256 by which the lock file refers to it.
"""

import hashlib
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

from swarmlang.diagnostics import LockError, SwarmError
from swarmlang.project.formats import NewerFormatError
from swarmlang.storage import atomic_file

DATA_VERSION = 1
DATA_SUFFIX = ".data"
_REMEDY = "restore it from version control along with the lock file, or run `swarm optimize` again"


def data_path(lock: Path) -> Path:
    return lock.with_name(lock.name + DATA_SUFFIX)


def read_parts(lock: Path, hashes: Collection[str]) -> dict[str, bytes]:
    """Returns the parts that a lock file names. Raises `LockError` unless each is there, whole."""
    parts = _parts_in(path := data_path(lock), hashes) if hashes else {}
    if parts.keys() != set(hashes):
        problem = "is damaged, or belongs to another lock file" if path.exists() else "is missing"
        message = f"{path} {problem}; it holds the weights and pools of {lock.name}"
        raise LockError(message, _REMEDY)
    return parts


def sound_parts(lock: Path) -> dict[str, bytes]:
    """Returns every part that is whole, for a job that is about to write the file again."""
    return _parts_in(data_path(lock), None)


def _parts_in(path: Path, wanted: Collection[str] | None) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            if (version := int(archive.read("version"))) > DATA_VERSION:
                message = f"{path} has version {version}, and this swarmlang reads up to "
                raise NewerFormatError(f"{message}{DATA_VERSION}", "upgrade swarmlang")
            parts = {
                part.filename: archive.read(part)
                for part in archive.infolist()
                if part.compress_type == zipfile.ZIP_STORED
                and (wanted is None or part.filename in wanted)
            }
    except (FileNotFoundError, zipfile.BadZipFile, KeyError, ValueError, EOFError):
        return {}
    except OSError as error:
        raise SwarmError(f"can't read {path}: {error.strerror}") from None
    return {name: data for name, data in parts.items() if hashlib.sha256(data).hexdigest() == name}


def write_parts(lock: Path, parts: Mapping[str, bytes]) -> None:
    """Makes the file hold just these parts. The same parts always give the same bytes."""
    path = data_path(lock)
    try:
        if not parts:
            return path.unlink(missing_ok=True)
        with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, data in [("version", b"%d" % DATA_VERSION), *sorted(parts.items())]:
                archive.writestr(zipfile.ZipInfo(name), data)
    except OSError as error:
        raise SwarmError(f"can't write {path}: {error.strerror}") from None
