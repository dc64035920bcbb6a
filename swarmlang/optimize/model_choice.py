"""`models()`: finds the nodes at which a dearer model earns its price."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from swarmlang.diagnostics import BudgetError, plural
from swarmlang.evaluate.summary import Summary
from swarmlang.ir.target import ModelsStage
from swarmlang.optimize.search import Candidate, Search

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
    rows, worth = search.shuffled("models")[:count], dict.fromkeys(upgrades, 0.0)
    if len(upgrades) > 1 and rows:
        search.progress.begin("models", len(rows) * (2 + 2 * len(upgrades)))
        with suppress(BudgetError):
            none, every = [await search.measure(having(c).overlay, rows) for c in ([], upgrades)]
            for number, upgrade in enumerate(upgrades, 1):
                # Measured from both ends, since two weak steps in a row hide each other's gain.
                alone = await search.measure(having([upgrade]).overlay, rows)
                others = [other for other in upgrades if other.nodes != upgrade.nodes]
                without = await search.measure(having(others).overlay, rows)
                gain = alone.score - none.score + every.score - without.score
                worth[upgrade] = gain / _extra_cost(alone, none)
                search.record("models", number, alone.score)
    ranked = sorted(upgrades, key=lambda upgrade: -worth[upgrade])
    return [having(ranked[:taken]) for taken in (*range(1, len(ranked) + 1), 0)]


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


def _extra_cost(upgraded: Summary, plain: Summary) -> float:
    if not upgraded.usd_per_row or plain.usd_per_row is None:
        return 1.0
    return max(1e-9, upgraded.usd_per_row - plain.usd_per_row)
