"""One cell, as people type it, read as its column's type."""

import re
from pathlib import Path
from typing import Any

from swarmlang.ir.graph import Column
from swarmlang.ir.types import Type
from swarmlang.semantics.coercion import MisfitError, coerce, files_in, is_blank
from swarmlang.semantics.values import Value

_PLACEHOLDER = re.compile(r"\s*([?\-–—]+|n/a|tb[cd]|to ?do)\s*", re.IGNORECASE)
# Three digits after the comma may be thousands.
_DECIMAL_COMMA = re.compile(r"\s*[+-]?[0-9]+,([0-9]{1,2}|[0-9]{4,})\s*")
_ONE_OR_THOUSAND = re.compile(r"\s*[+-]?[1-9][0-9]{0,2}\.000\s*")


def read_cell(cell: Any, type_: Type, folder: Path) -> Value:
    """Raises `MisfitError`. A `file` is looked for from `folder`."""
    kind = type_.present.kind
    if isinstance(cell, Exception):
        raise MisfitError(str(cell))
    if isinstance(cell, str):
        if kind == "int" and _ONE_OR_THOUSAND.fullmatch(cell):
            raise MisfitError(f'"{cell}" is ambiguous as a number: write it with no point')
        if kind == "float" and _DECIMAL_COMMA.fullmatch(cell):
            cell = cell.replace(",", ".")
    elif type_.kind == "text" and isinstance(cell, float) and is_blank(cell):
        return ""  # a data frame's empty cell
    try:
        return coerce(cell, type_, True, files_in(folder))
    except RecursionError:
        raise MisfitError("it is past the limit on nesting") from None


def is_no_label(cell: Any, column: Column) -> bool:
    """Empty, or what people type for a label that is still to come, where that is no value."""
    if not isinstance(cell, str) or not _PLACEHOLDER.fullmatch(cell):
        return is_blank(cell)
    try:
        coerce(cell, column.type, True)
    except MisfitError:
        return True
    return False
