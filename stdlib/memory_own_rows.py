"""Recognizes a row's own record among passages, in whatever format the data was copied.

It goes by the row's inputs alone. Going by the label would hide the documents that hold the answer.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .memory_passages import WORD, Passage

_TOKEN = re.compile(rf"({WORD}|[\u2600-\u27bf\U0001f300-\U0001faff])")  # an emoji is a word here
_CLAUSE_WORDS, _UNMISTAKABLE_WORDS = 4, 8
_NEAR = 200
"""Characters. In prose, a label this close to the inputs may be in the next passage."""
_MOST_PARTIAL = 3


def words_of(text: str) -> str:
    """Returns the text's words in one spelling, each between spaces."""
    return _joined(_pieces(text))


class OwnRow:
    def __init__(self, inputs: dict[str, Any]) -> None:
        values = list(_values(inputs))
        self.files = {str(value) for value in values if isinstance(value, Path)}
        texts = [value.name if isinstance(value, Path) else str(value) for value in values]
        self._inputs = sorted({words for text in texts if (words := words_of(text)).strip()})
        self._longest = max(self._inputs, key=len, default="")
        self._reach = _NEAR + sum(map(len, texts)) * 5 // 4

    def is_in(self, passage: Passage, words_of_document: Callable[[], str]) -> bool:
        """Tells whether a passage is a part of a record that has the row's inputs."""
        section, start = passage.section, max(0, passage.start - self._reach)
        around = section.fields or section.text[start : passage.end + self._reach]
        pieces = _pieces(f"\n{section.heading}\n{around}\n")
        if not (self._inputs and _holds(pieces, self._longest)):
            return False
        if all(_holds(pieces, words) for words in self._inputs):
            return True
        # A copy may lack some columns. But prose with a row's context, and not its question, is an
        # ordinary document, and an instruction that many rows share names none of them.
        clauses = [words for words in self._inputs if words.count(" ") > _CLAUSE_WORDS]
        is_telling = self._longest in clauses and (len(clauses) == 1 or section.fields is not None)
        return is_telling and words_of_document().count(self._longest) <= _MOST_PARTIAL


def _values(value: Any) -> Iterator[object]:
    """Yields the values that any format would write in much the same way."""
    if isinstance(value, dict):
        is_turn = value.keys() == {"role", "content"}
        value = [value["content"]] if is_turn else [*value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _values(item)
    elif value is not None and not isinstance(value, bool):
        yield value


def _pieces(text: str) -> list[str]:
    """Returns the words at the odd places, and what stands around them at the even ones."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub(r"\\[nrt]|<br>", "\n", text)  # as JSON and a table's cell write a line break
    return _TOKEN.split(re.sub(r"(?<=\d)\.0+\b", "", text))


def _joined(pieces: list[str]) -> str:
    return f" {' '.join(pieces[1::2])} "


def _holds(pieces: list[str], words: str) -> bool:
    """Tells whether the words stand there as a value. The fewer, the more apart they must be."""
    text, count, at = _joined(pieces), words.count(" ") - 1, -1
    while (at := text.find(words, at + 1)) >= 0:
        first = 2 * text.count(" ", 0, at)
        before, after = pieces[first], pieces[first + 2 * count]
        is_clause = count >= _CLAUSE_WORDS and before.strip(" ") and after.strip(" ")
        is_topic = "#" in before and "?" not in after
        is_field = re.search(r"[\n\t|:]", before) and re.search(r"[\n\t|]", after) and not is_topic
        if count >= _UNMISTAKABLE_WORDS or is_clause or is_field:
            return True
    return False
