"""The three collections of a run: ready steps, each agent's list, and steps under way."""

from numpy.random import Generator

from swarmlang.simulate.compiled import inner
from swarmlang.simulate.dags import Dags
from swarmlang.simulate.state import NOBODY, State


@inner
def add_ready(dags: Dags, state: State, part: int, step: int) -> None:
    record = state.parts[part]
    place = record["dag"] * dags.size + record["ready"]
    state.ready[place] = step
    state.progress[step]["place"] = place
    record["ready"] += 1


@inner
def remove_ready(dags: Dags, state: State, part: int, step: int) -> None:
    record = state.parts[part]
    record["ready"] -= 1
    last = state.ready[record["dag"] * dags.size + record["ready"]]
    place = state.progress[step]["place"]
    state.ready[place] = last
    state.progress[last]["place"] = place
    state.progress[step]["place"] = NOBODY


@inner
def any_ready(dags: Dags, state: State, part: int, rng: Generator) -> int:
    record = state.parts[part]
    step: int = state.ready[record["dag"] * dags.size + int(rng.random() * record["ready"])]
    return step


@inner
def add_to_list(state: State, agent: int, step: int, layer: int) -> None:
    """A new step is nearly always the deepest, so it goes on the end in constant time."""
    lists, own = state.lists, state.agents[agent]
    if own["list_to"] == own["list_end"]:
        length, start = own["list_to"] - own["list_from"], state.totals[0]["listed"]
        for offset in range(length):
            lists[start + offset] = lists[own["list_from"] + offset]
        own["list_from"], own["list_to"] = start, start + length
        own["list_end"] = state.totals[0]["listed"] = start + 2 * length
    place = own["list_to"]
    own["list_to"] += 1
    # Order within a layer is free, so a deeper layer makes room by moving one entry.
    while place > own["list_from"] and lists[place - 1]["layer"] > layer:
        peers = lists[place - 1]["peers"]
        lists[place] = lists[place - peers]
        lists[place]["peers"] = peers
        place -= peers
    joins = place > own["list_from"] and lists[place - 1]["layer"] == layer
    entry = lists[place]
    entry["step"], entry["layer"] = step, layer
    entry["peers"] = lists[place - 1]["peers"] + 1 if joins else 1


@inner
def pop_deepest(state: State, agent: int, rng: Generator) -> int:
    """A random one of the deepest steps on an agent's list that nobody has taken, or NOBODY."""
    lists, own = state.lists, state.agents[agent]
    while own["list_to"] > own["list_from"]:
        own["list_to"] -= 1
        last = own["list_to"]
        peers = lists[last]["peers"]
        chosen = last
        if peers > 1:
            chosen -= int(rng.random() * peers)
            lists[last - 1]["peers"] = peers - 1
        step: int = lists[chosen]["step"]
        lists[chosen]["step"] = lists[last]["step"]
        if state.progress[step]["place"] != NOBODY:
            return step
    return NOBODY


@inner
def push_event(state: State, time: float, agent: int) -> None:
    place = state.totals[0]["running"]
    state.totals[0]["running"] += 1
    _sift_up(state, place, time, agent)


@inner
def pop_event(state: State) -> int:
    """Move the clock to the end of the next step, and return the agent that worked on it."""
    events, totals = state.events, state.totals[0]
    totals["now"] = events[0]["time"]
    agent: int = events[0]["agent"]
    totals["running"] -= 1
    last = totals["running"]
    # The hole sinks to the bottom without a test against the last event, which nearly always
    # belongs down there: fewer branches for the processor to guess.
    place, child = 0, 1
    while child < last:
        child += events[child + 1]["time"] < events[child]["time"]
        events[place] = events[child]
        place, child = child, 2 * child + 1
    if place < last:
        _sift_up(state, place, events[last]["time"], events[last]["agent"])
    return agent


@inner
def _sift_up(state: State, place: int, time: float, agent: int) -> None:
    events = state.events
    while place > 0 and events[(place - 1) >> 1]["time"] > time:
        events[place] = events[(place - 1) >> 1]
        place = (place - 1) >> 1
    events[place]["time"], events[place]["agent"] = time, agent
