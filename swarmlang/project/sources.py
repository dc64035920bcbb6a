"""Finds the specs in a folder, and reads them and the standard library for the compiler."""

import os
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlang.diagnostics import SwarmError, suggest

if TYPE_CHECKING:
    from swarmlang.data.label_column import Found
    from swarmlang.ir.target import Labels

_INSTALLED = ("node_modules", "site-packages")


def read_text(path: Path) -> str:
    """Reads a UTF-8 file, with or without a byte-order mark, and turns any line end into `\\n`."""
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        beside = [file.name for file in path.parent.glob(f"*{path.suffix}") if file.is_file()]
        raise SwarmError(f"there is no file {path}", suggest(path.name, beside, "files")) from None
    except OSError as error:
        raise SwarmError(f"can't read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SwarmError(
            f"{path}:{line}: this is not UTF-8 text", "save the file as UTF-8"
        ) from None
    except ValueError:
        raise SwarmError(f"{str(path)!r} is not a path") from None


class DiskReader:
    def __init__(self) -> None:
        self._library = resources.files("swarmlang.stdlib")
        self._python: dict[str, set[str]] = {}

    def read(self, path: str) -> str:
        return read_text(Path(path))

    def read_library(self, name: str) -> str:
        return self._library.joinpath(f"{name}.swarm").read_text("utf-8")

    def libraries(self) -> list[str]:
        names = [file.name for file in self._library.iterdir()]
        return sorted(name.removesuffix(".swarm") for name in names if name.endswith(".swarm"))

    def python_names(self, path: str) -> set[str]:
        from swarmlang import usercode  # it imports the IR, which `swarm fmt` does without

        if path not in self._python:
            self._python[path] = usercode.top_level_names(Path(path))
        return self._python[path]

    def labels(self, labels: "Labels", spec: str) -> "Found":
        from swarmlang.data.label_column import read_labels

        return read_labels(labels, Path(spec).parent)


def specs_under(folder: Path) -> list[Path]:
    """Finds the `.swarm` files at any depth, outside hidden folders and installed packages."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in _INSTALLED]
        found += [
            Path(parent, name) for name in files if name.endswith(".swarm") and name[0] != "."
        ]
    return sorted(found)


def specs_in(paths: Iterable[Path]) -> list[Path]:
    """Lists the files named, and the specs in the folders named, each once."""
    files = [file for path in paths for file in (specs_under(path) if path.is_dir() else [path])]
    return list(dict.fromkeys(files))
