"""The rows of one comparison, and the instruction that every optimizer starts from."""

import json
import random
from pathlib import Path
from typing import NamedTuple

TRAINING_ROWS = 150
VALIDATION_ROWS = 50

Row = dict[str, str]
"""It has a `text` and a `label`."""


class Task(NamedTuple):
    instruction: str
    options: list[str]
    train: list[Row]
    validation: list[Row]
    fresh: list[Row]
    """No optimizer sees these."""

    @classmethod
    def of(cls, instruction: str, rows: list[Row], fresh_rows: int, seed: int) -> "Task":
        distinct = list({row["text"]: row for row in rows}.values())
        seen = TRAINING_ROWS + VALIDATION_ROWS
        drawn = random.Random(seed).sample(distinct, seen + fresh_rows)
        options = sorted({row["label"] for row in rows})
        return cls(
            instruction, options, drawn[:TRAINING_ROWS], drawn[TRAINING_ROWS:seen], drawn[seen:]
        )


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]
