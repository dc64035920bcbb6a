"""Formats text and files."""

import difflib
import re
from pathlib import Path
from typing import NamedTuple

from swarmlang.diagnostics import SwarmError
from swarmlang.storage import write_text
from swarmlang.syntax.formatter import format_source

LINE_END = re.compile(r"\r\n|\r|\n")
_BYTE_ORDER_MARK = "\ufeff"


class Change(NamedTuple):
    file: Path
    before: str
    after: str

    def diff(self) -> str:
        old, new = LINE_END.split(self.before), LINE_END.split(self.after)
        lines = difflib.unified_diff(old, new, str(self.file), str(self.file), lineterm="")
        return "\n".join(lines) or f"{self.file} mixes several kinds of line end"


def format_text(text: str, file: str = "<text>") -> str:
    """A spec in the one style, with the kind of line end that it starts with.

    Raises `SpecError` where it has a syntax error.
    """
    body = text.removeprefix(_BYTE_ORDER_MARK)
    first_end = LINE_END.search(body)
    formatted = format_source(LINE_END.sub("\n", body), file)
    mark = _BYTE_ORDER_MARK if body != text else ""
    return mark + (formatted.replace("\n", first_end[0]) if first_end else formatted)


def format_file(path: Path, write: bool = True) -> Change | None:
    """Formats a file, whole or not at all. Returns None where it was formatted already."""
    try:
        before = path.read_bytes().decode()
    except (OSError, ValueError):
        from swarmlang.project.sources import read_text  # slow to import; it words the error

        read_text(path)
        raise
    if (after := format_text(before, str(path))) == before:
        return None
    if write:
        # Replacing a file needs only its folder's permission, which would get round this.
        if not path.stat().st_mode & 0o222:
            raise SwarmError(f"can't write {path}: it is read-only")
        write_text(path, after)
    return Change(path, before, after)
