"""Provides a simulation's tasks, generated or given, and exports generated ones as files."""

import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from swarmlang.diagnostics import DataError, plural, suggest
from swarmlang.ir.simulation import Recorded, Simulation, SwarmGraph, Synthetic
from swarmlang.simulate.dags import Dags, ceilings
from swarmlang.simulate.grow import Shape, draw_shape, grow

if TYPE_CHECKING:
    from swarmlang.simulate.recorded import Graph

HELD_STEPS = 500_000  # how many steps to keep in memory where there is a choice


def stream(seed: int, purpose: str, *place: int) -> np.random.Generator:
    """Returns random numbers that depend on what they are for, never on what ran before them."""
    key = (zlib.crc32(purpose.encode()), *place)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed % 2**64, spawn_key=key)))


class Tasks(Protocol):
    """Tasks numbered from 0. Each has a DAG of its own and a supply of others like it."""

    @property
    def count(self) -> int: ...

    @property
    def steps(self) -> int:
        """The size of a usual DAG."""

    @property
    def valued(self) -> bool:
        """Whether steps have values, and so whether there is a best score."""

    @property
    def description(self) -> str: ...

    def own(self, task: int) -> Dags: ...

    def others(self, task: int, batch: int, count: int) -> Dags:
        """Returns `count` fresh DAGs, or the one DAG where there is no other."""

    def scale(self, task: int) -> float:
        """Returns the value that scores 1."""

    def stretch(self, task: int) -> float:
        """Returns the factor by which this task's clock runs slower."""


@dataclass(frozen=True)
class GrownTasks:
    spec: Synthetic
    seed: int
    valued = True

    @property
    def count(self) -> int:
        return self.spec.count

    @property
    def steps(self) -> int:
        return self.spec.steps

    @property
    def description(self) -> str:
        spec = self.spec
        shape = f"in {spec.layers:,} layers" if spec.width is None else f"at width {spec.width:g}"
        return f"{plural(spec.count, 'generated task')} of about {spec.steps:,} steps {shape}"

    def own(self, task: int) -> Dags:
        return grow(self._shape(task), 1, stream(self.seed, "own", task))

    def others(self, task: int, batch: int, count: int) -> Dags:
        return grow(self._shape(task), count, stream(self.seed, "others", task, batch))

    def scale(self, task: int) -> float:
        shape, rng = self._shape(task), stream(self.seed, "scale", task)
        wanted, at_once = self.spec.scale_dags, max(1, HELD_STEPS // 8 // shape.steps)
        highest = [
            ceilings(grow(shape, min(at_once, wanted - grown), rng))
            for grown in range(0, wanted, at_once)
        ]
        scale = float(np.percentile(np.concatenate(highest), self.spec.scale_percentile))
        if scale <= 0:
            raise DataError(
                "in these tasks too few steps improve on the root, so there is no best score",
                "raise `first_gain`, `last_gain` or `steps`",
            )
        return scale

    def stretch(self, task: int) -> float:
        return math.exp(self.spec.clock_spread * stream(self.seed, "clock", task).uniform(-1, 1))

    def _shape(self, task: int) -> Shape:
        return draw_shape(self.spec, stream(self.seed, "shape", task))


@dataclass(frozen=True)
class FixedTask:
    """One DAG, with its values already scored from 0 to 1."""

    dag: Dags
    source: str
    count = 1

    @property
    def steps(self) -> int:
        return self.dag.size

    @property
    def valued(self) -> bool:
        return bool(ceilings(self.dag)[0] > 0)

    @property
    def description(self) -> str:
        layers = int(self.dag.steps["layer"].max()) + 1
        # Said aloud, in case the costs are in a column under another name.
        alike = "" if np.ptp(self.dag.steps["cost"]) else " of equal cost"
        return f"{self.source}, {plural(self.steps, 'step')}{alike} in {plural(layers, 'layer')}"

    def own(self, task: int) -> Dags:
        return self.dag

    def others(self, task: int, batch: int, count: int) -> Dags:
        return self.dag

    def scale(self, task: int) -> float:
        return 1.0

    def stretch(self, task: int) -> float:
        return 1.0


def load_tasks(
    spec: Synthetic | Recorded | SwarmGraph, seed: int, folder: Path, graphs: Mapping[str, "Graph"]
) -> Tasks:
    if isinstance(spec, Synthetic):
        return GrownTasks(spec, seed)
    # Imported here because networkx takes longer to load than a small simulation takes to run.
    from swarmlang.simulate.recorded import flatten, read_graph

    if isinstance(spec, Recorded):
        graph = read_graph(folder / spec.path, spec.path)
        return FixedTask(flatten(graph, spec.path, minimize=spec.minimize), spec.path)
    if spec.swarm not in graphs:
        raise DataError(f"there is no swarm `{spec.swarm}`", suggest(spec.swarm, graphs, "swarms"))
    source = f"swarm `{spec.swarm}`"
    return FixedTask(flatten(graphs[spec.swarm], source), source)


def export_dags(simulation: Simulation, folder: Path, *, seed: int = 0) -> list[Path]:
    """Writes each task's own DAG as node-link JSON. Tasks that aren't generated give no files."""
    if not isinstance(simulation.tasks, Synthetic):
        return []
    tasks = GrownTasks(simulation.tasks, seed)
    digits = len(str(tasks.count))
    paths = [folder / f"{simulation.name}-{task + 1:0{digits}}.json" for task in range(tasks.count)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for task, path in enumerate(paths):
            path.write_text(json.dumps(_node_link(tasks.own(task))) + "\n", encoding="utf-8")
    except OSError as error:
        raise DataError(f"can't write {error.filename or folder}: {error.strerror}") from None
    return paths


def _node_link(dag: Dags) -> dict[str, object]:
    steps = dag.steps[["layer", "cost", "value", "parents_from", "parents_to"]].tolist()
    nodes, edges = [], []
    for index, (layer, cost, value, first, end) in enumerate(steps):
        nodes.append({"id": index, "layer": layer, "cost": cost, "value": value})
        edges += [{"source": parent, "target": index} for parent in dag.parents[first:end].tolist()]
    return {"directed": True, "multigraph": False, "graph": {}, "nodes": nodes, "edges": edges}
