"""Makes the stages that an `optimize` block asks for."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from swarmlang import usercode
from swarmlang.diagnostics import SwarmError
from swarmlang.ir import target as ir
from swarmlang.ir.graph import Swarm
from swarmlang.optimize.stages.demos import Demos
from swarmlang.optimize.stages.edges.stage import Edges
from swarmlang.optimize.stages.gptswarm.online_demos import OnlineDemos
from swarmlang.optimize.stages.gptswarm.reinforce import Reinforce
from swarmlang.optimize.stages.gptswarm.ucb1 import Ucb1
from swarmlang.optimize.stages.models import Models
from swarmlang.optimize.stages.rewrite import Rewrite
from swarmlang.optimize.study import Stage

STAGES: dict[str, Callable[[Any], Stage]] = {
    "edges": Edges,
    "demos": Demos,
    "models": Models,
    "rewrite": Rewrite,
    "reinforce": Reinforce,
    "online_demos": OnlineDemos,
    "ucb1": Ucb1,
}
DEFAULT_STAGES = (ir.EdgesStage(), ir.DemosStage(), ir.ModelsStage())


def stages_of(target: ir.Target, swarm: Swarm, folder: Path) -> list[Stage]:
    """The block's stages, or else the default ones, without those that have nothing to do."""
    stages = [
        _users_own(named, folder)
        if isinstance(named, ir.CustomStage)
        else STAGES[named.kind](named)
        for named in (DEFAULT_STAGES if target.stages is None else target.stages)
    ]
    return [stage for stage in stages if stage.applies(swarm)]


def _users_own(named: ir.CustomStage, folder: Path) -> Stage:
    found = usercode.load_function(named.python, folder)
    if not (isinstance(found, type) and issubclass(found, Stage)):
        raise SwarmError(f"{named.python} must be a subclass of `swarmlang.Stage`")
    try:
        return found(**named.settings)
    except Exception as error:
        cause = usercode.explain(error, Path(named.python.path).name)
        raise SwarmError(f"can't make the stage {named.python}", cause=cause) from error
