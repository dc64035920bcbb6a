"""Finds the specs in a folder."""

import os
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
