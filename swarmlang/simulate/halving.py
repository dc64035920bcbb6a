"""The post's adaptive swarm: halve the parts each time the leader passes a set score."""

import numpy as np

from swarmlang.simulate.compiled import inner
from swarmlang.simulate.dags import Dags, Floats
from swarmlang.simulate.kernel import interrupt, open_part, work
from swarmlang.simulate.state import Rules, State


@inner
def work_in_halves(dags: Dags, state: State, rules: Rules, agents: int, values: Floats) -> None:
    """Share the agents among the parts, and keep the better half at each of the values.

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
            parts[_laggard(state)]["budget"] = 0
        kept //= 2


@inner
def _laggard(state: State) -> int:
    worst = -1
    for part in range(len(state.parts)):
        record = state.parts[part]
        if record["budget"] > 0 and (worst < 0 or record["best"] < state.parts[worst]["best"]):
            worst = part
    return worst
