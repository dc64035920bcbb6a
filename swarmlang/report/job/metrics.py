"""The tables and sentences about metrics, classes and judges, for terminals and pages alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from swarmlang.diagnostics import plural
from swarmlang.report.style import printable

if TYPE_CHECKING:
    from swarmlang.evaluate.classes import Confusion
    from swarmlang.evaluate.summary import Grade, Scored, Summary

Columns = tuple[list[str], dict[str, list[str]]]
"""The names of a table's rows, and its other columns by heading."""
LONGEST_NAME = 32
_CLASS_FIGURES = {
    "accuracy": "accuracy",
    "precision": "macro precision",
    "recall": "macro recall",
    "macro_f1": "macro-F1",
}


def columns(summary: Summary) -> Columns:
    """Returns the named metrics, and then the figures over classes."""
    own = summary.metrics
    named = [(printable(name, 2 * LONGEST_NAME), one) for name, one in own.items()]
    named += [
        (_CLASS_FIGURES[name], one)
        for name, one in summary.class_figures.items()
        if name not in own or own[name].score != one.score
    ]
    return [name for name, _ in named], {
        "value": [one.scale.text(one.score, 1) for _, one in named],
        "95% interval": [" to ".join(map(one.scale.text, one.interval)) for _, one in named],
        "rows": [f"{one.rows:,}" for _, one in named],
    }


def class_notes(confusion: Confusion) -> Iterator[str]:
    """Says what the means over classes leave out, or count as zero."""
    counts = confusion.classes.values()
    if absent := sum(not one.rows for one in counts):
        yield (
            f"The macro figures are means over the {len(counts) - absent:,} classes that are some "
            f"row's label, without {absent:,} that only the output had."
        )
    if unused := sum(not one.predicted for one in counts):
        yield f"The output never gave {unused:,} of the classes, whose precision counts as 0."


def confusions(confusion: Confusion, most: int) -> Columns:
    shown = confusion.commonest[:most]
    return [f"{class_name(a)} taken for {class_name(b)}" for a, b, _ in shown], {
        "times": [f"{times:,}" for *_, times in shown],
        "of that label": [f"{n / confusion.classes[label].rows:.0%}" for label, _, n in shown],
    }


def weakest_classes(confusion: Confusion, most: int) -> Columns:
    labels = [(name, counts) for name, counts in confusion.classes.items() if counts.rows]
    shown = sorted(labels, key=lambda item: item[1].f1)[:most]
    return [class_name(name) for name, _ in shown], {
        "precision": [f"{counts.precision:.2f}" for _, counts in shown],
        "recall": [f"{counts.recall:.2f}" for _, counts in shown],
        "F1": [f"{counts.f1:.2f}" for _, counts in shown],
        "labelled": [f"{counts.rows:,}" for _, counts in shown],
        "predicted": [f"{counts.predicted:,}" for _, counts in shown],
    }


def class_name(name: str) -> str:
    return printable(name, LONGEST_NAME) or "(empty)"


def about_judge(summary: Summary) -> Iterator[str]:
    if judge := summary.judge:
        yield judge.in_words()


def failures(summary: Summary) -> Iterator[tuple[str, list[tuple[Scored, Grade]]]]:
    """Yields each metric that failed by itself on some runs, with those runs."""
    grades = {
        f"the metric `{name}`": [run.grades[name] for run in summary.runs]
        for name in summary.runs[0].grades
    }
    if summary.runs[0].by_labels:
        grades["`check_judge`"] = [run.by_labels for run in summary.runs if run.by_labels]
    for what, found in grades.items():
        pairs = zip(summary.runs, found, strict=True)
        if failed := [(run, grade) for run, grade in pairs if grade.error not in (None, run.error)]:
            yield what, failed


def problems(summary: Summary) -> Iterator[str]:
    for what, failed in failures(summary):
        run, grade = failed[0]
        count = plural(len(failed), "row")
        yield f"{what} failed on {count}, such as {run.example.place}: {grade.error}"
    for name in summary.runs[0].grades:
        if all(run.grades[name].value is None for run in summary.runs):
            yield f"the metric `{name}` has a value on no row"
    if summary.runs[0].by_labels and not summary.judge:
        yield "the judge was not checked: none of these rows has both a label and its verdict"
