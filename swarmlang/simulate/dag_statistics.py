"""Measures the shape of task DAGs, by the statistics that the post fits its generator to."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from swarmlang.simulate.dags import Dags, Floats, Ints
from swarmlang.simulate.result import DagStatistics, SampleDag
from swarmlang.simulate.tasks import HELD_STEPS, Tasks

_MOST_TASKS = 64
_MOST_MERGES = 1_000  # that are looked into; in a dense DAG each has very many grandparents
_MOST_DRAWN = 20_000  # steps and edges


def statistics_of(tasks: Tasks) -> DagStatistics:
    """Measures the DAGs of the first tasks, as many as fit in memory."""
    count = min(tasks.count, _MOST_TASKS, max(1, HELD_STEPS // tasks.steps))
    return measure([tasks.own(task) for task in range(count)], tasks.valued)


def measure(samples: Sequence[Dags], valued: bool = True) -> DagStatistics:
    parents = np.concatenate([_parent_counts(dags) for dags in samples])
    children = np.concatenate([np.bincount(d.parents, minlength=len(d.steps)) for d in samples])
    depths = np.concatenate([best_depths(dags) for dags in samples])
    return DagStatistics(
        parents=tuple((np.bincount(np.minimum(parents, 4), minlength=5) / len(parents)).tolist()),
        sibling_merges=_share([_joins_siblings(dags) for dags in samples]),
        childless=float(np.mean(children == 0)),
        children_gini=_gini(children),
        cross_layer=_share([_spans(dags) > 1 for dags in samples]),
        best_depth=float(np.median(depths)) if valued else None,
    )


def best_depths(dags: Dags) -> Floats:
    """Returns, for each DAG, the layer of its best step as a share of its last layer."""
    steps = dags.steps.reshape(-1, dags.size)
    layers = steps["layer"][np.arange(len(steps)), steps["value"].argmax(axis=1)]
    depths: Floats = layers / np.maximum(1, steps["layer"][:, -1])
    return depths


def sample_dag_of(tasks: Tasks) -> SampleDag | None:
    """Returns the first task's own DAG, unless it is too large to draw."""
    if tasks.steps > _MOST_DRAWN:
        return None
    dag = tasks.own(0)
    if dag.size + len(dag.parents) > _MOST_DRAWN:
        return None
    parents = np.split(dag.parents, dag.steps["parents_from"][1:])
    return SampleDag(
        layers=tuple(dag.steps["layer"].tolist()),
        parents=tuple(tuple(above.tolist()) for above in parents),
        costs=tuple(dag.steps["cost"].tolist()),
        scores=tuple((dag.steps["value"] / tasks.scale(0)).tolist()) if tasks.valued else None,
    )


def _parent_counts(dags: Dags) -> Ints:
    counts: Ints = (dags.steps["parents_to"] - dags.steps["parents_from"]).astype(np.int32)
    return counts


def _spans(dags: Dags) -> Ints:
    """Counts how many layers each edge goes down."""
    layers = dags.steps["layer"].astype(np.int32)
    spans: Ints = np.repeat(layers, _parent_counts(dags)) - layers[dags.parents]
    return spans


def _joins_siblings(dags: Dags) -> np.ndarray:
    """Tells, for a sample of the merges, whether two of the parents have a parent in common."""
    merges, count = np.flatnonzero(_parent_counts(dags) > 1), len(dags.steps)
    if not len(merges):
        return np.zeros(0, bool)
    rows = np.append(dags.steps["parents_from"], len(dags.parents))
    edges = csr_array((np.ones(len(dags.parents)), dags.parents, rows), (count, count), copy=True)
    ways_to_grandparents = edges[merges[:: 1 + len(merges) // _MOST_MERGES]] @ edges
    shared: np.ndarray = (ways_to_grandparents > 1).sum(axis=1) > 0
    return shared


def _gini(counts: np.ndarray) -> float | None:
    """Returns the Gini coefficient: 0 if all are equal, and nearly 1 if one has everything."""
    if not counts.any():
        return None
    ranks = np.arange(1 - len(counts), len(counts), 2)
    return float(ranks @ np.sort(counts) / (len(counts) * counts.sum()))


def _share(flags: Sequence[np.ndarray]) -> float | None:
    joined = np.concatenate(flags)
    return float(joined.mean()) if len(joined) else None
