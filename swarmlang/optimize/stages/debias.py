"""`debias()`: corrects a model that favours some labels, from its probability for each."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from swarmlang.ir.graph import Op, Swarm
from swarmlang.ir.target import DebiasStage
from swarmlang.optimize.budgeting import PILOT_ROWS, Effort, Outline
from swarmlang.optimize.demonstrations import label_of
from swarmlang.optimize.study import Candidate, RowRun, Stage, Study
from swarmlang.runtime.results import Exchange

SKEW = 2.0
"""The standard errors by which a label must be given too often, to be worth paying for rows."""
SPREAD = 2.0
"""The prior's standard deviation for a label's bias, in log odds."""
_UNLIKELY = 1e-6


@dataclass
class Debias(Stage):
    settings: DebiasStage
    name = "debias"

    def applies(self, swarm: Swarm) -> bool:
        return any(map(_can_be_corrected, swarm.ops))

    def estimate(self, outline: Outline) -> Effort:
        return Effort(min(self.settings.rows, outline.train_rows), turns=2)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        graph = study.wiring.graph(current.overlay.edges)
        labels = {
            node: label.name
            for node in study.tunable_nodes(current)
            if _can_be_corrected(study.swarm.op(node)) and (label := label_of(study, node, graph))
        }
        # The validation rows have run already, so looking for a skew in them is free.
        if labels and study.validation:
            runs = await study.run(current, study.validation)
            labels = {n: label for n, label in labels.items() if _is_skewed(_said(runs, n, label))}
        if not labels:
            return []
        names, rows = study.runner.names, study.shuffled("debias")
        asking = current.tuned("", {names[node]: {"bias": {}} for node in labels})
        rows = rows[: study.affordable_rows(asking, 1.5, self.settings.rows)]
        study.progress.begin("debias: reading probabilities", len(rows))
        runs = await study.run(asking, rows[:PILOT_ROWS])
        said = [exchange for n, label in labels.items() for exchange, _ in _said(runs, n, label)]
        if said and not any(exchange.replies[-1].probabilities for exchange in said):
            return []
        runs += await study.run(asking, rows[PILOT_ROWS:])
        changes = {
            names[node]: {"bias": bias}
            for node, label in labels.items()
            if (bias := _fit(_said(runs, node, label), study.swarm.op(node).reply_type.options))
        }
        return [current.tuned(f"{current.name}, debiased", changes)] if changes else []


def _can_be_corrected(op: Op) -> bool:
    """Samples would all become the likeliest option, and a new one might fail `require`."""
    return op.calls_model and op.reply_type.kind == "enum" and op.samples == 1 and not op.require


def _said(runs: list[RowRun], node: int, label: str) -> list[tuple[Exchange, str]]:
    """A node's valid exchanges, each with its row's label."""
    return [
        (exchange, run.example.labels[label])
        for run in runs
        if node in run.outcome.results
        for exchange in run.outcome.results[node].exchanges
        if exchange.valid
    ]


def _is_skewed(said: list[tuple[Exchange, str]]) -> bool:
    """Whether some label is wrongly given more often than it is wrongly withheld."""
    wrong = [(exchange.value, label) for exchange, label in said if exchange.value != label]
    given, missed = (Counter(pair[side] for pair in wrong) for side in (0, 1))
    return any(n - missed[one] > SKEW * math.sqrt(n + missed[one]) for one, n in given.items())


def _fit(said: list[tuple[Exchange, str]], options: tuple[str, ...]) -> dict[str, float]:
    """Returns the likeliest biases, or none unless they make more of these rows right."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    rows = [(found, label) for one, label in said if (found := one.replies[-1].probabilities)]
    if not rows:
        return {}
    logs = np.log([[found.get(one, 0) + _UNLIKELY for one in options] for found, _ in rows])
    truth = np.array([[label == option for option in options] for _, label in rows])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        """The last number is a temperature, without which an overconfident model misleads."""
        bias, scale = point[:-1], point[-1]
        fitted = log_softmax(scale * logs + bias, axis=1)
        errors = np.exp(fitted) - truth
        slope = np.append(errors.sum(axis=0) + bias / SPREAD**2, (errors * logs).sum())
        return float(bias @ bias / (2 * SPREAD**2) - fitted[truth].sum()), slope

    bounds = [(-5.0, 5.0)] * len(options) + [(0.2, 5.0)]
    point = minimize(loss, np.append(np.zeros(len(options)), 1), jac=True, bounds=bounds).x
    bias = (point[:-1] / point[-1]).round(2)
    before, after = ((logs + b).argmax(axis=1) == truth.argmax(axis=1) for b in (0, bias))
    found = {option: float(shift) for option, shift in zip(options, bias, strict=True) if shift}
    return found if after.sum() > before.sum() else {}
