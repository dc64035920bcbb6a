"""Writes out a git revision in a temporary folder. The repository itself is only read."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from swarmlang.diagnostics import SwarmError
from swarmlang.project.lock import LOCK_SUFFIXES
from swarmlang.storage import PRIVATE_FOLDER

_SUBMODULE = "160000"
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_NEVER_SHARED = (*LOCK_SUFFIXES, "__pycache__")


@dataclass(frozen=True)
class Checkout:
    commit: str
    repository: Path
    """The top of the working tree."""
    folder: Path
    """The top of the revision's files. Those that git doesn't track are links to today's."""

    def then(self, path: Path) -> Path | None:
        """Returns a file of the working tree as it was, or None where the revision lacks it."""
        path = path.parent.resolve() / path.name
        if not path.is_relative_to(self.repository):
            return None
        old = self.folder / path.relative_to(self.repository)
        return old if old.exists() and old.resolve().is_relative_to(self.folder) else None

    def now(self, old: Path) -> Path:
        return self.repository / old.relative_to(self.folder)

    def changed(self) -> list[Path]:
        """Lists the tracked files that have been edited, added or removed since."""
        names = _git(
            self.repository, "diff", "--no-renames", "--name-only", "-z", self.commit, "--"
        )
        return [self.repository / name for name in _split(names)]

    def renames(self) -> dict[Path, Path]:
        """Maps each file that git takes for renamed to its old name."""
        flags = ("--find-renames", "--diff-filter=R", "--name-status", "-z")
        names = _split(_git(self.repository, "diff", *flags, self.commit, "--"))
        paths = [self.repository / name for name in names]
        return dict(zip(paths[2::3], paths[1::3], strict=True))

    def untracked(self, folder: Path) -> list[str]:
        """Lists the files in a folder that git neither tracks nor ignores."""
        return _split(
            _git(folder, "ls-files", "--others", "--exclude-standard", "--directory", "-z")
        )


@contextmanager
def checked_out(revision: str, folder: Path) -> Iterator[Checkout]:
    """Checks out a revision of the repository that `folder` is in."""
    top = Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()
    commit = _commit(top, revision)
    with tempfile.TemporaryDirectory(prefix="swarm-") as temporary:
        checkout = Checkout(commit, top, Path(temporary).resolve() / "files")
        _write_files(top, commit, checkout.folder, checkout.folder.with_name("index"))
        _link_untracked(checkout)
        yield checkout


def _commit(top: Path, revision: str) -> str:
    try:
        return _git(
            top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        ).strip()
    except SwarmError:
        hint = "name a commit, a tag or a branch. One that was only fetched is `origin/NAME`"
        if _git(top, "rev-parse", "--is-shallow-repository").strip() == "true":
            hint = (
                "this clone is shallow, so fetch more: `git fetch --unshallow`, or in GitHub "
                "Actions `fetch-depth: 2` for HEAD^ and `fetch-depth: 0` for any branch"
            )
        raise SwarmError(f"the repository has no revision `{revision}`", hint) from None


def _write_files(repository: Path, commit: str, folder: Path, index: Path) -> None:
    """Uses an index of its own. `git archive` would leave out files marked `export-ignore`."""
    folder.mkdir(exist_ok=True)
    _git(repository, "read-tree", commit, index=index)
    _git(repository, "checkout-index", "--all", f"--prefix={folder}/", index=index)
    for entry in _split(_git(repository, "ls-files", "--stage", "-z", index=index)):
        mode, inner, _ = entry.split(" ", 2)
        name = entry.partition("\t")[2]
        if mode == _SUBMODULE and (repository / name / ".git").exists():
            _write_files(repository / name, inner, folder / name, index)


def _link_untracked(checkout: Checkout) -> None:
    """Lends the revision what no revision has, such as downloaded data or weights.

    A lock file that is not committed yet belongs to the new version alone.
    """
    for name in _split(_git(checkout.repository, "ls-files", "--others", "--directory", "-z")):
        link = checkout.folder / name
        is_shared = link.name != PRIVATE_FOLDER and not link.name.endswith(_NEVER_SHARED)
        # Through a parent that is itself a link, this would write outside the checkout.
        is_inside = link.parent.is_dir() and link.parent.resolve().is_relative_to(checkout.folder)
        if is_shared and is_inside and not os.path.lexists(link):
            link.symlink_to(checkout.repository / name)


def _split(names: str) -> list[str]:
    return names.split("\0")[:-1]


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    variables |= {"GIT_OPTIONAL_LOCKS": "0"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=variables, capture_output=True)
    except FileNotFoundError:
        raise SwarmError("--against needs git, which is not installed") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise SwarmError(f"git can't read {folder.resolve()}", cause=cause)
    return os.fsdecode(done.stdout)
