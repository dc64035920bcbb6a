"""Task DAGs as flat arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlang.simulate.compiled import compiled

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Indexes = NDArray[np.uint32]
Records = NDArray[Any]

STEP = np.dtype(
    [
        ("cost", np.float64),
        ("value", np.float64),
        ("layer", np.uint32),
        ("parents_from", np.uint32),
        ("parents_to", np.uint32),
        ("children_from", np.uint32),
        ("children_to", np.uint32),
    ],
    align=True,
)


class Dags(NamedTuple):
    """DAGs of one size, end to end: DAG d has the steps from `d * size`, parents first."""

    size: int
    steps: Records
    parents: Indexes
    children: Indexes
    median_cost: Floats  # by DAG


@compiled
def link(size: int, steps: Records, parents: Indexes, median_cost: Floats) -> Dags:
    """DAGs from steps that lack only their children."""
    counts = np.zeros(len(steps), np.int32)
    for parent in parents:
        counts[parent] += 1
    offset = 0
    for index in range(len(steps)):
        steps[index]["children_from"] = steps[index]["children_to"] = offset
        offset += counts[index]
    children = np.empty(len(parents), np.uint32)
    for index in range(len(steps)):
        for edge in range(steps[index]["parents_from"], steps[index]["parents_to"]):
            above = steps[parents[edge]]
            children[above["children_to"]] = index
            above["children_to"] += 1
    return Dags(size, steps, parents, children, median_cost)


def ceilings(dags: Dags) -> Floats:
    """The highest value in each DAG."""
    highest: Floats = dags.steps["value"].reshape(-1, dags.size).max(axis=1)
    return highest
