"""Finds the arguments of a tool call that the tool's JSON Schema has no place for.

A tool would drop them, and the model would take the result for an answer to what it asked.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from swarmlang.diagnostics import listing

Schema = dict[str, Any]

_COMBINERS = ("anyOf", "oneOf", "allOf", "then", "else")
_OPENERS = ("additionalProperties", "unevaluatedProperties", "patternProperties")
_ANYTHING: Schema = {"additionalProperties": True}


def unknown_arguments(
    arguments: dict[str, Any], schema: Schema, spelling: Callable[[str], str] = str
) -> str | None:
    """What to tell the model, if anything. Names of one `spelling` are the same to the tool.

    An object takes only the properties that its schema lists, unless the schema allows more.
    """
    pending: list[tuple[str, Any, list[Any]]] = [("", arguments, [schema])]
    while pending:
        path, value, schemas = pending.pop()
        parts = _parts(schemas, schema)
        if isinstance(value, str) and not any(_admits(part, "string") for part in parts):
            with suppress(ValueError, RecursionError):  # tools read a record that comes as text
                value = json.loads(value)
        if isinstance(value, list):
            for index, item in enumerate(value):
                inner = [_item(part, index) for part in parts if _admits(part, "array")]
                pending.append((f"{path}[{index}]", item, inner))
        elif isinstance(value, dict):
            objects = [part for part in parts if _admits(part, "object")]
            known = list(dict.fromkeys(name for part in objects for name in _properties(part)))
            unused = {spelling(name): name for name in known if name not in value}
            unknown = []
            for written, item in value.items():
                name = written if written in known else unused.pop(spelling(written), written)
                inner = [found for part in objects if (found := _field(part, name, not path))]
                if objects and not inner:
                    unknown.append(written)
                pending.append((f"{path}.{name}".removeprefix("."), item, inner))
            if unknown:
                return _message(path, unknown, known)
    return None


def _parts(schemas: list[Any], root: Schema) -> list[Schema]:
    """The schemas that describe a value, with references followed and alternatives laid flat."""
    parts, seen, pending = [], set(), list(schemas)
    while pending:
        schema = pending.pop(0)
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        inner = [_target(schema["$ref"], root)] if "$ref" in schema else []
        for found in (schema[key] for key in _COMBINERS if key in schema):
            inner += found if isinstance(found, list) else [found]
        pending += inner
        # One that only points to others, or only says what is required, allows nothing by itself.
        is_empty = bool(inner) or schema.keys() == {"required"}
        if not is_empty or schema.keys() & {"properties", "items", *_OPENERS}:
            parts.append(schema)
    return parts


def _target(reference: object, root: Schema) -> Any:
    """What a `$ref` points to. One that leads outside the schema may allow anything."""
    document, *steps = str(reference).split("/")
    found: Any = root if document == "#" else None
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found or _ANYTHING


def _admits(part: Schema, kind: str) -> bool:
    kinds = part.get("type", kind)
    return kind in kinds if isinstance(kinds, list) else bool(kinds == kind)


def _properties(part: Schema) -> Schema:
    return found if isinstance(found := part.get("properties"), dict) else {}


def _item(part: Schema, index: int) -> Any:
    first = part.get("prefixItems")
    inner = first[index] if isinstance(first, list) and index < len(first) else part.get("items")
    return inner if isinstance(inner, dict) else _ANYTHING


def _field(part: Schema, name: str, is_top: bool) -> Schema | None:
    """The schema of one field of an object, or None where it can't have that field."""
    listed, others = _properties(part), [part[key] for key in _OPENERS if key in part]
    if name in listed:
        found = listed[name]
    elif others:
        if all(other is False for other in others):
            return None
        found = None if "patternProperties" in part else others[0]
    # Servers list no properties both for a tool with no arguments and for a free-form argument.
    elif listed or (is_top and "properties" in part):
        return None
    else:
        found = None
    return found if found and isinstance(found, dict) else _ANYTHING


def _message(path: str, unknown: list[str], known: list[str]) -> str:
    owner, noun = (f"`{path[:200]}`", "field") if path else ("the tool", "argument")
    has = f"its {noun}s are {listing(known, 100)}" if known else "it has none"
    return f"{owner} has no {noun} {listing(name[:64] for name in unknown)}; {has}. Nothing was run"
