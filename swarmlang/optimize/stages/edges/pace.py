"""How much `edges()` runs at a time, and for how long. `swarm plan` reads this without torch."""

import math

from swarmlang.runtime.calls.budget import Amount

MOST_GRAPHS = 4
EXPLORING_CALLS = 56
"""About how many calls a step may spend on drawn graphs. A large swarm draws fewer."""
MOST_STEPS_AT_ONCE, MOST_AGENTS_AT_ONCE = 16, 256
STALENESS = 8
"""The steps of a round can't learn from each other, so they are at most 1 in this many so far."""
PATIENT_STEPS, PATIENT_CALLS = 128, 3_000
"""How long it goes on with no news, by either count: two edges that need each other show late."""


def graphs_per_step(agents: int) -> float:
    return min(MOST_GRAPHS, EXPLORING_CALLS / max(1, agents))


def round_size(steps_done: int, agents: int, among_agents: bool) -> int:
    """Where no edge runs between agents, what they are asked hardly depends on what was learned."""
    widest = max(1, MOST_AGENTS_AT_ONCE // max(1, agents))
    least = 1 if among_agents else MOST_STEPS_AT_ONCE // 2
    return min(MOST_STEPS_AT_ONCE, widest, least + steps_done // STALENESS)


def patience(budget: Amount) -> int:
    """A stated budget is a licence to look for longer."""
    return 2 if any(map(math.isfinite, budget)) else 1
