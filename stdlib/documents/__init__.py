"""Turns a document's bytes into text, in a process of its own.

The parsers are large and the files come from strangers. A thread that runs away can't be stopped,
and a process can. It is kept between documents, since it takes a second to start.
"""

import atexit
import codecs
import json
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from swarmlang import SetupError, SwarmError
from swarmlang.extras import look_for

MAX_BYTES = 50_000_000
MAX_SECONDS = 60
DELIMITED = (".csv", ".tsv")
_PLAIN = (*DELIMITED, ".md", ".markdown", ".mdx", ".rst", ".txt", ".json", ".jsonl", ".ndjson")


class Part(NamedTuple):
    """A document, a file in a zip file, or a sheet. A table's text is CSV, and not Markdown."""

    text: str
    suffix: str = ""
    member: str = ""
    """Its path in the zip file, through any zip files within that."""
    sheet: str = ""
    problem: str = ""
    """Why it has no text."""
    is_unknown: bool = False
    """Whether that is only that it is no document, as a picture is not."""


class _WorkerProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self.stop)

    def ask(self, request: dict[str, object], data: bytes) -> bytes:
        """Sends a request and returns the reply, which is empty if the process died on it."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            requests, replies = self._process.stdin, self._process.stdout
            assert requests and replies
            with suppress(OSError):
                requests.write(json.dumps(request).encode() + b"\n" + data)
                requests.flush()
            if not (reply := replies.readline()).endswith(b"\n"):
                self.stop()
                return b""
            return reply

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


_worker = _WorkerProcess()


def check() -> None:
    look_for("markitdown", "files")


def to_text(
    data: bytes, name: str, suffix: str, media_type: str | None = None, charset: str | None = None
) -> str:
    """Converts a document to text.

    `name` is for messages. `media_type` and `charset` are what a web server said.
    """
    return _sendable(_ask(data, name, suffix, media_type=media_type, charset=charset)["text"])


def _ask(data: bytes, name: str, suffix: str, **more: object) -> Any:
    request = {"size": len(data), "seconds": MAX_SECONDS, "name": name, "suffix": suffix.lower()}
    request |= more
    if not (line := _worker.ask(request, data)):
        raise SwarmError(f"can't read {name}: its reader crashed, or took over {MAX_SECONDS} s")
    reply = json.loads(line)
    if "error" in reply:
        kind = SetupError if reply.get("setup") else SwarmError
        raise kind(f"can't read {name}: {reply['error']}")
    return reply


def _sendable(text: str) -> str:
    # PDFs can hold halves of surrogate pairs, which could not be sent on to a model.
    return text.encode(errors="replace").decode()


def _content(path: Path, name: str) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SwarmError(f"can't read {name}: it is past the limit of {MAX_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise SwarmError(f"can't read {name}: {error.strerror}") from None


def parts(path: Path, name: str) -> list[Part]:
    """Reads a document for a search, which must know where each piece of text is from."""
    found = _ask(_content(path, name), name, path.suffix, in_parts=True)["parts"]
    return [Part(_sendable(text), *rest) for text, *rest in found]


def plain_parts(path: Path, name: str) -> list[Part] | None:
    """Like `parts`, for a UTF-8 text, which needs no converter. For any other it gives None."""
    return as_plain(_content(path, name), path.suffix) if path.suffix.lower() in _PLAIN else None


def as_plain(data: bytes, suffix: str) -> list[Part] | None:
    if suffix.lower() not in _PLAIN or detect_encoding(data, None) != "utf-8":
        return None
    return [Part(re.sub(r"\r\n?", "\n", data.decode("utf-8-sig")), suffix.lower())]


def read(path: Path) -> str:
    status = path.stat()
    return _read(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=32)  # the agents of a swarm all open the same attachment
def _read(path: Path, changed: int, size: int) -> str:
    return to_text(_content(path, path.name), path.name, path.suffix)


def detect_encoding(data: bytes, stated: str | None) -> str | None:
    """Returns UTF-8 if the bytes are valid as that, which is rare by chance; else `stated`."""
    if b"\0" not in data and b"\x1b$" not in data:  # UTF-16 and ISO-2022 can pass for it
        with suppress(UnicodeError):
            data.decode()
            return "utf-8"
    try:
        name = codecs.lookup(stated or "").name
    except LookupError:
        return None
    # Browsers read Latin-1 as its superset from Windows. ASCII has been ruled out above.
    return {"iso8859-1": "cp1252", "ascii": None}.get(name, name)
