"""What the versioned JSON formats share: the version check, and a layout that diffs well."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from swarmlang.diagnostics import SwarmError
from swarmlang.ir.base import Frozen
from swarmlang.project.sources import read_text

Document = TypeVar("Document", bound=Frozen)
_WIDTH = 100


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
        message = f"{path} has version {found}, and this swarmlang reads up to {version}"
        raise NewerFormatError(message, "upgrade swarmlang")
    try:
        return shape.model_validate(data)
    except ValidationError as problem:
        first = problem.errors()[0]
        raise error(
            f"{path}: at {'.'.join(map(str, first['loc']))}: {first['msg']}", remedy
        ) from None


class NewerFormatError(SwarmError):
    """A file is from a later release, so it must be neither read nor replaced."""


def lay_out(value: Any, indent: str = "") -> str:
    """JSON with one item a line, except that an item of a list stays on one line where it fits."""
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
    return (isinstance(item, dict) and "edge" in item) or len(_inline(item)) <= _WIDTH


def _inline(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
