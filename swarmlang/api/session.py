"""Wires a swarm to its models, the cache and a budget for the length of one job."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlang.api.loading import Loaded
from swarmlang.contracts import Model
from swarmlang.ir.graph import Swarm
from swarmlang.ir.models import LocalModel, SimulatedModel, label_of
from swarmlang.ir.target import RewriteStage, Target
from swarmlang.models.registry import make_model
from swarmlang.runtime.calls.budget import Budget
from swarmlang.runtime.calls.store import Cache
from swarmlang.runtime.calls.gateway import Gateway
from swarmlang.runtime.preflight import check_ops
from swarmlang.runtime.python_results import forget_python_results
from swarmlang.runtime.scheduler import Runner
from swarmlang.runtime.tracing.file import TraceFile
from swarmlang.runtime.tracing.tracer import Sink, Tracer

if TYPE_CHECKING:
    from swarmlang.cluster.driver import Cluster


def _graphs(loaded: Loaded, target: Target | None) -> list[Swarm]:
    return [loaded.swarm, *(target.graphs if target else ())]


def models_for(loaded: Loaded, target: Target | None) -> dict[str, Model]:
    names = {name for graph in _graphs(loaded, target) for name in graph.model_names()}
    stages = (target.stages if target else None) or ()
    names |= {stage.model for stage in stages if isinstance(stage, RewriteStage) and stage.model}
    options, specs = loaded.options, loaded.program.models
    simulate = options.backend == "simulate"
    return {
        name: make_model(specs[name], loaded.folder, options.progress, simulate)
        for name in sorted(names)
    }


def budget_for(loaded: Loaded, target: Target | None) -> Budget:
    options = loaded.options
    return Budget(
        options.max_calls or (target.max_calls if target else None),
        options.max_usd or (target.max_usd if target else None),
    )


@asynccontextmanager
async def session(loaded: Loaded, target: Target | None = None) -> AsyncIterator[Runner]:
    """A job with a `target` is scored, and always uses the cache."""
    options = loaded.options
    cached = target is not None or options.cache or options.offline
    async with AsyncExitStack() as stack:
        stack.callback(options.progress.finish)
        models = models_for(loaded, target)
        for model in models.values():
            stack.push_async_callback(model.close)
        if cache := Cache(loaded.folder) if cached else None:
            stack.callback(cache.close)
            if options.rerun_python:
                forget_python_results(cache)
        if loaded.is_simulated:
            options.progress.note(
                "the models are simulated: replies, times and costs are stand-ins"
            )
        cluster = _cluster_for(loaded, models) if options.cluster else None
        gateway = Gateway(
            models,
            budget=budget_for(loaded, target),
            cache=cache,
            remember=cached,
            offline=options.offline,
            concurrency=options.concurrency,
            progress=options.progress,
            tracer=_tracer_for(loaded, stack),
        )
        runner = Runner(loaded.wiring, gateway, loaded.folder, options.max_calls_per_row)
        for graph in () if options.offline else _graphs(loaded, target):
            # A graph that costs nothing runs here, even with a cluster.
            check = cluster.check_ops if cluster and not graph.is_free else check_ops
            gateway.checks.append(partial(check, graph, loaded.folder))
        if cluster:
            await stack.enter_async_context(cluster.joined(gateway, loaded.folder))
        yield runner


def _cluster_for(loaded: Loaded, models: dict[str, Model]) -> "Cluster":
    """Also replaces the local models among `models` by ones that run on the workers."""
    from swarmlang.cluster.driver import Cluster, OnWorkers

    options = loaded.options
    cluster = Cluster(str(options.cluster), options.progress)
    for name, model in models.items():
        if (
            isinstance(spec := loaded.program.models[name], LocalModel)
            and options.backend == "real"
        ):
            models[name] = OnWorkers(name, spec, model, cluster)
    return cluster


def _tracer_for(loaded: Loaded, stack: AsyncExitStack) -> Tracer | None:
    options, specs = loaded.options, dict(loaded.program.models)
    if options.backend == "simulate":
        specs = {name: SimulatedModel() for name in specs}
    sinks: list[Sink] = []
    if options.trace:
        labels = {name: label_of(spec) for name, spec in specs.items()}
        sinks.append(stack.enter_context(closing(TraceFile(Path(options.trace), labels))))
    if options.otel:
        from swarmlang.runtime.tracing.spans import Spans

        sinks.append(stack.enter_context(closing(Spans(specs))))
    return Tracer(sinks) if sinks else None
