"""`models()`: finds the nodes at which a dearer model earns its price."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, plural
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import ModelsStage
from swarmlang.optimize.cost import Cost, extra_costs
from swarmlang.optimize.study import Candidate, Search

MOST_GROUPS = 8


class _Upgrade(NamedTuple):
    nodes: tuple[str, ...]
    model: str


async def run(search: Search, stage: ModelsStage, current: Candidate) -> list[Candidate]:
    """Ranks upgrades by gain per dollar on training rows.

    Validation then chooses how many to take.
    """
    upgrades = _upgrades(search, current)
    if not upgrades:
        return []

    def having(chosen: list[_Upgrade]) -> Candidate:
        models: dict[str, str | None] = {
            node: None for upgrade in upgrades for node in upgrade.nodes
        }
        models |= {node: upgrade.model for upgrade in chosen for node in upgrade.nodes}
        name = f"models, {plural(sum(map(bool, models.values())), 'node')} upgraded"
        return current.tuned(name, {node: {"model": model} for node, model in models.items()})

    count = search.affordable_rows(having(upgrades).overlay, 2 + len(upgrades), stage.rows)
    rows = search.shuffled("models")[:count]
    worth: dict[_Upgrade, float] = {}
    if len(upgrades) > 1 and rows:
        search.progress.begin("models", len(rows) * (2 + 2 * len(upgrades)))
        worth = await _gains_per_dollar(search, upgrades, lambda c: having(c).overlay, rows)
    ranked = sorted(upgrades, key=lambda upgrade: -worth.get(upgrade, 0.0))
    return [having(ranked[:taken]) for taken in (*range(1, len(ranked) + 1), 0)]


def spare_rows(search: Search, stage: ModelsStage, current: Candidate) -> list[Example]:
    """The training rows that had no part in ranking the upgrades."""
    return search.shuffled("models")[stage.rows if len(_upgrades(search, current)) > 1 else 0 :]


async def _gains_per_dollar(
    search: Search,
    upgrades: list[_Upgrade],
    having: Callable[[list[_Upgrade]], Overlay],
    rows: list[Example],
) -> dict[_Upgrade, float]:
    """For as many of the upgrades as the budget lets it measure."""
    gains, costs = [], []
    with suppress(BudgetError):
        none, every = [await search.measure(having(chosen), rows) for chosen in ([], upgrades)]
        for number, upgrade in enumerate(upgrades, 1):
            # Measured from both ends, since two weak steps in a row hide each other's gain.
            alone = await search.measure(having([upgrade]), rows)
            others = [other for other in upgrades if other.nodes != upgrade.nodes]
            without = await search.measure(having(others), rows)
            gains.append(alone.score - none.score + every.score - without.score)
            costs.append(Cost.of(alone, having([upgrade]), search.swarm))
            search.record("models", number, alone.score)
    if not gains:
        return {}
    extras = extra_costs(costs, Cost.of(none, having([]), search.swarm))
    return {
        upgrade: search.scale.share(gain) / extra
        for upgrade, gain, extra in zip(upgrades, gains, extras, strict=False)
    }


def _upgrades(search: Search, current: Candidate) -> list[_Upgrade]:
    """One for each node and dearer model; in a large swarm, the nodes of one op move together."""
    swarm = search.swarm
    nodes = [
        n for n in sorted(search.wiring.graph(current.overlay.edges)) if len(swarm.op(n).models) > 1
    ]
    groups = defaultdict(list)
    for node in nodes:
        op = swarm.op(node)
        groups[op.models, op.name if len(nodes) > MOST_GROUPS else node].append(
            swarm.nodes[node].name
        )
    return [
        _Upgrade(tuple(names), model)
        for (models, _), names in groups.items()
        for model in models[1:]
    ]
