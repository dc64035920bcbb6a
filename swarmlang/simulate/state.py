"""Everything that changes during one run of one team."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtri

from swarmlang.simulate.dags import Dags, Floats, Indexes, Records

NOBODY = -1
SEVERAL = -2
IDLE = np.iinfo(np.int64).max  # in `events`: no step under way
LIST_ROOM = 16  # the room that a seat's list starts with
# Drawing one of these quantiles is much quicker than drawing a normal and taking its exponential.
_NORMAL = ndtri((np.arange(4_096) + 0.5) / 4_096)


def _record(floats: str = "", counts: str = "", signed: str = "") -> np.dtype[np.void]:
    """Unsigned fields make faster indexes, as they can't count from the end."""
    kinds = ((floats, "f8"), (counts, "u4"), (signed, "i4"))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


# waiting: unfinished parents. author: the agent that finished the others, or SEVERAL.
# holder: who made it ready. place: where it is among its part's ready steps, or NOBODY.
# agent: who took it.
_PROGRESS = _record(counts="waiting holder agent", signed="author place")
# The first agents, one for each part, are its coordinator, who does no steps and is at level 0.
# members: those active in the group that it heads. step: what it works on, NOBODY once it stops.
# fresh: 1 until its first step is timed. offered: the step last put on its list.
_AGENT = _record(counts="seat part superior level fresh", signed="members step offered")
# A seat is a place in the team's budget. One agent after another holds it, and uses its list.
_SEAT = _record("start end", "agent list_from list_to list_end")
# A part is a DAG with the agents on it. first: the number of the DAG's first step.
_PART = _record("best", "dag first budget ready active done")
# An agent's list is sorted by layer. The last entry of each layer knows how many share it.
_ENTRY = _record(counts="step layer peers")
# best, most_done: the team's best value, and its leading part's count, once this step is done.
_FINISHED = _record("start end best", "step agent seat part most_done")
_TOTALS = _record("now best", "agents listed active unpriced done most_done")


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
    ready: Indexes  # each DAG's ready steps, from its first step's number
    agents: Records
    lists: Records
    seats: Records
    free_seats: Indexes  # those from `active` on are free
    events: NDArray[np.int64]  # a tournament tree over the seats; see `queues`
    unpriced: Indexes  # agents that have a step and no end time yet
    opened: Indexes  # the steps that the last finished step made ready
    log: Records  # finished steps, in order
    noise: Floats  # equally likely factors on a step's time
    rng: Generator


def new_state(dags: Dags, parts: int, agents: int, rules: Rules, rng: Generator) -> State:
    """Room for runs of a team on `parts` of the DAGs."""
    steps = parts * dags.size
    last_steps = dags.steps[dags.size - 1 :: dags.size]
    edges = parts * int(np.diff(last_steps["parents_to"], prepend=0).max())
    # Every agent finishes a step unless a halving stops it, and there are few halvings.
    hired = parts + steps + agents * parts.bit_length()
    # A list doubles when it is full, so its copies add up to under four times its entries.
    at_once = min(agents, steps)
    listed = LIST_ROOM * at_once + 4 * (edges + steps * parts.bit_length())
    return State(
        np.zeros(1, _TOTALS),
        np.zeros(parts, _PART),
        np.empty(len(dags.steps), _PROGRESS),
        np.empty(len(dags.steps), np.uint32),
        np.empty(hired, _AGENT),
        np.empty(listed, _ENTRY),
        np.empty(at_once, _SEAT),
        np.empty(at_once, np.uint32),
        np.empty(2 << (at_once - 1).bit_length(), np.int64),
        np.empty(at_once, np.uint32),
        np.empty(dags.size, np.uint32),
        np.empty(steps, _FINISHED),
        np.exp(rules.time_noise * _NORMAL),
        rng,
    )
