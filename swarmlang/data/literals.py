"""Reads a list or a record from a cell: as JSON, or as pandas prints Python's and NumPy's values.

`ast.literal_eval` won't do for the whole cell: it reads NumPy's `['a' 'b']` as `['ab']`.
"""

import ast
import json
import re
import warnings
from collections import deque
from typing import Any

_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"
    | ,\s*(?:dtype=(?:'[^']*'|[\w<>|]+)|shape=\([\d, ]*\))
    | [\w.+-]+\(? | \S""",
    re.VERBOSE,
)
_WRAPPER = re.compile(r"(array|list|np\.\w+)\(")
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?)(e[+-]?[0-9]+)?")
_WORDS = {"True": True, "False": False, "None": None, "nan": None}
_WORDS |= {"np.True_": True, "np.False_": False}
_CLOSING = {"[": "]", "(": ")", "{": "}"}


class ShortenedError(ValueError):
    """NumPy printed only the ends of a long array."""


def read_literal(text: str) -> Any:
    """Returns the value that `text` spells. Raises `ValueError` where it spells none."""
    try:
        return json.loads(text)
    except ValueError:
        # What an array says of itself, such as its `dtype`, is no part of the value.
        tokens = deque(t for t in _TOKEN.findall(text) if t == "," or t[0] != ",")
    try:
        value = _value(tokens)
    except (IndexError, SyntaxError) as error:
        raise ValueError(text) from error
    if tokens:
        raise ValueError(text)
    return value


def _value(tokens: deque[str]) -> Any:
    token = tokens.popleft()
    if token in _CLOSING:
        return _collection(tokens, _CLOSING[token])
    if _WRAPPER.fullmatch(token):
        [value] = _collection(tokens, ")")
        return value
    if token[0] in "'\"":
        with warnings.catch_warnings(action="error"):  # Python never prints an unknown escape
            return ast.literal_eval(token) if "\\" in token or not token[1:] else token[1:-1]
    if token in _WORDS:
        return _WORDS[token]
    if _NUMBER.fullmatch(token):
        return float(token) if "." in token or "e" in token else int(token)
    raise ShortenedError if token == "..." else ValueError(token)


def _collection(tokens: deque[str], closing: str) -> Any:
    items, fields, commas = [], {}, set()
    while tokens[0] != closing:
        item = _value(tokens)
        if closing == "}" and tokens[0] == ":":
            tokens.popleft()
            fields[str(item)] = _value(tokens)
        else:
            items.append(item)
        if tokens[0] != closing:
            commas.add(tokens[0] == ",")
        if tokens[0] == ",":
            tokens.popleft()
    tokens.popleft()
    # NumPy leaves out every comma of an array. One that is missing among others is a slip.
    if (items and fields) or (False in commas and (True in commas or closing != "]")):
        raise ValueError(closing)
    return fields if closing == "}" and not items else items
