"""Reads and writes the versioned JSON formats: compiled IR, and what lock files share with it."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from swarmlang.diagnostics import SwarmError
from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import Swarm
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.program import IR_VERSION, Program
from swarmlang.project.sources import read_text
from swarmlang.semantics.coercion import choice_problem
from swarmlang.semantics.wiring import Wiring

Document = TypeVar("Document", bound=Frozen)
_WIDTH = 100
_BETWEEN_VALUES = re.compile(r"[\s,:]*")

_REMEDY = "compile the spec again"


def read_document(
    path: Path, shape: type[Document], version: int, error: type[SwarmError], remedy: str
) -> Document:
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as problem:
        conflict = problem.doc[problem.pos :].startswith(("<<<<<<<", "======="))
        cause = "it has a merge conflict" if conflict else f"it is not valid JSON: {problem.msg}"
        raise error(f"{path}:{problem.lineno}:{problem.colno}: {cause}", remedy) from None
    except RecursionError:
        raise error(f"{path} is past the limit on nesting", remedy) from None
    found = data.get("version") if isinstance(data, dict) else None
    if type(found) is not int:
        raise error(f"{path} has no `version`, so swarmlang did not write it", remedy)
    if found > version:
        place = place_in(path, ["version"])
        message = f"{place}: it has version {found}, and this swarmlang reads up to {version}"
        raise NewerFormatError(message, "upgrade swarmlang")
    try:
        return shape.model_validate(data)
    except ValidationError as problem:
        keys = ".".join(map(str, (first := problem.errors()[0])["loc"]))
        raise error(f"{place_in(path, first['loc'])}: at {keys}: {first['msg']}", remedy) from None


def place_in(path: Path, keys: Sequence[str | int]) -> str:
    """Returns `file:line` for the value that the keys lead to, or for the last one on the way."""
    text = read_text(path)
    at = len(text) - len(text.lstrip())
    for key in keys:
        at = next((start for name, start in _members(text, at) if name == key), at)
    line = text.count("\n", 0, at) + 1
    return f"{path}:{line}"


def _members(text: str, at: int) -> Iterator[tuple[str | int, int]]:
    """Yields the key or index, and the start, of each value in the object or array at `at`."""

    def skipped(at: int) -> int:
        return _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]

    opening, decode = text[at], json.JSONDecoder().raw_decode
    for index in count() if opening in "[{" else ():
        if text[at := skipped(at + (index == 0))] in "]}":
            return
        key, at = decode(text, at) if opening == "{" else (index, at)
        yield key, (at := skipped(at))
        at = decode(text, at)[1]


class NewerFormatError(SwarmError):
    """A file is from a later release, so it must be neither read nor replaced."""


def lay_out(value: Any, indent: str = "") -> str:
    """Formats JSON with one item a line. An item of a list stays on one line where it fits."""
    if not (value and isinstance(value, dict | list)):
        return _inline(value)
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{inner}{_inline(key)}: {lay_out(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if not any(isinstance(item, dict | list | str) for item in value):
        return _inline(value)
    lines = [inner + (_inline(item) if _is_short(item) else lay_out(item, inner)) for item in value]
    return "[\n" + ",\n".join(lines) + f"\n{indent}]"


def _is_short(item: Any) -> bool:
    return (isinstance(item, dict) and bool(item.keys() & {"edge", "ask"})) or len(
        _inline(item)
    ) <= _WIDTH


def _inline(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def dump_program(program: Program, folder: Path, destination: Path) -> str:
    """Serializes the IR of a spec in `folder`, for a file in the folder `destination`."""
    root = Path(os.path.relpath(folder.resolve(), destination.resolve())).as_posix()
    data = program.model_copy(update={"root": root}).model_dump(mode="json", exclude_none=True)
    return lay_out(data) + "\n"


def read_program(path: Path) -> Program:
    """Reads IR, and checks again what a back end relies on, since the file may have been edited."""
    program = read_document(path, Program, IR_VERSION, SwarmError, _REMEDY)
    graphs = [
        *program.swarms.items(),
        *((None, g) for t in program.targets.values() for g in t.graphs),
    ]
    graphs += [(None, tool) for _, swarm in graphs for tool in list(swarm.graphs())[1:]]
    for name, swarm in graphs:
        if any(
            op.calls_model and not (op.models and set(op.models) <= program.models.keys())
            for op in swarm.ops
        ):
            raise SwarmError(f"{path}: `{swarm.name}` calls a model that the file lacks", _REMEDY)
        overlay = program.overlays.get(name or "", Overlay())
        if problem := choice_problem(overlay.choices, swarm):
            raise SwarmError(f"{path}: {problem}", _REMEDY)
        if not _is_dag(swarm.under(overlay.choices), overlay):
            raise SwarmError(
                f"{path}: the edges of `{swarm.name}` are not a DAG of its nodes", _REMEDY
            )
    return program


def _is_dag(swarm: Swarm, overlay: Overlay) -> bool:
    try:
        return set(Wiring(swarm).admit(overlay.edges)) == set(overlay.edges)
    except CycleError:
        return False
