"""Makes the stages that an `optimize` block asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from swarmlang import usercode
from swarmlang.diagnostics import SwarmError
from swarmlang.ir import target as ir
from swarmlang.ir.graph import Swarm
from swarmlang.optimize.stages.choices.stage import Choices
from swarmlang.optimize.stages.demos import Demos
from swarmlang.optimize.stages.edges.stage import Edges
from swarmlang.optimize.stages.gptswarm.online_demos import OnlineDemos
from swarmlang.optimize.stages.gptswarm.reinforce import Reinforce
from swarmlang.optimize.stages.gptswarm.ucb1 import Ucb1
from swarmlang.optimize.stages.rewrite import Rewrite
from swarmlang.optimize.study import Stage

STAGES: dict[str, Callable[[Any], Stage]] = {
    "edges": Edges,
    "demos": Demos,
    "choices": Choices,
    "models": Choices,
    "rewrite": Rewrite,
    "reinforce": Reinforce,
    "online_demos": OnlineDemos,
    "ucb1": Ucb1,
}
DEFAULT_STAGES: tuple[ir.Stage, ...] = (ir.EdgesStage(), ir.DemosStage(), ir.ChoicesStage())


def stages_of(target: ir.Target, swarm: Swarm, folder: Path) -> list[Stage]:
    """The block's stages, or else the default ones, without those that have nothing to do."""
    stages = [
        _users_own(named, folder)
        if isinstance(named, ir.CustomStage)
        else STAGES[named.kind](named)
        for named in (_default_stages(swarm) if target.stages is None else target.stages)
    ]
    return [stage for stage in stages if any(map(stage.applies, swarm.shapes()))]


def _default_stages(swarm: Swarm) -> Sequence[ir.Stage]:
    """`choices()` comes first where its options make other nodes or prompts.

    What the other stages had learned would then favour the first option, and be lost with it.
    """
    recipes = (
        {(swarm.ops[op].name, swarm.ops[op].prompt) for op in ops} for ops in swarm.possible_ops()
    )
    reshapes = any(None in v.nodes.values() or v.output is not None for v in swarm.variants)
    if reshapes or any(len(found) > 1 for found in recipes):
        return sorted(DEFAULT_STAGES, key=lambda stage: stage.kind != "choices")
    return DEFAULT_STAGES


def _users_own(named: ir.CustomStage, folder: Path) -> Stage:
    found = usercode.load_function(named.python, folder)
    if not (isinstance(found, type) and issubclass(found, Stage)):
        raise SwarmError(f"{named.python} must be a subclass of `swarmlang.Stage`")
    try:
        return found(**named.settings)
    except Exception as error:
        cause = usercode.explain(error, Path(named.python.path).name)
        raise SwarmError(f"can't make the stage {named.python}", cause=cause) from error
