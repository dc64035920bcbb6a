"""Made-up values of any type, for simulated models and for estimates."""

import random

from swarmlang.ir.graph import Column
from swarmlang.ir.types import Type
from swarmlang.semantics.values import Value

TYPICAL_ITEMS = 3
_FILLER = " This text stands in for what a real model would write here." * 6


def stand_in(type_: Type, rng: random.Random, nested: bool = False) -> Value:
    match type_.kind:
        case "enum":
            return rng.choice(type_.options)
        case "bool":
            return rng.random() < 0.5
        case "int":
            return rng.randrange(100)
        case "float":
            return round(rng.random(), 3)
        case "list":
            return [stand_in(type_.inner, rng, True) for _ in range(TYPICAL_ITEMS)]
        case "optional":
            return stand_in(type_.inner, rng, nested)
        case "record":
            return {name: stand_in(field, rng, True) for name, field in type_.fields}
    return f"Simulated text {rng.randrange(10_000)}." + ("" if nested else _FILLER)


def stand_in_row(inputs: tuple[Column, ...]) -> dict[str, Value]:
    rng = random.Random(0)
    return {column.name: stand_in(column.type, rng) for column in inputs}
