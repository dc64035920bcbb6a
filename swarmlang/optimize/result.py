"""What an optimization found, whether it may replace what was there, and the verdict."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from swarmlang.diagnostics import plural
from swarmlang.evaluate.statistics import Interval, Scale
from swarmlang.evaluate.summary import Summary
from swarmlang.optimize.cost import Cost, dearer_in, in_words
from swarmlang.optimize.selection import Judged, frontier
from swarmlang.optimize.study import Candidate, Step
from swarmlang.runtime.calls.ledger import Paid, Spending

_SAVINGS = {
    "usd": "It is cheaper",
    "calls": "It makes fewer calls",
    "upgrades": "It is cheaper",
    "tokens": "It uses fewer tokens",
}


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
    teacher: str | None = None
    """What made the labels, where the rows had none."""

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
        return _verdict_of(self)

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


def _verdict_of(result: Optimization) -> str:
    sentences = [
        _against_start(result) if result.written else _why_not_written(result),
        *_against_constant(result),
        *_against_agents(result),
        *_against_lock_file(result),
    ]
    if not result.held_out:
        sentences.append("These figures are not held out: the test rows were also trained on.")
    if result.teacher:
        sentences.append(f"Every score is agreement with {result.teacher}, which may be wrong.")
    if result.simulated:
        sentences.append("The models were simulated, so this says nothing of real ones.")
    return " ".join(sentences)


def _why_not_written(result: Optimization) -> str:
    if result.worse_than == "previous":
        found = "It is worse" if result.loses_to("previous") else "It scored lower"
        return (
            f"{found} than the lock file that is there: {_change(result, 'previous')}. "
            "So that file was left as it is."
        )
    change = _change(result, "start")
    if result.same_as.get("previous") == "optimized":
        return (
            f"The lock file that is there is worse than the spec as written: {change}. "
            "Nothing was written; delete that file to run the spec as written."
        )
    said = f"It got worse than the spec as written: {change}. So no lock file was written."
    if dearer_in(result.tested["start"].cost, result.tested["optimized"].cost):
        said += " To give up score for a lower cost, state a limit in `subject_to`."
    return said


def _against_start(result: Optimization) -> str:
    if result.kept.name == "start":
        why = (
            "no candidate was shown to beat the spec as written on the validation rows"
            if result.validated
            else "no stage changed the spec as written"
        )
        return f"Nothing was gained: {why}. Try more rows, a larger budget or other agents."
    optimized, start = result.tested["optimized"].cost, result.tested["start"].cost
    change, cost = _change(result, "start"), in_words(optimized, start)
    if result.improved:
        return f"The gain is real: {change}, at {cost}. Commit the lock file."
    if result.beats("start"):
        return f"The score rose, but that may not mean much: {change}, at {cost}."
    if result.loses_to("start"):
        return (
            f"It gives up score to meet `subject_to`, which the spec as written doesn't: {change}, "
            f"at {cost}. Commit the lock file if the limit is worth that."
        )
    saving = dearer_in(start, optimized)
    # Fewer calls are no saving where one price is known and the other isn't.
    if saving and (saving == "usd" or (start.usd is None) == (optimized.usd is None)):
        loss = result.scale.text(-result.gain()[1][0])
        return (
            f"No gain in score is shown: {change}. {_SAVINGS[saving]}, at {cost}; "
            f"commit the lock file if a loss of up to {loss} is acceptable."
        )
    return (
        f"No gain is shown: {change}, at {cost}. The difference may be chance; "
        "test on more rows before relying on it."
    )


def _against_constant(result: Optimization) -> Iterator[str]:
    if "constant" in result.dropped and result.beats("start"):
        yield "It could not be compared with a constant answer, which may score as well."
    if "constant" not in result.tested or result.beats("constant"):
        return
    control = _scored(result, "constant")
    if result.loses_to("constant"):
        yield f"A constant answer does better ({control}), with no model at all."
    else:
        yield f"It is not shown to beat a constant answer ({control}), which needs no model."
    if result.beats("start"):
        yield "Before relying on it, test on more rows, or use a score that rewards rare answers."


def _against_agents(result: Optimization) -> Iterator[str]:
    for name in ("single", "voted"):
        if (control := result.tested.get(name)) is None:
            continue
        what = {
            None: "One agent",
            "usd": "Plain voting at the same cost",
            "calls": "Plain voting with as many calls",
        }[control.cost_unit]
        is_rival = name == "voted" or dearer_in(result.tested["optimized"].cost, control.cost)
        if result.loses_to(name):
            yield f"{what} does better ({_scored(result, name)}); consider that instead."
        elif is_rival and not result.beats(name):
            yield f"{what} is not shown to be worse ({_scored(result, name)})."


def _against_lock_file(result: Optimization) -> Iterator[str]:
    if "previous" not in result.tested:
        return
    if result.worse_than != "previous":
        score = result.scale.text(result.test["previous"].score)
        which = "it replaces" if result.written else "is there"
        limit = ", but doesn't meet `subject_to`" if "previous" in result.over_limit else ""
        yield f"The lock file that {which} scores {score}{limit}."
    if result.test_rows_chose and result.worse_than != "start":
        yield (
            "With no validation rows, the test rows chose between the two, "
            "so the winner's score may be a little too high."
        )


def _change(result: Optimization, control: str) -> str:
    scale, optimized = result.scale, result.test["optimized"]
    gain, (low, high) = result.gain(control)
    return (
        f"{scale.text(result.test[control].score)} to {scale.text(optimized.score)} on "
        f"{plural(optimized.rows, 'test row')} ({scale.signed(gain)}; "
        f"95% interval {scale.signed(low)} to {scale.signed(high)})"
    )


def _scored(result: Optimization, control: str) -> str:
    return f"{result.tested[control].about}: {result.scale.text(result.test[control].score)}"
