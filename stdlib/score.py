"""The Python behind `std.score`."""

import json
import re
import string
from collections import Counter
from typing import Any

# A minus counts only where no word or digit comes right before it, so "10-12" ends in 12.
_NUMBER = re.compile(
    r"(?:(?<!\w)-[$€£]?)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:[eE][+-]?\d+)?"
)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = ("a", "an", "the")


def exact(answer: Any, gold: Any) -> bool:
    return bool(_folded(answer) == _folded(gold))


def numeric(answer: Any, gold: Any, tolerance: float) -> bool:
    if (wanted := _last_number(gold)) is None:
        raise ValueError(f"the gold value holds no number: {_text(gold)[:60]!r}")
    found = _last_number(answer)
    return found is not None and abs(found - wanted) <= tolerance * (abs(wanted) or 1)


def f1(answer: Any, gold: Any) -> float:
    found, wanted = _parts(answer), _parts(gold)
    total = found.total() + wanted.total()
    return 2 * (found & wanted).total() / total if total else 1.0


def gaia(answer: Any, gold: Any) -> bool:
    answer, gold = (
        ", ".join(map(_text, v)) if isinstance(v, list) else _text(v) for v in (answer, gold)
    )
    if _float(gold) is not None or not re.search("[,;]", gold):
        return _gaia_item(answer, gold, punctuation=False)
    found, wanted = re.split("[,;]", answer), re.split("[,;]", gold)
    return len(found) == len(wanted) and all(
        _gaia_item(a, b, punctuation=True) for a, b in zip(found, wanted, strict=True)
    )


def _gaia_item(answer: str, gold: str, punctuation: bool) -> bool:
    if (number := _float(gold)) is not None:
        return _float(re.sub("[$%,]", "", answer)) == number
    a, b = ("".join(text.lower().split()) for text in (answer, gold))
    return a == b if punctuation else a.translate(_NO_PUNCTUATION) == b.translate(_NO_PUNCTUATION)


def _float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _folded(value: Any) -> Any:
    """A hashable form that is the same for values that differ only in case and spacing."""
    if isinstance(value, dict):
        return frozenset((name, _folded(field)) for name, field in value.items())
    if isinstance(value, list):
        return tuple(map(_folded, value))
    return None if value is None else " ".join(_text(value).casefold().split())


def _last_number(value: Any) -> float | None:
    numbers = _NUMBER.findall(_text(value).replace("−", "-"))
    return float(re.sub("[,$€£]", "", numbers[-1])) if numbers else None


def _parts(value: Any) -> Counter[Any]:
    if isinstance(value, dict):
        return Counter(pair for pair in _folded(value) if pair[1] is not None)
    if isinstance(value, list):
        return Counter(_folded(value))
    words = (_folded(value) or "").translate(_NO_PUNCTUATION).split()
    return Counter(word for word in words if word not in _ARTICLES)
