"""Writes generated DAGs as files that `recorded(...)` reads."""

import json
from pathlib import Path

from swarmlang.diagnostics import DataError
from swarmlang.ir.simulation import Simulation, Synthetic
from swarmlang.simulate.dags import Dags
from swarmlang.simulate.tasks import GrownTasks


def export_dags(simulation: Simulation, folder: Path, *, seed: int = 0) -> list[Path]:
    """Each task's own DAG as node-link JSON. Tasks that aren't generated give no files."""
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
