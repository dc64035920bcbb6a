"""Limits on what one template or expression may do, so that a slip fails its row and no more.

Jinja's sandbox keeps code away from Python, but not from running or growing without end.
"""

import re
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import wraps
from typing import Any

MAX_STEPS = 1_000_000
MAX_CHARACTERS = 50_000_000
MAX_BUILT = 500_000_000
MAX_SECONDS = 10
MAX_DIGITS = 4_000
MAX_RANGE = 100_000
ITEM = 16
"""What an item of a list or a record counts for, in characters."""

_CONTAINERS = (list, tuple, dict)
# Filters and methods whose result grows with a number that they are given.
_PADDING = frozenset(["center", "ljust", "rjust", "zfill", "to_bytes"])
_PER_ITEM = frozenset(["batch", "slice"])
_PER_LINE = frozenset(["indent", "expandtabs", "tojson", "wordwrap"])
_WIDTH = re.compile(r"[%:][^a-zA-Z%:{}]{0,5}?(\d{6,18})")
_GIVEN_WIDTH = re.compile(r"%[^a-zA-Z%]{0,5}\*|:[^{}]{0,5}\{")
_CONSTANT_TIME = frozenset(["length", "count", "first", "last", "default", "d", "attr"])


class LimitError(ValueError):
    pass


class Meter:
    """Counts for one render. The class's zeros serve until there is something to count."""

    steps = built = printed = 0
    started: float | None = None

    def step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise LimitError(f"it is past the limit of {MAX_STEPS:,} loop turns and calls")
        if self.steps % 16 == 0:
            now = time.thread_time()
            self.started = self.started or now
            if now - self.started > MAX_SECONDS:
                raise LimitError(f"it is past the limit of {MAX_SECONDS} s")

    def build(self, size: int) -> None:
        self.built += check(size)
        if self.built > MAX_BUILT:
            raise LimitError(f"its values in all are past the limit of {MAX_BUILT:,} characters")

    def print(self, size: int) -> None:
        self.printed = check(self.printed + size)


meter: ContextVar[Meter] = ContextVar("meter")


def check(size: int) -> int:
    if size > MAX_CHARACTERS:
        raise LimitError(f"it makes a value past the limit of {MAX_CHARACTERS:,} characters")
    return size


def size_of(value: Any) -> int:
    """Parts count each time that they occur, as they would in print."""
    size, pending = 0, [value]
    while pending:
        if isinstance(value := pending.pop(), str):
            size += len(value)
        elif isinstance(value, _CONTAINERS):
            size = check(size + ITEM * len(value))
            pending += value.values() if isinstance(value, dict) else value
    return check(size)


def turn(text_size: int) -> bool:
    """Starts a loop's turn or a macro's body, which has that much text of its own."""
    (current := meter.get()).step()
    current.print(text_size)
    return True


def bounded_range(*arguments: int) -> range:
    if (numbers := range(*arguments))[MAX_RANGE:]:
        raise LimitError(f"this range is past the limit of {MAX_RANGE:,} numbers")
    return numbers


def before_operator(sign: str, left: Any, right: Any) -> None:
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length(), right.bit_length()
        grown = {"*": sum(bits), "**": (bits[0] - 1) * right if bits[0] else 0}.get(sign, 0)
        if grown > MAX_DIGITS * 10 // 3:
            raise LimitError(f"it makes a number past the limit of {MAX_DIGITS:,} digits")
    elif sign == "+":
        meter.get().build(_length(left) + _length(right))
    elif sign == "*" and (isinstance(left, int) or isinstance(right, int)):
        count, part = (left, right) if isinstance(left, int) else (right, left)
        meter.get().build(max(0, count) * _length(part))
    elif sign == "%" and isinstance(left, str):
        size_of(right)
        meter.get().build(_growth("format", left, right if type(right) is tuple else (right,)))


def metered(name: str, subject: Any, arguments: tuple[Any, ...], call: Callable[[], Any]) -> Any:
    """Runs a filter or a method, unless its result would be too large."""
    (current := meter.get()).step()
    if name not in _CONSTANT_TIME:
        size_of(arguments)
        check(_growth(name, subject, arguments))
    result = call()
    if name not in _CONSTANT_TIME:
        current.build(_length(result))
    return result


def metered_filters(filters: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    def wrap(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        at = 1 if hasattr(function, "jinja_pass_arg") else 0

        @wraps(function)
        def run(*given: Any, **named: Any) -> Any:
            if name not in _CONSTANT_TIME:
                size_of(given[at])
            arguments = (*given[at + 1 :], *named.values())
            return metered(name, given[at], arguments, lambda: function(*given, **named))

        return run

    return {name: wrap(name, function) for name, function in filters.items()}


def _length(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    return ITEM * len(value) if isinstance(value, _CONTAINERS) else 0


def _growth(name: str, subject: Any, arguments: tuple[Any, ...]) -> int:
    """A bound on what the few filters and methods that can multiply their input would add."""
    if not arguments:
        return 0
    number = max((abs(a) for a in arguments if isinstance(a, int)), default=0)
    texts = [a for a in arguments if isinstance(a, str)]
    if name in _PADDING:
        return number
    if name in _PER_ITEM:
        return number * ITEM * 4
    if name == "round":
        return 0 if number <= MAX_DIGITS else MAX_CHARACTERS + 1
    if name in _PER_LINE:
        is_text = isinstance(subject, str)
        lines = sum(map(subject.count, "\n\t")) if is_text else size_of(subject) // ITEM
        return (1 + lines) * max([number, *map(len, texts)])
    if not isinstance(subject, str):
        return 0
    if name == "replace" and len(texts) == 2:
        return min(subject.count(texts[0]), number or MAX_CHARACTERS) * len(texts[1])
    if name == "join" and hasattr(arguments[0], "__len__"):
        return len(subject) * len(arguments[0])
    if name in ("format", "format_map"):
        given = number if _GIVEN_WIDTH.search(subject) else 0
        return sum(map(int, _WIDTH.findall(subject))) + given
    return 0
