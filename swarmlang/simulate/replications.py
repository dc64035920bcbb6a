"""Runs one entrant many times on some DAGs, and sums up the scores."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from swarmlang.simulate.adaptive import Evidence, new_evidence, race, work_in_halves
from swarmlang.simulate.compiled import checkpoint, compiled, inner
from swarmlang.simulate.curves import CELLS, MEASURES, cell_of
from swarmlang.simulate.dags import Dags, Floats, Ints, Records, ceilings
from swarmlang.simulate.entrants import Entrant
from swarmlang.simulate.kernel import begin
from swarmlang.simulate.state import Rules, State, new_state

_STEPS_AT_A_TIME = 1_000_000  # between checkpoints, unless one run has more


class Units(NamedTuple):
    """How a task's raw times and values are scored."""

    clock: float = 1.0  # T₁ for each unit of cost
    scale: float = 1.0  # the value that scores 1


class RunScores(NamedTuple):
    """What the runs achieved and when; see `curves`."""

    gains: Floats
    earliest: Floats
    latest: Floats
    finish: Floats  # by run: when its first part had finished every step


class Replications(NamedTuple):
    tally: RunScores
    last_log: Records


def run_entrant(
    entrant: Entrant, dags: Dags, picks: Ints, rules: Rules, units: Units, rng: Generator
) -> Replications:
    """Makes one run for each row of `picks`, which names a DAG for each part in that run."""
    runs, parts = picks.shape
    agents = entrant.agents * parts // entrant.parts
    state = new_state(dags, parts, agents, rules, rng)
    tally = RunScores(
        # Only ranking needs a row for each replication; otherwise one row holds their mean.
        np.zeros((runs if entrant.copies > 1 else 1, CELLS, len(MEASURES))),
        np.full(CELLS, np.inf),
        np.zeros(CELLS),
        np.full(runs, np.inf),
    )
    rules = rules._replace(layers=entrant.layers)
    if entrant.kind == "racing":
        enough = np.minimum(units.scale, ceilings(dags)[picks].max(axis=1))
        evidence = new_evidence(dags, parts)
        run = partial(_run_racing, dags, state, rules, picks, evidence, enough, units, tally)
    else:
        values = units.scale * np.array(entrant.levels, np.float64)
        run = partial(_run_halving, dags, state, rules, picks, agents, values, units, tally)
    at_a_time = max(1, _STEPS_AT_A_TIME // (parts * dags.size))
    for first in range(0, runs, at_a_time):
        checkpoint()
        run(first, min(runs, first + at_a_time))
    return Replications(tally, state.log[: state.totals[0]["done"]])


@compiled
def _run_halving(
    dags: Dags,
    state: State,
    rules: Rules,
    picks: Ints,
    agents: int,
    values: Floats,
    units: Units,
    tally: RunScores,
    first: int,
    end: int,
) -> None:
    for run in range(first, end):
        begin(dags, state, picks[run])
        work_in_halves(dags, state, rules, agents, values)
        _add_scores(dags, state, units, tally, run)


@compiled
def _run_racing(
    dags: Dags,
    state: State,
    rules: Rules,
    picks: Ints,
    evidence: Evidence,
    enough: Floats,
    units: Units,
    tally: RunScores,
    first: int,
    end: int,
) -> None:
    for run in range(first, end):
        begin(dags, state, picks[run])
        race(dags, state, rules, evidence, enough[run])
        _add_scores(dags, state, units, tally, run)


@inner
def _add_scores(dags: Dags, state: State, units: Units, tally: RunScores, run: int) -> None:
    gains, share = tally.gains[run % len(tally.gains)], len(tally.gains) / len(tally.finish)
    per_step, per_value = share / dags.size, share / units.scale
    done, best = 0, 0.0
    for index in range(state.totals[0]["done"]):
        entry = state.log[index]
        time = entry["end"] * units.clock
        cell, value = cell_of(time), min(units.scale, max(0.0, entry["best"]))
        gains[cell, 0] += (entry["most_done"] - done) * per_step
        gains[cell, 1] += (value - best) * per_value
        done, best = entry["most_done"], value
        tally.earliest[cell] = min(tally.earliest[cell], time)
        tally.latest[cell] = max(tally.latest[cell], time)
        if done == dags.size:
            tally.finish[run] = min(tally.finish[run], time)
