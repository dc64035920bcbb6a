"""One run, agent by agent."""

import heapq

import numpy as np

from swarmlang.simulate.experiment import Experiment
from swarmlang.simulate.lineup import Entrant
from swarmlang.simulate.result import Stint, Timeline

_MOST_SEATS = 128
_MOST_STEPS = 50_000


def trace(experiment: Experiment, entrant: Entrant) -> Timeline:
    """Each agent takes the lowest seat that is free when it starts, and keeps it."""
    dags, runs = experiment.sample_run(entrant)
    log, clock = runs.last_log, experiment.units[0].clock
    leaves = np.zeros(log["agent"].max() + 1)
    np.maximum.at(leaves, log["agent"], log["end"])
    shown = np.sort(log, order=["start", "agent", "end"])[:_MOST_STEPS]
    seats: dict[int, int] = {}
    taken: list[tuple[float, int]] = []
    free: list[int] = []
    stints = []
    for start, end, step, agent, part in shown[["start", "end", "step", "agent", "part"]].tolist():
        if agent not in seats:
            while taken and taken[0][0] <= start:
                heapq.heappush(free, heapq.heappop(taken)[1])
            seats[agent] = heapq.heappop(free) if free else len(taken)
            heapq.heappush(taken, (leaves[agent], seats[agent]))
        if seats[agent] < _MOST_SEATS:
            layer = int(dags.steps[step]["layer"])
            stints.append(Stint(seats[agent], agent, part, layer, start * clock, end * clock))
    return Timeline(entrant.name, tuple(stints), len(log))
