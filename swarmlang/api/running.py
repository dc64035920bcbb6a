"""Runs one input, or a batch of rows."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from swarmlang.api.loading import Loaded
from swarmlang.api.session import reader_for, session
from swarmlang.contracts import Message, Row, Simulated
from swarmlang.data.examples import Example, Source, row_from_arguments
from swarmlang.diagnostics import DataError, UsageError, plural, suggest
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import Rows
from swarmlang.project.batch_file import BatchFile
from swarmlang.runtime.pool import for_each
from swarmlang.runtime.scheduler import Plan, Runner
from swarmlang.semantics.values import Value, digest, to_python

ERRORS_SHOWN = 5


@dataclass(frozen=True)
class Result:
    """One row's run. `usd` is None where a price is unknown."""

    output: Value
    error: str | None
    calls: int
    usd: float | None
    seconds: float
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"output": to_python(self.output, str)}


@dataclass(frozen=True)
class Batch:
    rows: int
    failed: int
    already_done: int
    calls: int
    usd: float | None
    simulated: bool

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


async def run_row(runner: Runner, plan: Plan, row: Row, seed: int) -> Result:
    outcome = await runner.run(plan, runner.state(row, seed))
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
        return await run_row(runner, runner.plan(overlay), row, loaded.options.seed)


async def run_batch(
    loaded: Loaded,
    source: Source,
    out: Path | None,
    overwrite: bool,
    on_result: Callable[[int, Result], None],
) -> Batch:
    """Streams the rows twice: once to find what is wrong before anything is spent, then to run."""
    options, reader, overlay = loaded.options, reader_for(loaded), loaded.learned().overlay
    source = source if isinstance(source, Rows) else list(source)
    if (
        out
        and isinstance(source, Rows)
        and out.resolve() == (loaded.folder / source.source).resolve()
    ):
        raise UsageError(f"{out} is the data file, and can't take the results too")
    keys = _scan(reader.stream(source), options.progress.note)
    async with session(loaded) as runner:
        plan, failed = runner.plan(overlay), 0
        results = BatchFile(out, _graph_hash(loaded, overlay, runner), keys) if out else None

        async def work(numbered: tuple[int, Example | DataError]) -> None:
            nonlocal failed
            number, example = numbered
            if isinstance(example, DataError):
                result = Result(None, example.message, 0, 0.0, 0.0, [])
            else:
                result = await run_row(runner, plan, example.row, options.seed)
            failed += result.error is not None
            if result.error and failed <= ERRORS_SHOWN and isinstance(example, Example):
                options.progress.note(f"{example.place}: {result.error}")
            if results:
                marks = {"simulated": True} if loaded.is_simulated else {}
                results.add({"row": number} | result.to_json() | marks)
            on_result(number, result)
            options.progress.advance()

        with results.opened(overwrite) if results else nullcontext():
            done = results.done if results else bytearray(len(keys))
            already_done = sum(done)
            options.progress.begin("running", len(keys) - already_done)
            rows = _unchanged(reader.stream(source), keys)
            await for_each((row for row in rows if not done[row[0]]), work, 2 * options.concurrency)
        gateway = runner.gateway
        return Batch(
            len(keys),
            failed,
            already_done,
            gateway.paid_calls,
            gateway.paid_usd,
            loaded.is_simulated,
        )


def _key(example: Example | DataError) -> int:
    return int(example.row.key, 16) if isinstance(example, Example) else 0


def _scan(examples: Iterable[Example | DataError], note: Callable[[str], None]) -> "array[int]":
    keys, bad = array("Q"), 0
    for example in examples:
        keys.append(_key(example))
        if isinstance(example, DataError) and (bad := bad + 1) <= ERRORS_SHOWN:
            note(example.message)
    if bad > ERRORS_SHOWN:
        note(f"{plural(bad, 'row')} can't be read; each gets its error in the results")
    return keys


def _unchanged(
    examples: Iterable[Example | DataError], keys: "array[int]"
) -> Iterator[tuple[int, Example | DataError]]:
    count = 0
    for count, example in enumerate(examples, 1):
        if count > len(keys) or _key(example) != keys[count - 1]:
            break
        yield count - 1, example
    else:
        if count == len(keys):
            return
    raise DataError(
        "the rows changed while they were being run", "run it again on a file that stays the same"
    )


def _graph_hash(loaded: Loaded, overlay: Overlay, runner: Runner) -> str:
    """All that a row's result depends on, besides its inputs and the seed."""
    models = runner.gateway.models
    identities = {name: isinstance(m, Simulated) or m.traits.identity for name, m in models.items()}
    calling = {node.name: loaded.swarm.ops[node.op].models for node in loaded.swarm.nodes}
    edges = sorted(map(loaded.wiring.edge_name, overlay.edges))
    tunings = overlay.model_dump(mode="json", exclude_defaults=True).get("tunings")
    return digest([loaded.fingerprint.model_dump(mode="json"), edges, tunings, identities, calling])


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
