"""How a typed reply is asked for, written in a demonstration, and read back."""

import json
import re
from functools import lru_cache
from typing import Any

from swarmlang.ir.types import Type
from swarmlang.semantics.coercion import MisfitError, coerce, describe
from swarmlang.semantics.schema import ANSWER, as_asked
from swarmlang.semantics.values import Value, shorten, to_json, to_text

_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_FENCED = re.compile(r"```[a-zA-Z]*\s*(.*?)```", re.DOTALL)
_DECORATION = " \t\r\n*_`\"'“”.,:!$()[]"
_STATED = r"(?i:\b(?:answer|option|choice)\b(?:\s+is|\s+would\s+be)?)[\s:=*_`\"'(\[$]*"
_NEGATED = re.compile(r"\b(not|no|never|neither|cannot|wrong|incorrect)\b|n['’]t\b", re.IGNORECASE)
_NUMBER = r"[-−]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+(.+)$", re.MULTILINE)


@lru_cache(maxsize=1024)
def format_note(type_: Type, wraps: frozenset[str]) -> str | None:
    """The line that states the format, for servers that don't enforce a schema."""
    if type_.kind == "text":
        return None
    type_ = as_asked(type_, wraps)
    if type_.kind == "enum":
        return f"Reply with exactly one of: {', '.join(type_.options)}."
    if type_.kind in ("int", "float", "bool"):
        return f"Reply with {describe(type_)}, and nothing else."
    return f"Reply with JSON only, of this shape: {_shape(type_)}"


def _shape(type_: Type) -> str:
    match type_.kind:
        case "record":
            return "{" + ", ".join(f"{to_json(k)}: {_shape(v)}" for k, v in type_.fields) + "}"
        case "list":
            return f"[{_shape(type_.inner)}, ...]"
        case "optional":
            return f"{_shape(type_.inner)} | null"
    names = {"text": "string", "int": "integer", "float": "number", "bool": "boolean"}
    return names.get(type_.kind, str(type_))


def write_reply(value: Value, type_: Type, wraps: frozenset[str]) -> str:
    """A value as the model is asked to give it."""
    if type_.kind in wraps:
        return to_json({ANSWER: value})
    return to_text(value) if type_.kind in ("text", "enum") else to_json(value)


def read_reply(text: str, type_: Type) -> Value:
    """The value that a reply gives. Raises `MisfitError` where it gives none, or several."""
    if "</think>" in text:
        text = _THINKING.sub("", text)
    if not (text := text.strip()):
        raise MisfitError("the reply is empty")
    if type_.kind == "text" or text in type_.options:
        return text
    core = type_.present
    found, data = _json_in(text, repair=core.kind in ("list", "record"))
    if found:
        try:
            return _from_json(data, type_)
        except MisfitError:
            if isinstance(data, dict | list) and text[0] in "{`":
                raise
    if type_.kind == "optional" and text.strip(_DECORATION).lower() in ("null", "none"):
        return None
    return _from_prose(text, core)


def _json_in(text: str, repair: bool) -> tuple[bool, Any]:
    if fenced := _FENCED.search(text):
        text = fenced[1]
    start = min((i for i in (text.find("{"), text.find("[")) if i >= 0), default=0)
    span = text[start : max(text.rfind("}"), text.rfind("]")) + 1]
    # In prose, only a list, a record or a wrapped answer is looked for between brackets.
    for candidate in (text, span if repair or ANSWER in span else ""):
        try:
            return True, json.loads(candidate, strict=False)
        except (ValueError, RecursionError):
            continue
    # Repair mends quotes and commas. It would also close a reply that stops short, so that is
    # left invalid.
    tail = text[start:]
    if repair and span and all(tail.count(a) == tail.count(b) for a, b in ("{}", "[]")):
        from json_repair import loads

        try:
            return True, loads(span)
        except (ValueError, RecursionError):
            pass
    return False, None


def _from_json(data: Any, type_: Type) -> Value:
    if isinstance(data, dict) and len(data) == 1:
        core = type_.present
        own_field = ANSWER in dict(core.fields) and core is type_
        if (ANSWER in data and not own_field) or core.kind not in ("record", "any"):
            [data] = data.values()
    if isinstance(data, str) and type_.kind in ("enum", "int", "float", "bool"):
        return _from_prose(data, type_)
    return coerce(data, type_, lenient=True)


def _from_prose(text: str, type_: Type) -> Value:
    if type_.kind in ("text", "any"):
        return text
    if type_.kind == "list" and (bullets := _BULLET.findall(text)):
        return [_from_prose(bullet.strip(), type_.inner) for bullet in bullets]
    for candidate in (text, text.strip(_DECORATION.replace(".", "")).rstrip(_DECORATION)):
        try:
            return coerce(candidate, type_, lenient=True)
        except MisfitError:
            continue
    if type_.kind in ("int", "float"):
        word = _single_mention(text, rf"(?<![\w.,/]){_NUMBER}(?![\w/]|[.,]\d)", loose=True)
        word = word and word.replace(",", "")
    elif type_.kind == "bool":
        word = _single_mention(text, r"(?i:\b(?:true|false|yes|no)\b)", loose=False)
    elif type_.kind == "enum":
        # A one-letter option may be an ordinary word, so it must be marked out as the answer.
        words = all(len(option) > 2 for option in type_.options)
        options = "|".join(map(re.escape, sorted(type_.options, key=len, reverse=True)))
        word = _single_mention(text, rf"(?<!\w)(?{'i' * words}:{options})(?!\w)", loose=words)
    else:
        word = None
    if word is None:
        raise MisfitError(f"expected {describe(type_)}, found {shorten(text)}")
    return coerce(word, type_, lenient=True)


def _single_mention(text: str, word: str, loose: bool) -> str | None:
    """The one `word` that the text gives as its answer. `loose` takes it from anywhere."""
    if re.search(rf"{word}[*_`\"')]*,?\s*(?:or|and|/)\s*[*_`\"'(]*{word}", text):
        return None
    marked = [
        rf"{_STATED}({word})(?![*_`\"')]*\s+is\s+(?:not|wrong|incorrect))",
        rf"(?:\*\*|\\boxed\{{)({word})[.)]?(?:\*\*|\}})",
        rf"\A[*_`\"'(\s]*({word})[*_`\"']*(?:[.):{',' * (not loose)}](?:\s|\Z)|\n| - )",
        rf"(?:\bis|:)\s+[*_`\"'(]*({word})[*_`\"').!]*\Z",
    ]
    for pattern in marked + [f"({word})"] * (loose and not _NEGATED.search(text)):
        if mentions := re.findall(pattern, text):
            return str(mentions[0]) if len({m.casefold() for m in mentions}) == 1 else None
    return None
