"""Runs as the process that converts documents: answers requests from stdin until it closes."""

import faulthandler
import io
import json
import os
import re
import sys
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

from swarmlang import SetupError, SwarmError, require

from . import Part, detect_encoding

MAX_UNPACKED_BYTES = 128 * 2**20
MAX_MEMBERS = 10_000
MAX_CHARACTERS = 20_000_000
MAX_MEMORY_BYTES = 1_500_000_000


@cache
def _converter() -> Any:
    converters = require("swarmlang.stdlib.documents.converters", "files")
    return converters.Converter(MAX_UNPACKED_BYTES, MAX_MEMBERS, _cause)


def _convert(data: bytes, request: dict[str, Any]) -> str:
    if request["media_type"] in ("text/html", "application/xhtml+xml"):
        trafilatura = require("trafilatura", "web")
        _limit_memory()
        name = detect_encoding(data, request["charset"])  # with none, trafilatura guesses
        page = data.decode(name, "replace") if name else data
        options = {"output_format": "markdown", "include_links": True, "url": request["name"]}
        return trafilatura.extract(page, **options) or ""
    converter = _converter()
    _limit_memory()
    _check_unpacked_size(data)
    text: str = converter.read(
        data,
        filename=request["name"],
        extension=request["suffix"] or None,
        mimetype=request["media_type"],
        charset=request["charset"],
    )
    return text


def _parts(data: bytes, suffix: str) -> list[Part]:
    converter = _converter()
    _limit_memory()
    _check_unpacked_size(data)
    return list(converter.members(data) if suffix == ".zip" else converter.parts(data, suffix))


def _reply(data: bytes, request: dict[str, Any]) -> dict[str, Any]:
    in_parts = request.get("in_parts")
    if in_parts:
        parts = _parts(data, request["suffix"])
    else:
        parts = [Part(_convert(data, request) if data else "")]
    if sum(len(part.text) for part in parts) > MAX_CHARACTERS:
        raise SwarmError(f"its text is past the limit of {MAX_CHARACTERS:,} characters")
    return {"parts": parts} if in_parts else {"text": parts[0].text}


def _check_unpacked_size(data: bytes) -> None:
    """Refuses a zip file that unpacks too large. MarkItDown's limits miss some Office files."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        return
    if size > MAX_UNPACKED_BYTES:
        raise SwarmError(f"unpacked, it is past the limit of {MAX_UNPACKED_BYTES:,} bytes")


def _limit_memory() -> None:
    """Caps further memory, counted from now, since the libraries reserve more on more cores."""
    if sys.platform == "linux":
        import resource

        if used := re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            if hard == resource.RLIM_INFINITY:
                most = int(used[1]) * 1024 + MAX_MEMORY_BYTES
                resource.setrlimit(resource.RLIMIT_DATA, (most, hard))


def _cause(error: BaseException) -> str:
    if attempts := getattr(error, "attempts", None):
        error = attempts[0].exc_info[1]
    if type(error).__name__ == "UnsupportedFormatException":
        return "it is not a kind of document that can be read as text"
    if type(error).__name__ == "MissingDependencyException":
        return 'its reader is missing: run `pip install ".[files]"` in a clone of swarmlang'
    if isinstance(error, MemoryError):
        return f"it is past the limit of {MAX_MEMORY_BYTES:,} bytes of memory"
    return str(error) or type(error).__name__


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        data = sys.stdin.buffer.read(request["size"])
        # This watchdog needs no turn from the interpreter, so it also ends a loop in C.
        faulthandler.dump_traceback_later(request["seconds"], exit=True)
        try:
            reply = _reply(data, request)
        except Exception as error:
            reply = {"error": _cause(error), "setup": isinstance(error, SetupError)}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
