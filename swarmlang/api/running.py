"""Runs one input."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from swarmlang.api.loading import Loaded
from swarmlang.api.session import session
from swarmlang.contracts import Message
from swarmlang.data.examples import row_from_arguments
from swarmlang.diagnostics import UsageError, suggest
from swarmlang.evaluate.summary import Trace
from swarmlang.ir.overlay import Overlay
from swarmlang.runtime.results import Outcome
from swarmlang.runtime.scheduler import Plan
from swarmlang.semantics.values import Value, to_python


@dataclass(frozen=True)
class Result:
    """One row's run. `usd` is None where a price is unknown."""

    output: Value
    error: str | None
    calls: int
    usd: float | None
    seconds: float
    warnings: list[str]
    trace: Trace | None = field(default=None, repr=False, compare=False)
    """For a report. Only a single run has one; a batch keeps a few of its own."""

    def to_json(self) -> dict[str, Any]:
        shown = {name: value for name, value in vars(self).items() if name != "trace"}
        return shown | {"output": to_python(self.output, str)}

    def as_line(self, row: int, simulated: bool) -> dict[str, Any]:
        """As a batch gives it."""
        return {"row": row} | self.to_json() | ({"simulated": True} if simulated else {})


def result_of(outcome: Outcome) -> Result:
    error = outcome.error.message if outcome.error else None
    return Result(
        to_python(outcome.output),
        error,
        outcome.calls,
        outcome.usd,
        outcome.seconds,
        outcome.warnings,
    )


async def run_one(loaded: Loaded, inputs: Mapping[str, Any]) -> Result:
    row = row_from_arguments(inputs, loaded.swarm.inputs, loaded.swarm.name)
    overlay = loaded.learned().overlay
    async with session(loaded) as runner:
        state = runner.state(row, loaded.options.seed)
        result = result_of(outcome := await runner.run(runner.plan(overlay), state))
    return replace(result, trace=Trace("the row", row.inputs, outcome, result.error))


async def messages_of(
    loaded: Loaded, node: str, inputs: Mapping[str, Any]
) -> dict[str, list[tuple[Message, ...]]]:
    """What a node sends under `start`, and under `optimized` where there is a lock file."""
    swarm, wiring = loaded.swarm, loaded.wiring
    calling = {n.name: index for index, n in enumerate(swarm.nodes) if swarm.ops[n.op].calls_model}
    if node not in calling:
        raise UsageError(
            f"`{swarm.name}` has no node `{node}` that calls a model",
            suggest(node, calling, "nodes"),
        )
    row = row_from_arguments(inputs, swarm.inputs, swarm.name)
    overlays = {"start": Overlay(edges=wiring.start_edges())}
    if (learned := loaded.learned()).section or learned.overlay != overlays["start"]:
        overlays["optimized"] = learned.overlay
    found = {}
    async with session(loaded) as runner:
        for name, overlay in overlays.items():
            plan = Plan(wiring.graph(overlay.edges, calling[node]), overlay.tunings)
            runs = name == "start" or calling[node] in wiring.graph(overlay.edges)
            found[name] = (
                await runner.messages(plan, runner.state(row, loaded.options.seed)) if runs else []
            )
    return found
