"""How well a judge's verdicts agree with those of the labels, beyond what chance would give."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import quantiles
from typing import Any

from swarmlang.diagnostics import plural
from swarmlang.evaluate.statistics import Interval, mean_interval

_CELLS = ((True, True), (True, False), (False, True), (False, False))
_DRAWS = 4_000


@dataclass(frozen=True)
class Agreement:
    rows: int
    """The distinct inputs that have both verdicts."""
    share: float
    """The share of the outputs on which the two agree."""
    interval: Interval
    kappa: float | None
    """Cohen's: 1 for full agreement, 0 for that of chance. None where the labels are all alike."""
    kappa_interval: Interval | None
    right: int
    """The outputs that are right by the labels."""
    right_failed: int
    """Those of them that the judge failed."""
    wrong: int
    wrong_passed: int

    @classmethod
    def of(cls, families: Sequence[Sequence[tuple[bool, bool]]]) -> "Agreement":
        """Takes, for each distinct input, the labels' and the judge's verdict on each run."""
        counts = Counter(verdicts for family in families for verdicts in family)
        passed, failed, slipped, caught = (counts[cell] for cell in _CELLS)
        # Repeats of a row are no new evidence, so each input counts once.
        cells = [sum(f.count(cell) / len(f) for f in families) for cell in _CELLS]
        agreed = [sum(a == b for a, b in family) / len(family) for family in families]
        kappa = _kappa(*cells) if passed + failed and slipped + caught else None
        return cls(
            len(families),
            sum(agreed) / len(agreed),
            mean_interval(agreed),
            kappa,
            None if kappa is None else _kappa_interval(cells, kappa),
            right=passed + failed,
            right_failed=failed,
            wrong=slipped + caught,
            wrong_passed=slipped,
        )

    def in_words(self) -> str:
        low, high = self.interval
        said = (
            f"On {plural(self.rows, 'row')} with a label, the judge agrees with the labels on "
            f"{self.share:.0%} (95% interval {low:.0%} to {high:.0%})."
        )
        if self.kappa_interval is None:
            return (
                f"{said} By the labels, every output is {'right' if self.right else 'wrong'}, so "
                "that can't be told from chance: label more rows, or state `check_judge`."
            )
        low, high = self.kappa_interval
        return (
            f"{said} Corrected for chance that is {self.kappa:z.2f} (Cohen's kappa, {low:z.2f} to "
            f"{high:z.2f}): it passed {self.wrong_passed:,} of "
            f"{plural(self.wrong, 'wrong output')}, and failed {self.right_failed:,} of "
            f"{plural(self.right, 'right one')}."
        ) + " So it is not shown to do better than chance." * (low <= 0)

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}


def _kappa(passed: float, failed: float, slipped: float, caught: float) -> float:
    by_chance = (passed + failed) * (failed + caught) + (passed + slipped) * (slipped + caught)
    return 2 * (passed * caught - failed * slipped) / by_chance


def _kappa_interval(cells: Sequence[float], kappa: float) -> Interval:
    """Jeffreys' interval, which unlike the textbook one stays open where a cell is empty."""
    rng = random.Random(0)
    draws = [_kappa(*(rng.gammavariate(n + 0.5, 1) for n in cells)) for _ in range(_DRAWS)]
    low, *_, high = quantiles(draws, n=40)
    return min(low, kappa), max(high, kappa)
