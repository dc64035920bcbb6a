"""Scored rows, and what they come to together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, mean
from typing import Any, NamedTuple

from swarmlang.data.examples import Example
from swarmlang.evaluate.statistics import (
    Interval,
    Scale,
    chance_of_lead,
    mean_interval,
    paired_interval,
)
from swarmlang.runtime.results import Outcome
from swarmlang.semantics.values import Value

MOST_TRACES = 20


class Trace(NamedTuple):
    """A row and all that its nodes did, for a report. One that can't be read has no outcome."""

    place: str
    inputs: Mapping[str, Value]
    outcome: Outcome | None
    error: str | None


class Scored(NamedTuple):
    """One run of one row."""

    example: Example
    score: float
    output: Value
    error: str | None
    calls: int
    usd: float | None
    tokens: int
    seconds: float
    compute: float | None
    warnings: list[str]
    trace: Outcome | None = None
    """Kept only for the worst runs of a pass, since it holds every prompt and reply."""


def badness(run: Scored) -> tuple[bool, float]:
    """Sorts the worst runs first."""
    return run.error is None, run.score


def limit_traces(runs: list[Scored] | dict[int, Scored], traced: list[int]) -> None:
    """Drops the traces of all but the worst of the `traced` runs, and takes those off that list."""
    traced.sort(key=lambda index: (badness(runs[index]), index))
    while len(traced) > MOST_TRACES:
        index = traced.pop()
        runs[index] = runs[index]._replace(trace=None)


@dataclass(frozen=True)
class Summary:
    score: float
    interval: Interval
    rows: int
    calls_per_row: float
    usd_per_row: float | None
    tokens_per_row: float
    seconds_per_row: float
    compute_per_row: float | None
    """Tokens times billions of parameters, where every model is local or has a price."""
    failed: int
    """Runs that had no output, or no score, and got `on_failure`."""
    warned: int
    """Runs that have a score, and a warning too."""
    runs: Sequence[Scored] = field(repr=False, compare=False)
    scale: Scale = field(repr=False, compare=False)

    @classmethod
    def of(cls, runs: Sequence[Scored], scale: Scale) -> "Summary":
        """`scale` is what is known of the score's range from other rows."""
        scale = scale.including(run.score for run in runs if run.error is None)
        costs = [run.usd for run in runs if run.usd is not None]
        compute = [run.compute for run in runs if run.compute is not None]
        score = fmean(run.score for run in runs)
        low, high = mean_interval(list(_by_input(runs).values()), scale)
        return cls(
            score=score,
            interval=(min(low, score), max(high, score)),
            rows=len({id(run.example) for run in runs}),
            calls_per_row=fmean(run.calls for run in runs),
            usd_per_row=fmean(costs) if len(costs) == len(runs) else None,
            tokens_per_row=fmean(run.tokens for run in runs),
            seconds_per_row=fmean(run.seconds for run in runs),
            compute_per_row=fmean(compute) if len(compute) == len(runs) else None,
            failed=sum(run.error is not None for run in runs),
            warned=sum(bool(run.warnings) and run.error is None for run in runs),
            runs=runs,
            scale=scale,
        )

    def gain_over(self, other: "Summary") -> tuple[float, Interval]:
        """The mean difference on the rows that both ran, with its paired interval."""
        a, b = self._paired(other)
        return fmean(a) - fmean(b), paired_interval(a, b, self.scale)

    def error_of_gain(self, other: "Summary | None") -> float:
        """The standard error of its gain over `other`, or else of its own score."""
        if other and other.runs is self.runs:
            return 0.0
        low, high = self.gain_over(other)[1] if other else self.interval
        return (high - low) / 4

    def chance_of_lead(self, other: "Summary") -> float:
        """How often luck alone would give such a lead over `other`, on the rows that both ran."""
        return chance_of_lead(*self._paired(other))

    def _paired(self, other: "Summary") -> tuple[list[float], list[float]]:
        mine, theirs = _by_input(self.runs), _by_input(other.runs)
        shared = [key for key in mine if key in theirs]
        return [mine[key] for key in shared], [theirs[key] for key in shared]

    def by_group(self) -> dict[str, "Summary"]:
        groups = defaultdict(list)
        for run in self.runs:
            groups[run.example.group].append(run)
        return {name: Summary.of(groups[name], self.scale) for name in sorted(groups)}

    def to_json(self) -> dict[str, Any]:
        return {
            "score": self.score,
            "interval": list(self.interval),
            "rows": self.rows,
            "calls_per_row": self.calls_per_row,
            "usd_per_row": self.usd_per_row,
            "seconds_per_row": self.seconds_per_row,
            "failed": self.failed,
            "warned": self.warned,
        }


def _by_input(runs: Sequence[Scored]) -> dict[str, float]:
    """Duplicates and repeats of a row are not new evidence, so each input counts once."""
    scores = defaultdict(list)
    for run in runs:
        scores[run.example.family].append(run.score)
    # `mean` is exact, so the repeats of one score come to that very score.
    return {key: mean(values) if values[1:] else values[0] for key, values in scores.items()}
