"""The built-in `fallback(a, b, ...)`."""

from swarmlang.compiler.findings import CompileError
from swarmlang.compiler.values import GivenValue, ModelRef, describe
from swarmlang.diagnostics import Span
from swarmlang.ir.models import FallbackModel, RealModel, SimulatedModel, members_of


def fallback(positional: list[GivenValue], named: dict[str, GivenValue], span: Span) -> ModelRef:
    if named or len(positional) < 2:
        hint = "write fallback(first, second), in the order in which they are to be asked"
        raise CompileError(span, "`fallback` takes two or more models", hint)
    models: list[RealModel] = []
    for given in positional:
        if not isinstance(given.value, ModelRef):
            raise CompileError(given.span, f"`fallback` takes models, not {describe(given.value)}")
        for model in members_of(given.value.spec):
            if isinstance(model, SimulatedModel):
                if not models:  # as after `--set`. It is never down.
                    return ModelRef(model)
                message = "a simulated model can't answer for a real one: its replies are made up"
                raise CompileError(given.span, message)
            if model not in models:
                models.append(model)
    return ModelRef(FallbackModel(models=tuple(models)) if models[1:] else models[0])
