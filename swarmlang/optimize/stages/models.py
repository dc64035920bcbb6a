"""`models()`: finds the nodes at which a dearer model earns its price."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, plural
from swarmlang.ir.graph import Swarm
from swarmlang.ir.target import ModelsStage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.cost import Cost, extra_costs
from swarmlang.optimize.study import Candidate, Stage, Study

MOST_GROUPS = 8


class _Upgrade(NamedTuple):
    nodes: tuple[str, ...]
    model: str


@dataclass
class Models(Stage):
    settings: ModelsStage
    name = "models"

    def applies(self, swarm: Swarm) -> bool:
        return any(len(op.models) > 1 for op in swarm.ops)

    def estimate(self, outline: Outline) -> Effort:
        return Effort(3 * min(self.settings.rows, outline.train_rows), turns=3)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        """Ranks upgrades by gain per dollar on training rows.

        Validation then chooses how many to take.
        """
        stage = self.settings
        upgrades = _upgrades(study, current)
        if not upgrades:
            return []

        def having(chosen: list[_Upgrade]) -> Candidate:
            models: dict[str, str | None] = {
                node: None for upgrade in upgrades for node in upgrade.nodes
            }
            models |= {node: upgrade.model for upgrade in chosen for node in upgrade.nodes}
            name = f"models, {plural(sum(map(bool, models.values())), 'node')} upgraded"
            return current.tuned(name, {node: {"model": model} for node, model in models.items()})

        count = study.affordable_rows(having(upgrades), 2 + len(upgrades), stage.rows)
        rows = study.shuffled("models")[:count]
        worth: dict[_Upgrade, float] = {}
        if len(upgrades) > 1 and rows:
            study.progress.begin("models", len(rows) * (2 + 2 * len(upgrades)))
            worth = await _gains_per_dollar(study, upgrades, having, rows)
        ranked = sorted(upgrades, key=lambda upgrade: -worth.get(upgrade, 0.0))
        return [having(ranked[:taken]) for taken in (*range(1, len(ranked) + 1), 0)]

    def spare_rows(self, study: Study, current: Candidate) -> list[Example]:
        """The training rows that had no part in ranking the upgrades."""
        used = self.settings.rows if len(_upgrades(study, current)) > 1 else 0
        return study.shuffled("models")[used:]


async def _gains_per_dollar(
    study: Study,
    upgrades: list[_Upgrade],
    having: Callable[[list[_Upgrade]], Candidate],
    rows: list[Example],
) -> dict[_Upgrade, float]:
    """For as many of the upgrades as the budget lets it measure."""
    gains, costs = [], []
    with suppress(BudgetError):
        none, every = [await study.measure(having(chosen), rows) for chosen in ([], upgrades)]
        for number, upgrade in enumerate(upgrades, 1):
            # Measured from both ends, since two weak steps in a row hide each other's gain.
            alone = await study.measure(having([upgrade]), rows)
            others = [other for other in upgrades if other.nodes != upgrade.nodes]
            without = await study.measure(having(others), rows)
            gains.append(alone.score - none.score + every.score - without.score)
            costs.append(Cost.of(alone, having([upgrade]).overlay, study.swarm))
            study.record("models", number, alone.score)
    if not gains:
        return {}
    extras = extra_costs(costs, Cost.of(none, having([]).overlay, study.swarm))
    return {
        upgrade: study.scale.share(gain) / extra
        for upgrade, gain, extra in zip(upgrades, gains, extras, strict=False)
    }


def _upgrades(study: Study, current: Candidate) -> list[_Upgrade]:
    """One for each node and dearer model; in a large swarm, the nodes of one op move together."""
    swarm = study.swarm
    nodes = [
        n for n in sorted(study.wiring.graph(current.overlay.edges)) if len(swarm.op(n).models) > 1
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
