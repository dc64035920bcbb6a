"""The three collections of a run: ready steps, each agent's list, and steps under way."""

from typing import Any

import numpy as np

from swarmlang.simulate.compiled import inner
from swarmlang.simulate.state import IDLE, NOBODY, State
from swarmlang.simulate.streams import below


@inner
def add_ready(state: State, part: int, step: int) -> None:
    record = state.parts[part]
    place = record["first"] + record["ready"]
    state.ready[place] = step
    state.progress[step]["place"] = place
    record["ready"] += 1


@inner
def remove_ready(state: State, part: int, step: int) -> None:
    record = state.parts[part]
    record["ready"] -= 1
    last = state.ready[record["first"] + record["ready"]]
    place = state.progress[step]["place"]
    state.ready[place] = last
    state.progress[last]["place"] = place
    state.progress[step]["place"] = NOBODY


@inner
def any_ready(state: State, part: int) -> int:
    record = state.parts[part]
    step: int = state.ready[record["first"] + below(state.rng, record["ready"])]
    return step


@inner
def add_to_list(state: State, agent: int, step: int, layer: int) -> None:
    """A new step is nearly always the deepest, so it goes on the end in constant time."""
    lists, own = state.lists, state.seats[state.agents[agent]["seat"]]
    if own["list_to"] == own["list_end"]:
        length, start = np.int64(own["list_to"] - own["list_from"]), state.totals[0]["listed"]
        for offset in range(length):
            lists[start + offset] = lists[own["list_from"] + offset]
        own["list_from"], own["list_to"] = start, start + length
        own["list_end"] = state.totals[0]["listed"] = start + 2 * length
    place = np.int64(own["list_to"])
    own["list_to"] += 1
    # Order within a layer is free, so a deeper layer makes room by moving one entry.
    while place > own["list_from"] and lists[place - 1]["layer"] > layer:
        peers = lists[place - 1]["peers"]
        lists[place] = lists[place - peers]
        lists[place]["peers"] = peers
        place -= peers
    joins = (place > own["list_from"]) & (lists[place - 1]["layer"] == layer)
    entry = lists[place]
    entry["step"], entry["layer"] = step, layer
    entry["peers"] = lists[place - 1]["peers"] * joins + 1


@inner
def pop_deepest(state: State, agent: int) -> int:
    """A random one of the deepest steps on an agent's list that nobody has taken, or NOBODY."""
    lists, own = state.lists, state.seats[state.agents[agent]["seat"]]
    while own["list_to"] > own["list_from"]:
        own["list_to"] -= 1
        last = own["list_to"]
        peers = lists[last]["peers"]
        chosen = last - below(state.rng, peers)
        lists[last - (peers > 1)]["peers"] = peers - 1
        step: int = lists[chosen]["step"]
        lists[chosen]["step"] = lists[last]["step"]
        if state.progress[step]["place"] != NOBODY:
            return step
    return NOBODY


@inner
def schedule(state: State, seat: int, end: float) -> None:
    """Note when a seat's step ends.

    Floats above zero sort as their bits do, so a time with the seat in its lowest bits is one
    integer. Each node of the tree holds the least below it, which takes no branch to keep up.
    """
    leaves = len(state.events) // 2
    _settle(state, leaves + seat, np.float64(end).view(np.int64) & -leaves | seat)


@inner
def unschedule(state: State, seat: int) -> None:
    _settle(state, len(state.events) // 2 + seat, IDLE)


@inner
def next_seat(state: State) -> int:
    """The seat whose step ends first."""
    seat: int = state.events[1] & (len(state.events) // 2 - 1)
    return seat


@inner
def _settle(state: State, node: int, key: Any) -> None:
    state.events[node] = key
    while node > 1:
        key = min(key, state.events[node ^ 1])
        node >>= 1
        state.events[node] = key
