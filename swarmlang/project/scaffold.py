"""Writes a new project from the template."""

from contextlib import suppress
from importlib import resources
from pathlib import Path

from swarmlang.diagnostics import SwarmError, listing

# Hidden files have plain names in the template, since packaging tools skip them.
_FILES = {
    "triage.swarm": "triage.swarm",
    "tickets.csv": "tickets.csv",
    "README.md": "README.md",
    ".pre-commit-config.yaml": "pre-commit-config.yaml",
    ".github/workflows/swarm.yml": "workflow.yml",
}


def create_project(folder: Path) -> list[Path]:
    """Writes all of the files or, where one is in the way or can't be written, none."""
    if taken := [
        name for name in _FILES if (folder / name).exists() or (folder / name).is_symlink()
    ]:
        hint = "nothing was written; start the project in a new folder"
        raise SwarmError(f"{folder} already has {listing(taken)}", hint)
    template = resources.files("swarmlang.project") / "template"
    created: list[Path] = []
    try:
        for name, source in _FILES.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                created.append(path)
                file.write((template / source).read_bytes())
    except OSError as error:
        for written in created:
            with suppress(OSError):
                written.unlink()
        raise SwarmError(f"can't write {path}: {error.strerror}") from None
    return created
