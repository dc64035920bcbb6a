"""Runs the `simulate` blocks of a spec."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx

from swarmlang.api.loading import Loaded
from swarmlang.api.session import models_for
from swarmlang.contracts import Row
from swarmlang.diagnostics import SwarmError, UsageError, suggest
from swarmlang.ir.simulation import Simulation, SwarmGraph
from swarmlang.runtime.forecast import forecast
from swarmlang.semantics.estimates import stand_in_row
from swarmlang.simulate.result import SimulationResult

if TYPE_CHECKING:
    from swarmlang.simulate.experiment import Mapper

_FREE_STEP_SECONDS = 0.001


def chosen(loaded: Loaded, name: str | None) -> list[Simulation]:
    simulations = {simulation.name: simulation for simulation in loaded.program.simulations}
    if not simulations:
        hint = (
            "add `simulate Name { ... }`; to run a swarm on simulated models, "
            "pass --backend simulate to `run`"
        )
        raise SwarmError(f"{loaded.path} has no `simulate` block", hint)
    if name is not None and name not in simulations:
        raise UsageError(f"{loaded.path} has no simulation `{name}`", suggest(name, simulations))
    return [simulation for simulation in simulations.values() if name in (None, simulation.name)]


def simulate(
    loaded: Loaded, name: str | None, threads: int | None, detail: bool
) -> list[SimulationResult]:
    if not loaded.options.cluster:
        return _simulate(loaded, name, threads, detail, None)
    from swarmlang.cluster.connection import cluster_map

    with cluster_map(loaded.options.cluster) as elsewhere:
        return _simulate(loaded, name, threads, detail, elsewhere)


def _simulate(
    loaded: Loaded, name: str | None, threads: int | None, detail: bool, elsewhere: "Mapper | None"
) -> list[SimulationResult]:
    from swarmlang.simulate import job

    results, progress = [], loaded.options.progress
    for simulation in chosen(loaded, name):
        tasks, shown = simulation.tasks, 0
        graphs = {tasks.swarm: _steps(loaded, tasks.swarm)} if isinstance(tasks, SwarmGraph) else {}

        def advance(done: int, total: int) -> None:
            nonlocal shown
            progress.advance(100 * done // total - shown)
            shown = 100 * done // total

        progress.begin(f"simulating {simulation.name}", 100)
        results.append(
            job.simulate(
                simulation,
                seed=loaded.options.seed,
                folder=loaded.folder,
                graphs=graphs,
                threads=threads,
                progress=advance,
                detail=detail,
                elsewhere=elsewhere,
            )
        )
    return results


def export(loaded: Loaded, name: str | None, folder: Path) -> list[Path]:
    from swarmlang.simulate.tasks import export_dags

    seed = loaded.options.seed
    return [
        path
        for simulation in chosen(loaded, name)
        for path in export_dags(simulation, folder, seed=seed)
    ]


def _steps(loaded: Loaded, swarm: str) -> "nx.DiGraph[str]":
    """The graph that a run would use, with each node's likely seconds as its cost."""
    loaded = replace(loaded, options=replace(loaded.options, swarm=swarm))
    overlay, names = loaded.learned().overlay, [node.name for node in loaded.swarm.nodes]
    wiring = loaded.wiring.under(overlay.choices)
    graph, rows = wiring.graph(overlay.edges), [Row.of(stand_in_row(loaded.swarm.inputs))]
    seconds = forecast(
        wiring.swarm, graph, overlay.tunings, models_for(loaded, None), rows
    ).node_seconds
    steps: nx.DiGraph[str] = nx.DiGraph()
    for node in sorted(graph):
        steps.add_node(names[node], cost=max(_FREE_STEP_SECONDS, seconds.get(node, 0)))
    steps.add_edges_from(
        (names[feed.source], names[node]) for node in sorted(graph) for feed in graph[node]
    )
    return steps
