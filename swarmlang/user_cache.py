"""Finds the folder for what is slow to build and can be rebuilt: parser tables, machine code.

None of it may go in the package. pip removes only the files that it installed, and a folder that
it leaves behind is imported in place of a later editable install.
"""

import hashlib
import os
import stat
import sys
from functools import cache
from pathlib import Path

import platformdirs


def key(*parts: str) -> str:
    """Returns a short name that differs whenever one of the parts does."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@cache
def folder() -> Path | None:
    """Returns this install's folder in the user's cache, or None if there is no safe one."""
    try:
        root = platformdirs.user_cache_path("swarmlang", appauthor=False)
        if not root.is_absolute():  # the user has no home
            return None
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _others_can_write(root):  # the files are pickles, and reading one runs code
            return None
        own = root / key(str(Path(__file__).parent), sys.prefix, sys.version)
        own.mkdir(mode=0o700, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return own


def _others_can_write(path: Path) -> bool:
    if sys.platform == "win32":  # it has no such bits, and keeps a user's profile private
        return False
    status = path.stat()
    return status.st_uid != os.geteuid() or bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
