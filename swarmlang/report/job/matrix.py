"""Lays out a confusion matrix, so that the worst mistakes are in its first corner at any size."""

import math
from collections import Counter
from typing import NamedTuple

from swarmlang.evaluate.classes import Confusion
from swarmlang.report.job.metrics import class_name

MOST_CLASSES = 200
_FEW, _FIT_ON_A_PAGE = 6, 24
_SHADES = 4
_OTHER, _FAILED = "(other)", "(failed)"


class Cell(NamedTuple):
    times: int
    style: str


class Matrix(NamedTuple):
    caption: str
    headings: list[str]
    rows: list[tuple[str, list[Cell | None]]]
    size: str
    """For the style sheet: small, medium or large."""


def matrix_of(confusion: Confusion) -> Matrix:
    caption = (
        "Rows are labels, and columns are outputs. Right answers are blue and mistakes orange. "
        "Darker is a larger share of the row."
    )
    names = list(confusion.classes)
    size = "small" if len(names) <= _FEW else "medium" if len(names) <= _FIT_ON_A_PAGE else "large"
    if size == "large":
        names = _by_confusion(confusion)
        caption += " The most confused classes come first, side by side; scroll for the rest."
    if len(names) > MOST_CLASSES:
        caption += f" It has the first {MOST_CLASSES} of {len(names):,} classes."
    places = {name: place for place, name in enumerate(names[:MOST_CLASSES])}
    other, failed = len(places), len(places) + 1
    counts = Counter[tuple[str, int]]()
    for (label, output), count in confusion.cells.items():
        if label in places:
            counts[label, failed if output is None else places.get(output, other)] += count
    used = {place for _, place in counts}
    # Those two come first, where they are seen without scrolling.
    headings = {
        place: name for place, name in ((failed, _FAILED), (other, _OTHER)) if place in used
    }
    headings |= {place: class_name(name) for name, place in places.items()}

    def cell(label: str, place: int) -> Cell | None:
        if not (count := counts[label, place]):
            return None
        shade = math.ceil(_SHADES * count / confusion.classes[label].rows)
        return Cell(count, f"{'right' if place == places[label] else 'wrong'}{shade}")

    rows = [
        (class_name(label), [cell(label, place) for place in headings])
        for label in places
        if confusion.classes[label].rows
    ]
    return Matrix(caption, list(headings.values()), rows, size)


def _by_confusion(confusion: Confusion) -> list[str]:
    """Takes the mistakes from the commonest, and puts each new class beside its partner."""
    groups: list[list[str]] = []
    group_of: dict[str, list[str]] = {}
    for *pair, _ in confusion.commonest:
        if not (group := next((group_of[name] for name in pair if name in group_of), [])):
            groups.append(group)
        for name in pair:
            if name not in group_of:
                group_of[name] = group
                group.append(name)
    confused = [name for group in groups for name in group]
    return confused + [name for name in confusion.classes if name not in group_of]
