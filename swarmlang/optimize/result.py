"""What an optimization found, and whether it may replace what was there."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from swarmlang.evaluate.statistics import Interval, Scale
from swarmlang.evaluate.summary import Summary
from swarmlang.optimize.cost import Cost
from swarmlang.optimize.study import Candidate, Step
from swarmlang.optimize.selection import Judged, frontier
from swarmlang.optimize.verdict import verdict_of
from swarmlang.runtime.calls.ledger import Paid, Spending


class Tested(NamedTuple):
    about: str
    summary: Summary
    cost: Cost
    cost_unit: Literal["usd", "calls"] | None = None
    """The unit in which it was made to cost as much as the kept graph."""


@dataclass
class Optimization(Paid):
    swarm: str
    kept: Candidate
    tested: dict[str, Tested]
    """`optimized`, `start`, and the controls that could be afforded."""
    same_as: dict[str, str]
    """The controls that were left out as repeats, and what each would repeat."""
    dropped: list[str]
    """The controls that couldn't be run."""
    over_limit: list[str]
    """Those of `start` and `previous` that fail `subject_to`, which asks to give up their score."""
    judged: list[Judged]
    scale: Scale
    steps: list[Step]
    spent: Spending
    validated: bool
    held_out: bool
    data: str
    simulated: bool = False
    lock_file: str | None = None
    """The file that the job is for, whether or not it was written."""
    notes: list[str] = field(default_factory=list)

    @property
    def test(self) -> dict[str, Summary]:
        return {name: tested.summary for name, tested in self.tested.items()}

    def gain(self, over: str = "start") -> tuple[float, Interval]:
        return self.test["optimized"].gain_over(self.test[self.same_as.get(over, over)])

    def beats(self, control: str) -> bool:
        """Whether the test rows show the kept graph to be better than the control."""
        return self.gain(control)[1][0] > 0

    def loses_to(self, control: str) -> bool:
        """Whether the test rows show the kept graph to be worse than the control."""
        return self.gain(control)[1][1] < 0

    @property
    def frontier(self) -> list[Judged]:
        return frontier(self.judged, self.scale)

    @property
    def test_rows_chose(self) -> bool:
        """With no validation rows, the test rows choose between the lock file and the new graph."""
        return not self.validated and "previous" in self.tested.keys() - self.over_limit

    @property
    def worse_than(self) -> str | None:
        """`previous` or `start`, where the kept graph lost to it and the spec asked for no loss."""
        if self.test_rows_chose and self.scale.share(self.gain("previous")[0]) < 0:
            return "previous"
        rivals = [n for n in ("previous", "start") if n in self.tested and n not in self.over_limit]
        return next(filter(self.loses_to, rivals), None)

    @property
    def written(self) -> bool:
        """Whether the kept graph goes into the lock file. If not, the file stays as it was."""
        return self.worse_than is None

    @property
    def improved(self) -> bool:
        """Whether it was written, and is shown to beat the start and any constant answer."""
        if not self.written or "constant" in self.dropped:
            return False
        return all(self.beats(name) for name in ("start", "constant") if name in self.tested)

    @property
    def verdict(self) -> str:
        return verdict_of(self)

    def figures(self) -> dict[str, dict[str, Any]]:
        """The test figures, each with the paired gain of `optimized` over it."""
        figures = {name: summary.to_json() for name, summary in self.test.items()}
        for name in figures.keys() - {"optimized"}:
            gain, interval = self.gain(name)
            figures[name] |= {"gain": gain, "gain_interval": list(interval)}
        return figures

    def to_json(self) -> dict[str, Any]:
        front = self.frontier
        return {
            **asdict(self.spent),
            "test": self.figures(),
            "same_as": self.same_as,
            "improved": self.improved,
            "written": self.written,
            "worse_than": self.worse_than,
            "verdict": self.verdict,
            "held_out": self.held_out,
            "simulated": self.simulated,
            "kept": self.kept.name,
            "candidates": [
                {
                    "name": entry.candidate.name,
                    "allowed": entry.allowed,
                    "frontier": any(entry is f for f in front),
                }
                | entry.validation.to_json()
                for entry in self.judged
            ],
            "steps": [
                {k: v for k, v in step._asdict().items() if k != "probabilities"}
                for step in self.steps
            ],
            "lock_file": self.lock_file,
            "notes": self.notes,
        }
