"""Types as JSON Schema, in the strict form that model servers accept."""

from typing import Any

from swarmlang.ir.types import TEXT, Type, record

ANSWER = "answer"
_SIMPLE = {
    "text": "string",
    "file": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
}


def json_schema(type_: Type) -> dict[str, Any]:
    match type_.kind:
        case "any":
            return {}
        case "enum":
            return {"type": "string", "enum": list(type_.options)}
        case "list":
            return {"type": "array", "items": json_schema(type_.inner)}
        case "optional":
            return {"anyOf": [json_schema(type_.inner), {"type": "null"}]}
        case "record":
            return {
                "type": "object",
                "properties": {name: json_schema(field) for name, field in type_.fields},
                "required": [name for name, _ in type_.fields],
                "additionalProperties": False,
            }
    return {"type": _SIMPLE[type_.kind]}


def naming_files(type_: Type, names: tuple[str, ...]) -> Type:
    """The type with each `file` as a choice among `names`, which is how a model gives one."""
    if type_.kind == "file":
        return Type(kind="enum", options=names) if names else TEXT
    if type_.item:
        return Type(kind=type_.kind, item=naming_files(type_.item, names))
    if type_.fields:
        return record({name: naming_files(field, names) for name, field in type_.fields})
    return type_


def as_asked(type_: Type, wraps: frozenset[str]) -> Type:
    """A reply's type as a model is asked for it: in an object, where its kind is in `wraps`."""
    return record({ANSWER: type_}) if type_.kind in wraps else type_
