"""Everything that changes during one run of one team."""

from typing import NamedTuple

import numpy as np

from swarmlang.simulate.dags import Dags, Ints, Records

NOBODY = -1
LIST_ROOM = 4  # the room that an agent's list starts with


def _record(floats: str, ints: str) -> np.dtype[np.void]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i4") for name in ints.split()]
    return np.dtype(fields, align=True)


# waiting: unfinished parents. agent: who took it. holder: who made it ready.
# place: where it is among its part's ready steps, or NOBODY.
_PROGRESS = _record("", "waiting agent holder place")
# superior: who forked it, or NOBODY. members: those active in the group that it heads, itself too.
# level: 1 directly under the coordinator. step: what it works on, or NOBODY once it has stopped.
# fresh: 1 until its first step is timed. offered: the step last put on its list.
_AGENT = _record(
    "start", "part superior members level step fresh offered list_from list_to list_end"
)
# A part is a DAG with the agents on it. members: those directly under its coordinator.
_PART = _record("best", "dag budget ready active members done")
# An agent's list is sorted by layer. The last entry of each layer knows how many share it.
_ENTRY = _record("", "step layer peers")
_EVENT = _record("time", "agent")
# best, most_done: the team's best value, and its leading part's count, once this step is done.
_FINISHED = _record("start end best", "step agent part most_done")
_TOTALS = _record("now best", "agents listed running unpriced done most_done")


class Rules(NamedTuple):
    """What a step costs beyond its own time, and how deep agents may fork."""

    layers: int
    handoff: float
    pair_cost: float
    member_cost: float
    time_noise: float


class State(NamedTuple):
    """Arrays that runs use one after another, so that a run allocates nothing."""

    totals: Records  # one record
    parts: Records
    progress: Records  # by step
    ready: Ints  # each DAG's ready steps, from its first step's number
    agents: Records
    lists: Records
    events: Records  # a heap of the running steps, by when they end
    unpriced: Ints  # agents that have a step and no end time yet
    log: Records  # finished steps, in order


def new_state(dags: Dags, parts: int, agents: int) -> State:
    """Room for runs of a team on `parts` of the DAGs."""
    steps = parts * dags.size
    last_steps = dags.steps[dags.size - 1 :: dags.size]
    edges = parts * int(np.diff(last_steps["parents_to"], prepend=0).max())
    # Every agent finishes a step unless a halving stops it, and there are few halvings.
    hired = steps + agents * parts.bit_length()
    # A list doubles when it is full, so its copies add up to under four times its entries.
    listed = LIST_ROOM * hired + 4 * (edges + steps)
    at_once = min(agents, steps)
    return State(
        np.zeros(1, _TOTALS),
        np.zeros(parts, _PART),
        np.empty(len(dags.steps), _PROGRESS),
        np.empty(len(dags.steps), np.int32),
        np.empty(hired, _AGENT),
        np.empty(listed, _ENTRY),
        np.empty(at_once + 1, _EVENT),
        np.empty(at_once, np.int32),
        np.empty(steps, _FINISHED),
    )
