"""A whole compiled spec, as `swarm compile` writes it."""

from pydantic import Field

from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import Swarm
from swarmlang.ir.models import TaggedModel
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.simulation import Simulation
from swarmlang.ir.target import Target

IR_VERSION = 1


class Program(Frozen):
    version: int
    root: str = "."
    """The folder that the other paths start from, relative to the file that holds this IR."""
    models: dict[str, TaggedModel] = Field(default_factory=dict)
    swarms: dict[str, Swarm] = Field(default_factory=dict)
    targets: dict[str, Target] = Field(default_factory=dict)
    """By the name of their swarm, as are the overlays."""
    overlays: dict[str, Overlay] = Field(default_factory=dict)
    simulations: tuple[Simulation, ...] = ()
