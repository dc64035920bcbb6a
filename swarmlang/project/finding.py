"""Finds the specs in a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

_INSTALLED = ("node_modules", "site-packages")


def specs_under(folder: Path) -> list[Path]:
    """The `.swarm` files at any depth, outside hidden folders and installed packages."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in _INSTALLED]
        found += [
            Path(parent, name) for name in files if name.endswith(".swarm") and name[0] != "."
        ]
    return sorted(found)


def specs_in(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the specs in the folders named, each once."""
    files = [file for path in paths for file in (specs_under(path) if path.is_dir() else [path])]
    return list(dict.fromkeys(files))
