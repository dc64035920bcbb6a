"""Stores task DAGs as flat arrays."""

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


def link(size: int, steps: Records, parents: Indexes, median_cost: Floats) -> Dags:
    """Builds `Dags` from steps that list their parents, by filling in their children."""
    children = np.empty_like(parents)
    _list_children(steps, parents, np.zeros(len(steps), np.uint32), children)
    return Dags(size, steps, parents, children, median_cost)


@compiled
def _list_children(steps: Records, parents: Indexes, places: Indexes, children: Indexes) -> None:
    for parent in parents:
        places[parent] += 1
    end = 0
    for index in range(len(steps)):
        start, end = end, end + places[index]
        steps[index]["children_from"], steps[index]["children_to"] = start, end
        places[index] = start
    for index in range(len(steps)):
        for edge in range(steps[index]["parents_from"], steps[index]["parents_to"]):
            children[places[parents[edge]]] = index
            places[parents[edge]] += 1


def ceilings(dags: Dags) -> Floats:
    """Returns the highest value in each DAG."""
    highest: Floats = dags.steps["value"].reshape(-1, dags.size).max(axis=1)
    return highest
