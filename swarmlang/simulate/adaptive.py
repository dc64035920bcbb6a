"""The two adaptive swarms, which move agents between parts as a run goes on.

In halving, the post's, half of the parts are dropped each time the leader passes a set score.

In racing, ours, each free agent joins the part that the evidence so far favours. No part is ever
dropped and no step is interrupted. Where one DAG is clearly richer the agents gather on it; where
none is, they stay spread out. The policy reads only the depths and values of finished steps, and
acts the same whatever unit the values are in.
"""

import math
from typing import NamedTuple

import numpy as np

from swarmlang.simulate.compiled import inner
from swarmlang.simulate.dags import Dags, Floats
from swarmlang.simulate.kernel import (
    finish_next,
    hire,
    interrupt,
    launch,
    open_part,
    retire,
    take_next_step,
    work,
)
from swarmlang.simulate.policies import BEST_WEIGHT, CROWD_PENALTY, PRIOR_STEPS, TRIED_PENALTY
from swarmlang.simulate.state import NOBODY, Rules, State, any_ready


@inner
def work_in_halves(dags: Dags, state: State, rules: Rules, agents: int, values: Floats) -> None:
    """Shares the agents among the parts, and keeps the better half at each of the values.

    With no values the team keeps its shape: a standard or recursive swarm in each part.
    """
    parts, kept = state.parts, len(state.parts)
    for part in range(kept):
        parts[part]["budget"] = 1
    for stage in range(len(values) + 1):
        rank = 0
        for part in range(len(parts)):
            if parts[part]["budget"] > 0:
                parts[part]["budget"] = agents // kept + (rank < agents % kept)
                rank += 1
                open_part(dags, state, part)
        if not work(dags, state, rules, values[stage] if stage < len(values) else np.inf):
            return
        interrupt(state)
        for _ in range(kept - kept // 2):
            parts[_worst_part(state)]["budget"] = 0
        kept //= 2


@inner
def _worst_part(state: State) -> int:
    worst = -1
    for part in range(len(state.parts)):
        record = state.parts[part]
        if record["budget"] > 0 and (worst < 0 or record["best"] < state.parts[worst]["best"]):
            worst = part
    return worst


class Evidence(NamedTuple):
    """What finished steps have shown. A step's gain is its value less its best parent's."""

    layer_count: Floats
    layer_gain: Floats  # the sum of gains, each less its part's advantage
    excess: Floats  # by part: the weighted sum of gains above the layer's mean
    weight: Floats
    merit: Floats
    tried: Floats
    spread: Floats  # over all parts: the weighted sum of squared excesses, and the weight


def new_evidence(dags: Dags, parts: int) -> Evidence:
    layers = int(dags.steps["layer"].max()) + 1
    return Evidence(*(np.zeros(size) for size in (layers, layers, parts, parts, parts, parts, 2)))


@inner
def race(dags: Dags, state: State, rules: Rules, evidence: Evidence, enough: float) -> None:
    """Runs a racing team, which starts with one agent in each part.

    `enough` only saves computing: the run ends once a value has reached it and some part is
    finished, after which neither score can change. No decision depends on it.
    """
    totals, agents = state.totals[0], len(state.parts)
    for sums in evidence:
        for index in range(len(sums)):
            sums[index] = 0.0
    for part in range(agents):
        state.parts[part]["budget"] = agents
        open_part(dags, state, part)
    while totals["best"] < enough or totals["most_done"] < dags.size:
        launch(dags, state, rules)
        if totals["active"] == 0:
            return
        agent = finish_next(dags, state)
        home = state.agents[agent]["part"]
        _learn(dags, state, evidence, home, state.agents[agent]["step"])
        if _most_promising(state, evidence, home) == home:
            take_next_step(state, agent)
        else:
            retire(state, agent)
        while totals["active"] < agents:
            part = _most_promising(state, evidence, NOBODY)
            if part == NOBODY:
                break
            hire(state, rules, part, any_ready(state, part))


@inner
def _learn(dags: Dags, state: State, evidence: Evidence, part: int, finished: int) -> None:
    step = dags.steps[finished]
    layer = step["layer"]
    if layer > 0:
        built_on = -np.inf
        for edge in range(step["parents_from"], step["parents_to"]):
            built_on = max(built_on, dags.steps[dags.parents[edge]]["value"])
        gain, seen = step["value"] - built_on, evidence.layer_count[layer]
        if seen > 0:
            # A comparison with the mean of few steps counts for less.
            weight, excess = seen / (seen + 1), gain - evidence.layer_gain[layer] / seen
            evidence.excess[part] += weight * excess
            evidence.weight[part] += weight
            evidence.spread[0] += weight * excess * excess
            evidence.spread[1] += 1
        evidence.layer_count[layer] += 1
        # Rich parts get deep first. With their advantage left in, deep layers would look easy.
        evidence.layer_gain[layer] += gain - _advantage(evidence, part)
    evidence.merit[part] = _advantage(evidence, part) + BEST_WEIGHT * state.parts[part]["best"]
    evidence.tried[part] = TRIED_PENALTY * math.log(state.parts[part]["done"])


@inner
def _advantage(evidence: Evidence, part: int) -> float:
    """Estimates how much more a step gains in this part than in others, shrunk towards zero."""
    advantage: float = evidence.excess[part] / (evidence.weight[part] + PRIOR_STEPS)
    return advantage


@inner
def _most_promising(state: State, evidence: Evidence, home: int) -> int:
    """Picks the most promising part with a ready step, for an agent that is now in `home`."""
    deviation = math.sqrt(evidence.spread[0] / max(1.0, evidence.spread[1]))
    chosen, highest = NOBODY, -np.inf
    for part in range(len(state.parts)):
        record = state.parts[part]
        crowd = CROWD_PENALTY * (float(record["active"]) - (part == home))
        promise = evidence.merit[part] - deviation * (evidence.tried[part] + crowd)
        if record["ready"] > 0 and promise > highest:
            chosen, highest = part, promise
    return chosen
