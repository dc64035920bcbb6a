"""How often the 95% intervals hold the true figure, on rows drawn from known confusion matrices.

python -m benchmarks.scores.intervals [DRAWS]
"""

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlang.evaluate.agreement import Agreement
from swarmlang.evaluate.class_figures import Jackknife, Pair

Floats = NDArray[np.float64]
TASKS = {
    "2 classes, one of 5%, 200 rows": ([95, 5], 200),
    "3 classes of 85%, 10% and 5%, 60 rows": ([85, 10, 5], 60),
    "20 classes by Zipf's law, 400 rows": ([1 / rank for rank in range(1, 21)], 400),
    "150 equal classes, 450 rows": ([1] * 150, 450),
    "150 equal classes, 1,500 rows": ([1] * 150, 1_500),
}


class Rates(NamedTuple):
    figure: float
    gain: float
    false_gain: float
    """How often one of two equal classifiers is shown to be the better."""


def classifier(shares: Floats, best: float, worst: float) -> Floats:
    """Returns each output's chance by label. Rarer classes have the lower recall."""
    recall, others = np.linspace(best, worst, len(shares)), shares * (1 - np.eye(len(shares)))
    chances: Floats = np.diag(recall) + others * ((1 - recall) / others.sum(axis=1))[:, None]
    return chances


def true_figure(figure: str, shares: Floats, chances: Floats) -> float:
    sizes = (shares + shares @ chances) / 2 if figure == "macro_f1" else shares
    return float(np.mean(shares * np.diag(chances) / sizes))


def rates(figure: str, weights: list[float], count: int, draws: int) -> Rates:
    rng, shares = np.random.default_rng(0), np.array(weights) / sum(weights)
    good, worse = classifier(shares, 0.9, 0.6), classifier(shares, 0.9, 0.45)
    truth = true_figure(figure, shares, good)
    gain, found = truth - true_figure(figure, shares, worse), []
    for _ in range(draws):
        labels, shared = rng.choice(len(shares), count, p=shares), rng.random(count)
        figures = []
        for chances in (good, good, worse):
            # On half of the rows, a classifier has the luck that the others have.
            luck = np.where(rng.random(count) < 0.5, shared, rng.random(count))
            outputs = (chances.cumsum(axis=1)[labels] < luck[:, None]).sum(axis=1)
            pairs = zip(labels.tolist(), outputs.tolist(), strict=True)
            figures.append(Jackknife(figure, [(Pair(str(a), str(b)),) for a, b in pairs]))
        one, same, other = figures
        (low, high), (least, most) = one.interval, one.gain_over(other)[1]
        found.append((low <= truth <= high, least <= gain <= most, one.gain_over(same)[1][0] > 0))
    return Rates(*np.mean(found, axis=0).tolist())


def kappa_coverage(right: float, skill: float, count: int, draws: int) -> float:
    """`right` is the share of right outputs, and `skill` the judge's chance of a true verdict."""
    rng, passed = np.random.default_rng(0), right * skill + (1 - right) * (1 - skill)
    by_chance = right * passed + (1 - right) * (1 - passed)
    truth, held = (skill - by_chance) / (1 - by_chance), []
    for _ in range(draws):
        labels, agrees = (rng.random((2, count)) < [[right], [skill]]).tolist()
        found = Agreement.of([[(a, a == b)] for a, b in zip(labels, agrees, strict=True)])
        if interval := found.kappa_interval:
            held.append(interval[0] <= truth <= interval[1])
    return float(np.mean(held))


def main(draws: int) -> None:
    print("| Rows | Figure | Holds the figure | Holds the gain | False gains |")
    for name, (weights, count) in TASKS.items():
        for figure in ("macro_f1", "balanced_accuracy"):
            cells = " | ".join(f"{rate:.1%}" for rate in rates(figure, weights, count, draws))
            print(f"| {name} | {figure} | {cells} |", flush=True)
    for case in ((0.5, 0.5, 30), (0.8, 0.9, 30), (0.8, 0.9, 200)):
        print(f"kappa, for {case}: {kappa_coverage(*case, draws):.1%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
