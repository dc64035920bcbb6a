"""The rules by which agents take, time and finish steps. Every team runs on these."""

import math

import numpy as np
from numpy.random import Generator

from swarmlang.simulate.compiled import inner
from swarmlang.simulate.dags import Dags, Ints
from swarmlang.simulate.queues import (
    add_ready,
    add_to_list,
    any_ready,
    pop_deepest,
    pop_event,
    push_event,
    remove_ready,
)
from swarmlang.simulate.state import LIST_ROOM, NOBODY, Rules, State


@inner
def begin(dags: Dags, state: State, picks: Ints) -> None:
    """Start a run, with no agents yet, with each part on its pick of the DAGs."""
    totals = state.totals[0]
    totals["now"], totals["best"] = 0.0, -np.inf
    totals["agents"] = totals["listed"] = totals["running"] = totals["unpriced"] = 0
    totals["done"] = totals["most_done"] = 0
    for part in range(len(state.parts)):
        record = state.parts[part]
        record["dag"], record["best"] = picks[part], -np.inf
        record["ready"] = record["active"] = record["members"] = record["done"] = 0
        for step in range(record["dag"] * dags.size, (record["dag"] + 1) * dags.size):
            progress = state.progress[step]
            progress["waiting"] = dags.steps[step]["parents_to"] - dags.steps[step]["parents_from"]
            if progress["waiting"] == 0:
                progress["holder"] = NOBODY
                add_ready(dags, state, part, step)


@inner
def open_part(dags: Dags, state: State, part: int, rng: Generator) -> None:
    """Start a part's first agent, which holds every step that is ready there."""
    record = state.parts[part]
    if record["ready"] == 0:
        return
    agent = _enlist(state, part, NOBODY)
    for place in range(record["dag"] * dags.size, record["dag"] * dags.size + record["ready"]):
        step = state.ready[place]
        state.progress[step]["holder"] = agent
        add_to_list(state, agent, step, dags.steps[step]["layer"])
    carry_on(dags, state, agent, rng)


@inner
def hire(dags: Dags, state: State, rules: Rules, part: int, step: int) -> None:
    """Start an agent on a ready step: forked by its holder if it may, or else dispatched."""
    holder = state.progress[step]["holder"]
    forks = (
        holder != NOBODY
        and state.agents[holder]["level"] < rules.layers
        and state.agents[holder]["step"] != NOBODY
    )
    take(dags, state, _enlist(state, part, holder if forks else NOBODY), step)


@inner
def fill(dags: Dags, state: State, rules: Rules, part: int, rng: Generator) -> None:
    """Give each free slot of a part to a random ready step."""
    record = state.parts[part]
    while record["active"] < record["budget"] and record["ready"] > 0:
        hire(dags, state, rules, part, any_ready(dags, state, part, rng))


@inner
def carry_on(dags: Dags, state: State, agent: int, rng: Generator) -> None:
    """An agent takes the deepest step on its list, or stops if there is none."""
    step = pop_deepest(state, agent, rng)
    if step == NOBODY:
        retire(state, agent)
    else:
        take(dags, state, agent, step)


@inner
def take(dags: Dags, state: State, agent: int, step: int) -> None:
    remove_ready(dags, state, state.agents[agent]["part"], step)
    state.agents[agent]["step"] = step
    state.progress[step]["agent"] = agent
    state.unpriced[state.totals[0]["unpriced"]] = agent
    state.totals[0]["unpriced"] += 1


@inner
def retire(state: State, agent: int) -> None:
    state.agents[agent]["step"] = NOBODY
    _count(state, agent, -1)


@inner
def interrupt(dags: Dags, state: State) -> None:
    """Stop every agent. Steps under way become ready again, and their time is lost."""
    totals = state.totals[0]
    for event in range(totals["running"]):
        agent = state.events[event]["agent"]
        add_ready(dags, state, state.agents[agent]["part"], state.agents[agent]["step"])
        retire(state, agent)
    totals["running"] = totals["listed"] = 0


@inner
def launch(dags: Dags, state: State, rules: Rules, rng: Generator) -> None:
    """Fix when the steps just taken will end. Agents that start together count each other."""
    totals = state.totals[0]
    for index in range(totals["unpriced"]):
        agent = state.unpriced[index]
        own = state.agents[agent]
        time = dags.steps[own["step"]]["cost"] * math.exp(rules.time_noise * rng.standard_normal())
        part = state.parts[own["part"]]
        if part["budget"] > 1:  # an agent on its own pays no overhead
            handoffs = own["fresh"] + _builds_on_others(dags, state, agent)
            time *= 1 + _communication(state, rules, agent)
            time += handoffs * rules.handoff * dags.median_cost[part["dag"]]
        own["start"], own["fresh"] = totals["now"], 0
        push_event(state, totals["now"] + time, agent)
    totals["unpriced"] = 0


@inner
def finish_next(dags: Dags, state: State) -> int:
    """Finish the step that ends first, and return its agent, which must carry on or retire."""
    agent = pop_event(state)
    totals, own = state.totals[0], state.agents[agent]
    step, part = dags.steps[own["step"]], state.parts[own["part"]]
    entry = state.log[totals["done"]]
    entry["start"], entry["end"] = own["start"], totals["now"]
    entry["step"], entry["agent"], entry["part"] = own["step"], agent, own["part"]
    totals["done"] += 1
    part["done"] += 1
    totals["most_done"] = max(totals["most_done"], part["done"])
    part["best"] = max(part["best"], step["value"])
    totals["best"] = max(totals["best"], step["value"])
    entry["best"], entry["most_done"] = totals["best"], totals["most_done"]
    for edge in range(step["children_from"], step["children_to"]):
        child = dags.children[edge]
        state.progress[child]["waiting"] -= 1
        if state.progress[child]["waiting"] == 0:
            _release(dags, state, agent, child)
    return agent


@inner
def work(dags: Dags, state: State, rules: Rules, until: float, rng: Generator) -> bool:
    """Run each part within its budget until a value reaches `until`.

    Returns whether one did; if not, those parts have finished every step.
    """
    for part in range(len(state.parts)):
        fill(dags, state, rules, part, rng)
    while state.totals[0]["best"] < until:
        launch(dags, state, rules, rng)
        if state.totals[0]["running"] == 0:
            return False
        agent = finish_next(dags, state)
        carry_on(dags, state, agent, rng)
        fill(dags, state, rules, state.agents[agent]["part"], rng)
    launch(dags, state, rules, rng)
    return True


@inner
def _release(dags: Dags, state: State, agent: int, step: int) -> None:
    """A step is ready, and joins the list of each active agent that finished a parent of it."""
    add_ready(dags, state, state.agents[agent]["part"], step)
    state.progress[step]["holder"] = agent
    record = dags.steps[step]
    for edge in range(record["parents_from"], record["parents_to"]):
        other = state.progress[dags.parents[edge]]["agent"]
        own = state.agents[other]
        if own["step"] != NOBODY and own["offered"] != step:
            own["offered"] = step
            add_to_list(state, other, step, record["layer"])


@inner
def _enlist(state: State, part: int, superior: int) -> int:
    totals = state.totals[0]
    agent: int = totals["agents"]
    totals["agents"] += 1
    own = state.agents[agent]
    own["part"], own["superior"], own["members"] = part, superior, 0
    own["level"] = 1 if superior == NOBODY else state.agents[superior]["level"] + 1
    own["fresh"], own["offered"] = 1, NOBODY
    own["list_from"] = own["list_to"] = totals["listed"]
    own["list_end"] = totals["listed"] = totals["listed"] + LIST_ROOM
    _count(state, agent, 1)
    return agent


@inner
def _count(state: State, agent: int, change: int) -> None:
    """Count an agent into, or out of, its part and its two groups."""
    own = state.agents[agent]
    state.parts[own["part"]]["active"] += change
    own["members"] += change
    if own["superior"] == NOBODY:
        state.parts[own["part"]]["members"] += change
    else:
        state.agents[own["superior"]]["members"] += change


@inner
def _communication(state: State, rules: Rules, agent: int) -> float:
    own = state.agents[agent]
    if own["superior"] == NOBODY:
        peers = state.parts[own["part"]]["members"]
    else:
        peers = state.agents[own["superior"]]["members"]
    return _group_cost(rules, peers) + _group_cost(rules, own["members"])


@inner
def _group_cost(rules: Rules, members: int) -> float:
    return (members > 1) * (rules.pair_cost + rules.member_cost * (members - 2))


@inner
def _builds_on_others(dags: Dags, state: State, agent: int) -> bool:
    step = dags.steps[state.agents[agent]["step"]]
    others = False
    for edge in range(step["parents_from"], step["parents_to"]):
        others |= state.progress[dags.parents[edge]]["agent"] != agent
    return others
