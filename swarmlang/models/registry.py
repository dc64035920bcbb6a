"""Makes the provider that a model's declaration asks for."""

from dataclasses import replace
from pathlib import Path

from swarmlang import usercode
from swarmlang.contracts import Progress, Provider
from swarmlang.diagnostics import SwarmError
from swarmlang.ir.models import CustomModel, ModelSpec
from swarmlang.models.local.provider import Local
from swarmlang.models.openai.provider import OpenAIChat
from swarmlang.models.simulated import StandIn
from swarmlang.semantics.values import digest

PROVIDERS: dict[str, type[Provider]] = {"openai": OpenAIChat, "local": Local, "simulated": StandIn}


def make_provider(
    spec: ModelSpec, folder: Path, progress: Progress, simulate: bool = False
) -> Provider:
    """Nothing heavy is imported or loaded until the model is first needed."""
    if isinstance(spec, CustomModel):
        provider = _users_own(spec, folder, progress)
    else:
        provider = PROVIDERS[spec.kind](spec, folder, progress)
    return StandIn.replacing(provider) if simulate else provider


def _users_own(spec: CustomModel, folder: Path, progress: Progress) -> Provider:
    found = usercode.load_function(spec.python, folder)
    if not (isinstance(found, type) and issubclass(found, Provider)):
        raise SwarmError(f"{spec.python} must be a subclass of `swarmlang.Provider`")
    try:
        provider: Provider = found(spec, folder, progress)
    except Exception as error:
        cause = usercode.explain(error, Path(spec.python.path).name)
        raise SwarmError(f"can't make the provider {spec.python}", cause=cause) from error
    # Replies that other code gave must not be found in the cache.
    identity = digest([provider.traits.identity, usercode.code_hash(spec.python, folder)])
    provider.traits = replace(provider.traits, identity=identity)
    return provider
