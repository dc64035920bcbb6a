"""Makes the provider that a model's declaration asks for."""

from pathlib import Path

from swarmlang.contracts import Model, Progress
from swarmlang.ir.models import ModelSpec, OpenAIModel, SimulatedModel
from swarmlang.models.local.provider import Local
from swarmlang.models.openai.provider import OpenAIChat
from swarmlang.models.simulated import StandIn


def make_model(spec: ModelSpec, folder: Path, progress: Progress, simulate: bool = False) -> Model:
    """Nothing heavy is imported or loaded until the model is first needed."""
    if isinstance(spec, SimulatedModel):
        return StandIn(spec)
    real: Model = (
        OpenAIChat(spec, progress)
        if isinstance(spec, OpenAIModel)
        else Local(spec, folder, progress)
    )
    return StandIn(SimulatedModel(name=spec.name), real) if simulate else real
