"""The Python behind `std.files`."""

from pathlib import Path

from swarmlang import Context
from swarmlang.extras import look_for, needs

from . import documents, speech
from .excerpts import cut


@needs(documents.check)
def read(document: Path, max_characters: int, ctx: Context) -> str:
    text = documents.read(document)
    if not text.strip():
        ctx.warn(f"{document.name} holds no text; if it is a scan, give its pages as images")
    elif len(text) > max_characters:
        ctx.warn(f"{document.name} was cut to `max_characters`, {max_characters:,}")
    return cut(text, max_characters)


@needs(lambda: look_for("soundfile", "files"))
def transcribe(audio: Path, transcriber: str) -> str:
    return speech.transcribe(audio, transcriber)
