"""Roughly what an optimization will cost, from how each stage works."""

import math
from typing import NamedTuple

from swarmlang.ir import target as stages
from swarmlang.ir.overlay import Demonstration, Tuning
from swarmlang.optimize import demos, rewrite
from swarmlang.optimize.budgeting import Allowance, Costing, stages_of
from swarmlang.optimize.stages.edges.pace import (
    PATIENT_CALLS,
    PATIENT_STEPS,
    graphs_per_step,
    patience,
    round_size,
)
from swarmlang.runtime.calls.budget import Amount
from swarmlang.runtime.forecast import Forecast, Range
from swarmlang.semantics.values import to_text

_TEST_PASSES = 3
"""The kept graph, and controls that share most of their calls with it or with the start."""


class _Work(NamedTuple):
    rows: float
    """How many runs of a row it makes."""
    turns: float
    """How many of them wait for each other."""
    shown: int = 0
    """The demonstrations that a node has from then on."""


def likely_cost(costing: Costing, allowance: Allowance, total: Amount) -> Forecast:
    """Its `seconds` are those of the runs that wait for each other."""
    splits, validation = costing.splits, allowance.validation_rows
    found, turns, shown = _row(costing, allowance, 0).times(Range.exactly(validation)), 2.0, 0
    for stage in stages_of(costing.target, costing.wiring.swarm):
        work = _work(stage, costing, allowance, total)
        turns, shown = turns + work.turns, max(shown, work.shown)
        rows = Range.exactly(work.rows + validation)
        found = found.then(_row(costing, allowance, shown).times(rows))
    row = _row(costing, allowance, shown)
    found = found.then(row.times(Range.exactly(_TEST_PASSES * len(splits.test))))
    found.seconds = turns * row.seconds
    return found.times(
        Range.exactly(min(1, total.pays_for(Amount(found.calls.likely, found.usd or 0))))
    )


def _row(costing: Costing, allowance: Allowance, shown: int) -> Forecast:
    """A row in which every agent runs once, with `shown` demonstrations."""
    wiring, swarm = costing.wiring, costing.wiring.swarm
    graph, examples = wiring.graph(wiring.start_edges()), costing.splits.train[:shown]
    stand_ins = tuple(
        Demonstration(row="-", prompt=to_text(example.row.inputs), reply="") for example in examples
    )
    tuning = Tuning(demonstrations=stand_ins)
    row = costing.forecast(graph, {swarm.nodes[n].name: tuning for n in graph if swarm.op(n).tune})
    wider = row.times(Range.exactly(allowance.row.calls / (row.calls.likely or 1)))
    wider.seconds = row.seconds
    return wider


def _work(stage: stages.Stage, costing: Costing, allowance: Allowance, total: Amount) -> _Work:
    train, agents = len(costing.splits.train), max(1, round(allowance.row.calls))
    match stage:
        case stages.EdgesStage():
            return _edges(stage, costing, agents, total)
        case stages.ReinforceStage():
            return _Work(stage.steps * stage.samples, stage.steps)
        case stages.DemosStage():
            # Each round of the race runs about two passes, one of them new.
            rounds = math.ceil(math.log2(stage.sets))
            rows = max(allowance.validation_rows, min(demos.RACE_ROWS, train))
            classes = max([3, *(len(label.type.options) for label in costing.target.labels)])
            return _Work((1 + rounds) * rows, 2 * stage.sets, min(stage.keep, 2 * classes))
        case stages.Ucb1Stage():
            return _Work(stage.iterations + stage.history, stage.iterations, 1)
        case stages.OnlineDemosStage():
            steps = stage.passes * train // stage.every
            return _Work(steps * (stage.every + 2 * stage.window), steps, stage.keep)
        case stages.RewriteStage():
            return _Work(stage.rounds * agents * 2 * rewrite.ROWS, stage.rounds * agents * 3)
    return _Work(3 * min(stage.rows, train), 3)


def _edges(stage: stages.EdgesStage, costing: Costing, agents: int, total: Amount) -> _Work:
    wiring = costing.wiring
    among_agents = any(fan.targets & ~(1 << wiring.swarm.output) for fan in wiring.potential)
    # A drawn graph shares some calls with the others of its step.
    each = 1 + 0.7 * graphs_per_step(agents) * among_agents
    steps = min(stage.steps, patience(total) * min(PATIENT_STEPS, PATIENT_CALLS / (each * agents)))
    if not among_agents:  # a row that comes round again is in the cache
        steps = min(steps, len(costing.splits.train))
    done = turns = 0
    while done < steps:
        done, turns = done + round_size(done, agents, among_agents), turns + 1
    return _Work(steps * each, turns)
