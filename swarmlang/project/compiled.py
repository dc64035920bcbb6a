"""The IR as a file."""

import os
from graphlib import CycleError
from pathlib import Path

from swarmlang.diagnostics import SwarmError
from swarmlang.ir.graph import Swarm
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.program import IR_VERSION, Program
from swarmlang.project.formats import lay_out, read_document
from swarmlang.semantics.coercion import choice_problem
from swarmlang.semantics.wiring import Wiring

_REMEDY = "compile the spec again"


def dump_program(program: Program, folder: Path, destination: Path) -> str:
    """The IR of a spec in `folder`, for a file in the folder `destination`."""
    root = Path(os.path.relpath(folder.resolve(), destination.resolve())).as_posix()
    data = program.model_copy(update={"root": root}).model_dump(mode="json", exclude_none=True)
    return lay_out(data) + "\n"


def read_program(path: Path) -> Program:
    """Reads IR, and checks again what a back end relies on, since the file may have been edited."""
    program = read_document(path, Program, IR_VERSION, SwarmError, _REMEDY)
    graphs = [
        *program.swarms.items(),
        *((None, g) for t in program.targets.values() for g in t.graphs),
    ]
    graphs += [(None, tool) for _, swarm in graphs for tool in list(swarm.graphs())[1:]]
    for name, swarm in graphs:
        if any(
            op.calls_model and not (op.models and set(op.models) <= program.models.keys())
            for op in swarm.ops
        ):
            raise SwarmError(f"{path}: `{swarm.name}` calls a model that the file lacks", _REMEDY)
        overlay = program.overlays.get(name or "", Overlay())
        if problem := choice_problem(overlay.choices, swarm):
            raise SwarmError(f"{path}: {problem}", _REMEDY)
        if not _is_dag(swarm.under(overlay.choices), overlay):
            raise SwarmError(
                f"{path}: the edges of `{swarm.name}` are not a DAG of its nodes", _REMEDY
            )
    return program


def _is_dag(swarm: Swarm, overlay: Overlay) -> bool:
    try:
        return set(Wiring(swarm).admit(overlay.edges)) == set(overlay.edges)
    except CycleError:
        return False
