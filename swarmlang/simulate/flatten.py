"""Checks a user's graph and turns it into a task DAG."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from swarmlang.diagnostics import DataError, listing
from swarmlang.ir.simulation import MAX_STEPS
from swarmlang.simulate.dags import STEP, Dags, Floats, link

Graph: TypeAlias = "nx.DiGraph[Any]"

_LARGEST = 1e100  # leaves room to add up any number of steps
_CYCLE_SHOWN = 8


def flatten(graph: Graph, source: str, *, minimize: bool = False) -> Dags:
    """A step lies one layer below its deepest parent. `source` names the graph in messages."""
    if not graph:
        raise DataError(f"{source} has no steps")
    if len(graph) > MAX_STEPS:
        raise DataError(f"{source} has {len(graph):,} steps, and the limit is {MAX_STEPS:,}")
    try:
        # Sorted, so that the order of a file's lines doesn't change the result.
        layers = [sorted(layer, key=str) for layer in nx.topological_generations(graph)]
    except nx.NetworkXUnfeasible:
        raise DataError(
            f"{source} has a cycle: {_a_cycle(graph)}",
            "a step can't wait for itself; remove one of these edges",
        ) from None
    names = [name for layer in layers for name in layer]
    numbers = {name: number for number, name in enumerate(names)}
    parents = [sorted(numbers[parent] for parent in graph.pred[name]) for name in names]
    steps = np.zeros(len(names), STEP)
    steps["layer"] = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers])
    steps["parents_to"] = np.cumsum([len(above) for above in parents])
    steps["parents_from"][1:] = steps["parents_to"][:-1]
    steps["cost"] = _costs(_column(graph, names, "cost", source), names, source)
    values = _column(graph, names, "value", source)
    steps["value"] = _scores(-values if minimize else values, len(layers[0]))
    edges = np.array([parent for above in parents for parent in above], np.uint32)
    return link(len(names), steps, edges, np.array([np.median(steps["cost"])]))


def _a_cycle(graph: Graph) -> str:
    # Searching the whole graph for a cycle can take quadratic time; a knot always holds one.
    knot = next(
        nodes
        for nodes in nx.strongly_connected_components(graph)
        if len(nodes) > 1 or graph.has_edge(*nodes, *nodes)
    )
    inside = nx.DiGraph(edge for edge in graph.edges if knot.issuperset(edge))
    cycle = [f"`{edge[0]}`" for edge in nx.find_cycle(inside)]
    shown = cycle if len(cycle) <= _CYCLE_SHOWN else [*cycle[:_CYCLE_SHOWN], "…"]
    return " → ".join([*shown, cycle[0]])


def _column(graph: Graph, names: list[Hashable], key: str, source: str) -> Floats:
    """An attribute of every step, NaN where it has none."""
    column = np.array([_number(graph.nodes[name], key, name, source) for name in names])
    if np.isnan(column).all() and any(key in edge for *_, edge in graph.edges(data=True)):
        raise DataError(
            f"{source} has a `{key}` on its edges and none on its nodes",
            "each node is a step, and has its own cost and value; move it there or leave it out",
        )
    return column


def _number(attributes: Mapping[Any, Any], key: str, name: Hashable, source: str) -> float:
    given = next((item for label, item in attributes.items() if str(label).lower() == key), None)
    if given is None or given == "":
        return math.nan
    try:
        number = float(given)
    except (TypeError, ValueError, OverflowError):
        number = math.inf
    if isinstance(given, bool) or abs(number) > _LARGEST:
        raise DataError(
            f"{source}: the {key} of step `{name}` is `{given}`, which is not a finite number",
            "write numbers like `1234.5`, with no unit and no thousands separator",
        )
    return number


def _costs(costs: Floats, names: list[Hashable], source: str) -> Floats:
    missing = np.isnan(costs)
    if missing.all():
        return np.ones(len(costs))
    if (costs < 0).any():
        negative = listing(str(names[index]) for index in np.flatnonzero(costs < 0))
        raise DataError(f"{source}: a cost can't be negative, as it is for {negative}")
    filled = np.where(missing, np.nanmedian(costs), costs)
    if not filled.any():
        raise DataError(f"{source}: every step costs 0, so there is no time to measure")
    return filled


def _scores(values: Floats, roots: int) -> Floats:
    """0 for the best root, the baseline, and 1 for the best step; 0 for a step with no value."""
    if np.isnan(values).all():
        return np.zeros(len(values))
    top, baseline = np.nanmax(values), np.fmax.reduce(values[:roots])
    if not baseline < top:  # no root has a value, or nothing beats it
        baseline = np.nanmin(values)
    if baseline == top:
        return np.zeros(len(values))
    scores: Floats = np.nan_to_num((values - baseline) / (top - baseline))
    return scores
