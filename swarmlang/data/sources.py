"""Finds the rows that a path, a glob, a URL or a Python function stands for."""

import glob
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from swarmlang import usercode
from swarmlang.data.files import read_file
from swarmlang.data.nesting import follow_paths
from swarmlang.data.records import Record, Wanted, from_mappings
from swarmlang.diagnostics import DataError, suggest
from swarmlang.ir.graph import Function
from swarmlang.ir.target import Rows
from swarmlang.semantics.values import digest
from swarmlang.storage import PRIVATE_FOLDER, atomic_file, private_folder


def records_of(
    rows: Rows, wanted: Wanted, folder: Path, offline: bool
) -> Iterator[tuple[Record, Path]]:
    """Yields each record, with the folder that its `file` cells are relative to."""
    source = rows.source
    if function := _function_in(source):
        items, beside = _returned_by(function, folder), (folder / function.path).parent
        records = follow_paths(from_mappings(items, wanted, source), wanted)
        yield from ((record, beside) for record in records)
        return
    is_url = "://" in source
    paths = [_download(rows, folder, offline)] if is_url else _paths(source, folder)
    if rows.sha256 and not is_url:
        _verify(paths, rows)
    for file in paths:
        shown = _public(source) if is_url else os.path.normpath(file)
        records, beside = follow_paths(read_file(file, shown, wanted, rows), wanted), file.parent
        yield from ((record, beside) for record in records)


def local_files(rows: Rows, folder: Path) -> list[Path]:
    """Returns the user's files that the rows come from."""
    if function := _function_in(rows.source):
        return [folder / function.path]
    return [] if "://" in rows.source else _paths(rows.source, folder)


def is_on_disk(rows: Rows) -> bool:
    """Tells whether the rows can be read with no download and none of the user's code."""
    return "://" not in rows.source and not _function_in(rows.source)


def _function_in(source: str) -> Function | None:
    path, _, name = source.rpartition(":")
    return Function(path=path, name=name) if path.endswith(".py") and name.isidentifier() else None


def _returned_by(function: Function, folder: Path) -> Iterator[tuple[str, Any]]:
    rows = usercode.load_function(function, folder)
    try:
        for number, item in enumerate(rows(), 1):
            yield f"{function}, item {number}", item
    except Exception as error:
        raise DataError(
            f"{function}: {usercode.explain(error, Path(function.path).name)}"
        ) from error


def _paths(source: str, folder: Path) -> list[Path]:
    path = folder / os.path.expanduser(source)  # noqa: PTH111 (Path raises on an unknown user)
    if path.is_dir():
        raise DataError(f"{path} is a folder", f'name its files, as in "{source}/*.csv"')
    if path.exists():
        return [path]
    # The folder is kept out of the pattern, since its own name may hold brackets.
    found = [folder / name for name in sorted(glob.glob(source, root_dir=folder, recursive=True))]  # noqa: PTH207
    if found := [file for file in found if file.is_file()]:
        return found
    beside = [file.name for file in path.parent.glob("*.*") if file.is_file()]
    raise DataError(
        f"there is no file {os.path.normpath(path)}", suggest(path.name, beside, "files")
    )


def _public(url: str) -> str:
    """Returns a URL without the parts that may hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _download(rows: Rows, folder: Path, offline: bool) -> Path:
    """Downloads the rows once and keeps them, so that a job reads the same rows each time."""
    from http.client import HTTPException
    from urllib.request import urlopen

    url, shown = urlsplit(rows.source), _public(rows.source)
    if url.scheme not in ("http", "https"):
        raise DataError(f"{shown}: a URL must start with http:// or https://")
    name = f"{digest([rows.source, rows.sha256])}-{PurePosixPath(url.path).name}"
    path = private_folder(folder / PRIVATE_FOLDER) / "downloads" / name
    if path.exists():
        return path
    if offline:
        raise DataError(f"{shown} has not been downloaded", "run it once without --offline")
    path.parent.mkdir(exist_ok=True)
    try:
        with urlopen(rows.source, timeout=60) as response, atomic_file(path) as file:
            shutil.copyfileobj(response, file)
            if response.length:
                raise HTTPException("the connection closed early")
    except (OSError, HTTPException, ValueError) as error:
        raise DataError(f"can't download {shown}: {getattr(error, 'reason', error)}") from None
    try:
        _verify([path], rows)
    except DataError:
        path.unlink()
        raise
    return path


def _verify(paths: list[Path], rows: Rows) -> None:
    """Checks the rows' sha256. A glob's files are hashed end to end, in order of name."""
    content = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: content)
    if rows.sha256 and content.hexdigest() != rows.sha256.lower():
        shown = _public(rows.source) if "://" in rows.source else rows.source
        hint = "if the change is meant, put the new hash in the spec"
        raise DataError(f"{shown} has the sha256 {content.hexdigest()}, not {rows.sha256}", hint)
