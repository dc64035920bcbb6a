"""What an optimization found, and what that means in words."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from swarmlang.evaluate.statistics import Interval
from swarmlang.evaluate.summary import Summary
from swarmlang.optimize.search import Candidate, Step
from swarmlang.optimize.selection import Judged, frontier


class Tested(NamedTuple):
    about: str
    summary: Summary


@dataclass
class Optimization:
    swarm: str
    kept: Candidate
    tested: dict[str, Tested]
    """`optimized`, `start`, and the controls that could be afforded."""
    judged: list[Judged]
    steps: list[Step]
    calls: int
    """Paid for by this run; those that came from the cache are not counted."""
    usd: float | None
    held_out: bool
    data: str
    simulated: bool = False
    lock_file: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def test(self) -> dict[str, Summary]:
        return {name: tested.summary for name, tested in self.tested.items()}

    def gain(self, over: str = "start") -> tuple[float, Interval]:
        return self.test["optimized"].gain_over(self.test[over])

    @property
    def frontier(self) -> list[Judged]:
        return frontier(self.judged)

    @property
    def improved(self) -> bool:
        return self.gain()[1][0] > 0

    @property
    def verdict(self) -> str:
        sentences = [self._against_start(), *self._against_controls()]
        if not self.held_out:
            sentences.append("These figures are not held out: the test rows were also trained on.")
        if self.simulated:
            sentences.append("The models were simulated, so this says nothing of real ones.")
        return " ".join(sentences)

    def _against_start(self) -> str:
        optimized, start = self.test["optimized"], self.test["start"]
        gain, (low, high) = self.gain()
        change = (
            f"{start.score:.2f} to {optimized.score:.2f} on {optimized.rows:,} test rows "
            f"({gain:+.2f}; 95% interval {low:+.2f} to {high:+.2f})"
        )
        cost = _costs_in_words(optimized, start)
        if self.kept.name == "start":
            return (
                "Nothing was gained: no candidate beat the spec as written on the validation rows. "
                "Try more rows, a larger budget or other agents."
            )
        if low > 0:
            return f"The gain is real: {change}, at {cost}. Commit the lock file."
        if high < 0:
            return f"It got worse: {change}. Commit the lock file only if {cost} is worth that."
        if _cost(optimized) < _cost(start):
            return (
                f"No gain in score is shown: {change}. It is cheaper, at {cost}; "
                f"commit the lock file if a loss of up to {-low:.2f} is acceptable."
            )
        return (
            f"No gain is shown: {change}. That may be chance; "
            f"test on more rows before relying on it."
        )

    def _against_controls(self) -> list[str]:
        optimized, said = self.test["optimized"], []
        for name, what in (("single", "One agent"), ("voted", "Plain voting at the same cost")):
            if name not in self.tested or (
                name == "voted" and self.tested[name].about == self.tested["single"].about
            ):
                continue
            about, control = self.tested[name]
            _, (low, high) = self.gain(name)
            if high < 0:
                said.append(f"{what} does better ({about}: {control.score:.2f}); use that instead.")
            elif low <= 0 and (name == "voted" or control.calls_per_row < optimized.calls_per_row):
                said.append(f"{what} is not shown to be worse ({about}: {control.score:.2f}).")
        return said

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
            "calls": self.calls,
            "usd": self.usd,
            "test": self.figures(),
            "improved": self.improved,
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


def _costs_in_words(optimized: Summary, start: Summary) -> str:
    """Demonstrations add no call but lengthen each, so calls alone could mislead."""
    calls = "call" if optimized.calls_per_row == 1 else "calls"
    said = f"{optimized.calls_per_row:.3g} {calls} a row against {start.calls_per_row:.3g}"
    if not (start.usd_per_row or start.tokens_per_row):
        return said
    what = "cost" if start.usd_per_row else "tokens"
    return f"{said}, and {_cost(optimized) / _cost(start):.2g}× the {what}"


def _cost(summary: Summary) -> float:
    return summary.usd_per_row or summary.tokens_per_row or summary.calls_per_row
