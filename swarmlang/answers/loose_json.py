"""Parses JSON as models write it, without ever changing a value.

It accepts single quotes, unquoted keys, trailing commas, comments, Python's `None`, and quotes or
backslashes inside a string that can mean only themselves. It never closes, drops or invents
anything, which is what libraries for repairing JSON do.
"""

import json
import re
from typing import Any, NamedTuple

from swarmlang.answers.patterns import deferred

_MOST_DEPTH = 100
_BLANK = deferred(r"(?:\s++|//[^\n]*+|/\*(?:[^*]|\*(?!/))*+(?:\*/)?)*+")
_KEY = deferred(r"[^\W\d]\w*+")
# In a record no key starts with a digit, so the comma of 1,250 belongs to the number.
_FIELD_WORD = deferred(r"""(?:[^,:{}\[\]"\n/]|/(?![/*])|(?<=\d)[,:](?=\d))++""")
_ITEM_WORD = deferred(r"""(?:[^,{}\[\]"\n/]|/(?![/*]))++""")
_UP_TO_QUOTE = {q: deferred(rf"(?:[^{q}\\]++|\\.)*+", re.DOTALL) for q in "\"'"}
_AFTER_STRING = deferred(
    r"""\s*+(?:[}\]]|/[/*]|\Z|,\s*+(?:["'{}\[\]\d-]|/[/*]|\w++\s*+:|(?i:true|false|null|none)\b))"""
)
_ESCAPE = deferred(r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = dict(zip("\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))
_THOUSANDS = deferred(r"(?<=\d),\d{3}(?!\d)")
_LITERALS = {"true": True, "false": False, "null": None, "None": None}


class Unquoted(NamedTuple):
    """A value as it was written, whose meaning depends on the type: `02134`, `1.50` or `B`."""

    text: str


UNCLEAR = Unquoted("")
"""A value that can be read in two ways. It fits no type, so it matters only if it is needed."""


class BrokenJsonError(ValueError):
    def __init__(self, position: int) -> None:
        self.position = position


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {key: UNCLEAR for key, value in pairs if value != record[key]}
    return record


parse_strictly = json.JSONDecoder(
    parse_float=Unquoted, parse_constant=Unquoted, object_pairs_hook=_record, strict=False
).decode
"""Parses a whole text of valid JSON, quickly. Raises `ValueError` or `RecursionError`."""


def parse_at(text: str, start: int) -> tuple[Any, int]:
    """Parses the list or record at `start` to its value and end. Raises `BrokenJsonError`."""
    parser = _Parser(text, start)
    return parser.value(_ITEM_WORD, 0), parser.at


class _Parser:
    def __init__(self, text: str, start: int) -> None:
        self.text, self.at = text, start

    def value(self, word: re.Pattern[str], depth: int) -> Any:
        first = self._peek()
        if first in ("[", "{"):
            if depth > _MOST_DEPTH:
                raise BrokenJsonError(self.at)
            self.at += 1
            return self._list(depth + 1) if first == "[" else self._record(depth + 1)
        if first in _UP_TO_QUOTE:
            return self._string(first)
        written = self._take(word).strip()
        return _LITERALS.get(written, Unquoted(written))

    def _list(self, depth: int) -> Any:
        items, may_be_thousands, has_spaces = [], False, False
        while not self._skip("]"):
            items.append(self.value(_ITEM_WORD, depth))
            may_be_thousands |= bool(_THOUSANDS.match(self.text, self.at))
            has_spaces |= self.text.startswith(", ", self.at)
            self._expect_comma_or("]")
        return UNCLEAR if may_be_thousands and has_spaces else items  # [12,500, 3,000]

    def _record(self, depth: int) -> dict[str, Any]:
        pairs = []
        while not self._skip("}"):
            if (quote := self._peek()) in _UP_TO_QUOTE:
                self.at += 1
                key = _unescape(self._take(_UP_TO_QUOTE[quote]))
                self._expect(quote)
            else:
                key = self._take(_KEY)
            self._expect(":")
            pairs.append((str(key), self.value(_FIELD_WORD, depth)))
            self._expect_comma_or("}")
        return _record(pairs)

    def _string(self, quote: str) -> str | Unquoted:
        """Reads a string. A quote ends it if JSON goes on after it; others must be punctuation."""
        text, start, is_quoting = self.text, self.at + 1, False
        while True:
            self.at += 1
            self._take(_UP_TO_QUOTE[quote])
            if not text.startswith(quote, at := self.at):
                raise BrokenJsonError(at)
            if _AFTER_STRING.match(text, at + 1):
                if is_quoting:
                    raise BrokenJsonError(at)
                self.at += 1
                return _unescape(text[start:at])
            before, after = text[at - 1], text[at + 1]
            if quote == "'" and before.isalpha() and after.isalpha():
                continue  # an apostrophe
            if is_quoting or ((at == start or before in " \n([") and not after.isspace()):
                is_quoting = not is_quoting
            elif not (before.isdigit() and after == " " and text[at + 2 : at + 3].isalpha()):
                raise BrokenJsonError(at)  # not an inch mark either, so perhaps a comma is missing

    def _peek(self) -> str:
        self._take(_BLANK)
        return self.text[self.at : self.at + 1]

    def _take(self, pattern: re.Pattern[str]) -> str:
        if not (match := pattern.match(self.text, self.at)):
            raise BrokenJsonError(self.at)
        self.at = match.end()
        return match[0]

    def _skip(self, character: str) -> bool:
        found = self._peek() == character
        self.at += found
        return found

    def _expect(self, character: str) -> None:
        if not self._skip(character):
            raise BrokenJsonError(self.at)

    def _expect_comma_or(self, closer: str) -> None:
        if self._peek() != closer:
            self._expect(",")


def _unescape(written: str) -> str | Unquoted:
    """Decodes a string's escapes, or returns `UNCLEAR` where bare backslashes stand among them.

    A writer who left `\\sigma` unescaped may not mean a tab by the start of `\\times`.
    """
    escapes = {escape[1:] for escape in _ESCAPE.findall(written)}
    known = {escape for escape in escapes if escape in _ESCAPED or len(escape) == 5}
    if known != escapes and (known - {'"', "'"} or any(len(escape) == 3 for escape in escapes)):
        return UNCLEAR

    def character(match: re.Match[str]) -> str:
        escape = match[0][1:]
        return chr(int(escape[1:], 16)) if len(escape) == 5 else _ESCAPED.get(escape, match[0])

    # Through UTF-16, which joins the two halves of an escaped emoji.
    halves = _ESCAPE.sub(character, written).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "surrogatepass")
