"""Runs one entrant on some DAGs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from swarmlang.simulate.compiled import compiled, inner
from swarmlang.simulate.curves import CELL_ENDS, MEASURES
from swarmlang.simulate.dags import Dags, Floats, Ints, Records, ceilings
from swarmlang.simulate.halving import work_in_halves
from swarmlang.simulate.kernel import begin
from swarmlang.simulate.lineup import Entrant
from swarmlang.simulate.racing import Evidence, new_evidence, race
from swarmlang.simulate.state import Rules, State, new_state


class Units(NamedTuple):
    """How a task's raw times and values are scored."""

    clock: float = 1.0  # T₁ for each unit of cost
    scale: float = 1.0  # the value that scores 1


class Tally(NamedTuple):
    """What the runs achieved and when; see `curves`."""

    marks: Floats
    earliest: Floats
    latest: Floats
    finish: Floats  # by run: when its first part had finished every step


@dataclass(frozen=True)
class Runs:
    tally: Tally
    last_log: Records


def run_entrant(
    entrant: Entrant, dags: Dags, picks: Ints, rules: Rules, units: Units, rng: Generator
) -> Runs:
    """One run for each row of `picks`, which names a DAG for each part that works in that run."""
    runs, parts = picks.shape
    agents = entrant.agents * parts // entrant.parts
    state = new_state(dags, parts, agents)
    tally = Tally(
        np.zeros((len(MEASURES), len(CELL_ENDS), runs)),
        np.full(len(CELL_ENDS), np.inf),
        np.zeros(len(CELL_ENDS)),
        np.full(runs, np.inf),
    )
    rules = rules._replace(layers=entrant.layers)
    if entrant.kind == "racing":
        enough = np.minimum(units.scale, ceilings(dags)[picks].max(axis=1))
        evidence = new_evidence(dags, parts)
        _run_racing(dags, state, rules, picks, evidence, enough, units, tally, rng)
    else:
        values = units.scale * np.array(entrant.levels, np.float64)
        _run_halving(dags, state, rules, picks, agents, values, units, tally, rng)
    return Runs(tally, state.log[: state.totals[0]["done"]])


@compiled
def _run_halving(
    dags: Dags,
    state: State,
    rules: Rules,
    picks: Ints,
    agents: int,
    values: Floats,
    units: Units,
    tally: Tally,
    rng: Generator,
) -> None:
    for run in range(len(picks)):
        begin(dags, state, picks[run])
        work_in_halves(dags, state, rules, agents, values, rng)
        _count_in(dags, state, units, tally, run)


@compiled
def _run_racing(
    dags: Dags,
    state: State,
    rules: Rules,
    picks: Ints,
    evidence: Evidence,
    enough: Floats,
    units: Units,
    tally: Tally,
    rng: Generator,
) -> None:
    for run in range(len(picks)):
        begin(dags, state, picks[run])
        race(dags, state, rules, evidence, enough[run], rng)
        _count_in(dags, state, units, tally, run)


@inner
def _count_in(dags: Dags, state: State, units: Units, tally: Tally, run: int) -> None:
    cell = 0
    for index in range(state.totals[0]["done"]):
        entry = state.log[index]
        time = entry["end"] * units.clock
        while CELL_ENDS[cell] < time:
            cell += 1
        tally.marks[0, cell, run] = entry["most_done"] / dags.size
        tally.marks[1, cell, run] = min(1.0, max(0.0, entry["best"] / units.scale))
        tally.earliest[cell] = min(tally.earliest[cell], time)
        tally.latest[cell] = max(tally.latest[cell], time)
        if entry["most_done"] == dags.size:
            tally.finish[run] = min(tally.finish[run], time)
