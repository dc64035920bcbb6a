"""Tells when two values are the same answer. Replies, votes and scores all use this one rule."""

import re
from functools import lru_cache

from swarmlang.answers.markup import BOX_END, BOX_START, plain_characters, plain_text
from swarmlang.answers.numerals import spell_number
from swarmlang.semantics.values import Value

_WRAPPING = f"*`\"'“”‘„«»「」『』{BOX_START}{BOX_END}"
_OPTION_LETTER = re.compile(r"\(?([^\W\d_])\)")
_LONGEST_FORMATTED = 200
"""A longer text is prose or code, in which backslashes and stars may mean something."""


def answer_key(value: Value) -> str:
    """A text that is equal for two values when they are the same answer.

    Case, spacing, surrounding quotes, a final full stop, the brackets of an option's letter and
    the spelling of a number make no difference. Lists and records are compared part by part.

    >>> answer_key("1/4") == answer_key(0.25)
    True
    >>> answer_key("**(B)**") == answer_key("b")
    True
    """
    if isinstance(value, str):
        return _text_key(value)
    if isinstance(value, dict):
        return f"\0{sorted((name, answer_key(field)) for name, field in value.items())}"
    if isinstance(value, list):
        return f"\0{[answer_key(item) for item in value]}"
    # The \0 keeps other values apart from a text that happens to spell them.
    return _text_key(str(value)) if isinstance(value, int | float) else f"\0{value}"


def _unwrapped(text: str) -> str:
    """A text without a final full stop, and the quotes or emphasis on both sides of it."""
    start, end = 0, len(text)
    while end - start > 1:
        if text[end - 1] in ". ":
            end -= 1
        elif text[start] == " ":
            start += 1
        elif end - start > 2 and text[start] in _WRAPPING and text[end - 1] in _WRAPPING:
            start, end = start + 1, end - 1
        else:
            break
    return text[start:end] if text[start:end].strip(".") else text


@lru_cache(maxsize=4096)
def _text_key(text: str) -> str:
    text = _unwrapped(" ".join(plain_characters(text).split()))
    if len(text) <= _LONGEST_FORMATTED:
        plain = plain_text(text)
        bare = _unwrapped(plain.strip("$"))
        if letter := _OPTION_LETTER.fullmatch(bare):
            return letter[1].casefold()
        if (number := spell_number(bare)) is not None:
            return number
        if BOX_START in plain:
            return bare.casefold()
    return text.casefold()
