"""The Python behind `std.memory`."""

import json
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from swarmlang import SetupError, SwarmError, require
from swarmlang.extras import look_for, needs

from . import documents as readers

# Chinese and Japanese put no spaces between words, so there each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# `\w` leaves out accents that stand alone, Arabic vowels, and the vowel signs of Indic scripts.
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_WORD = rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+"
_lock = threading.Lock()  # nodes that start together build one index, not one each


class _Passage(NamedTuple):
    source: str
    text: str


def _check(top: int, passage_characters: int, language: str) -> None:
    look_for("bm25s", "memory")
    if top < 1 or passage_characters < 1:
        raise SetupError("`top` and `passage_characters` must be at least 1")
    if language not in (known := require("Stemmer", "memory").algorithms()):
        raise SetupError(f"`language` must be one of {', '.join(known)}")


@needs(_check)
def search(
    query: str,
    documents: list[Path],
    top: int,
    passage_characters: int,
    language: str,
    notes: list[Any] | None = None,
) -> list[dict[str, Any]]:
    _check(top, passage_characters, language)
    notes = notes or []
    files = [*documents, *(note for note in notes if isinstance(note, Path))]
    versions = tuple((path, path.stat().st_mtime_ns) for path in files)
    texts = tuple(_as_text(note) for note in notes if not isinstance(note, Path))
    with _lock:
        passages, index = _index(versions, texts, passage_characters, language)
    if index is None or not (words := _words([query], language)[0]):
        return []
    scores = index.get_scores(words)
    best = [int(place) for place in (-scores).argsort(kind="stable")[:top] if scores[place] > 0]
    return [passages[place]._asdict() | {"score": round(float(scores[place]), 3)} for place in best]


def _as_text(note: Any) -> str:
    if isinstance(note, str):
        return note
    return json.dumps(note, ensure_ascii=False, default=lambda path: path.name)


@lru_cache(maxsize=8)
def _index(
    files: tuple[tuple[Path, int], ...], notes: tuple[str, ...], size: int, language: str
) -> tuple[list[_Passage], Any]:
    """Splits the sources into passages and indexes them. With no words, the index is None."""
    sources = [(path.name, _paragraphs(path)) for path, _ in files]
    sources += [(f"note {number}", [note]) for number, note in enumerate(notes, 1)]
    passages = [
        _Passage(name, text)
        for name, parts in sources
        for part in parts
        for text in _split(part, size)
    ]
    words = _words([passage.text for passage in passages], language)
    if not any(words):
        return passages, None
    index = require("bm25s", "memory").BM25()
    index.index(words, show_progress=False)
    return passages, index


def _paragraphs(path: Path) -> list[str]:
    """Splits a file into the parts that must not share a passage."""
    text = readers.read(path)
    if path.suffix.lower() != ".jsonl":
        return [text]
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            # Written out again, since a word with \u escapes in it would match no query.
            rows.append(_as_text(json.loads(line)) if line.strip() else "")
        except ValueError as error:
            raise SwarmError(f"{path.name}, line {number}: it is not valid JSON: {error}") from None
    return rows


def _split(text: str, size: int) -> Iterator[str]:
    """Cuts passages of at most `size` characters, each at the strongest break in its last half."""
    start = 0
    while start < len(text):
        end = start + size
        if end < len(text):
            breaks = (text.rfind(mark, end - size // 2, end) for mark in ("\n\n", "\n", ". ", " "))
            end = next((place + 1 for place in breaks if place >= 0), end)
        if passage := text[start:end].strip():
            yield passage
        start = end


def _words(texts: list[str], language: str) -> list[list[str]]:
    bm25s, stemmers = require("bm25s", "memory"), require("Stemmer", "memory")
    words: list[list[str]] = bm25s.tokenize(
        texts,
        token_pattern=_WORD,
        stopwords="english" if language == "english" else None,
        stemmer=stemmers.Stemmer(language),
        return_ids=False,
        show_progress=False,
    )
    return words
