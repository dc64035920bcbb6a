"""Grows task DAGs by trial and error, layer by layer."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from swarmlang.ir.simulation import Synthetic
from swarmlang.simulate.compiled import checkpoint, compiled, inner
from swarmlang.simulate.dags import STEP, Dags, Floats, Indexes, Ints, Records, link

# The post's bounds on a drawn task. They widen in proportion when the user asks for more.
_STEP_BOUNDS = (10, 1_500)
_LAYER_BOUNDS = (3, 30)
_TRIES_PER_PARENT = 8
_MARK_WORDS = 8  # one cache line


class Shape(NamedTuple):
    """What all DAGs of one task share. The fields are those of `Synthetic`."""

    steps: int
    layers: int
    peak: float
    merge: float
    steepness: float
    layer_noise: float
    preference: float
    merge_exponent: float
    max_merge: int
    sibling: float
    reach_decay: float
    first_gain: float
    last_gain: float
    gain_noise: float
    fertility: float
    first_cost: float
    last_cost: float


def draw_shape(spec: Synthetic, rng: Generator) -> Shape:
    """Draws one task's shape, varied around the spec."""
    z = rng.standard_normal(4).tolist()
    usual = Synthetic()
    steps = _vary(spec.steps, spec.steps_spread * z[0], usual.steps, _STEP_BOUNDS)
    if spec.width is None:
        layers = _vary(spec.layers, spec.layers_spread * z[1], usual.layers, _LAYER_BOUNDS)
    else:
        layers = max(_LAYER_BOUNDS[0], round(steps / spec.width))
    drawn = {
        "steps": steps,
        "layers": min(layers, steps),
        "peak": min(1.0, max(0.0, spec.peak + spec.peak_spread * z[2])),
        "merge": min(1.0, spec.merge * math.exp(spec.merge_spread * z[3])),
    }
    return Shape(*(drawn.get(name, getattr(spec, name)) for name in Shape._fields))


def _vary(asked: int, exponent: float, usual: int, bounds: tuple[int, int]) -> int:
    lowest, highest = min(asked, bounds[0]), bounds[1] * max(1.0, asked / usual)
    return round(min(highest, max(lowest, asked * math.exp(exponent))))


def grow(shape: Shape, count: int, rng: Generator) -> Dags:
    """Grows `count` DAGs of a task. Asking for more leaves the first ones as they were."""
    checkpoint()
    size = shape.steps
    # numpy asks the system for huge pages and numba doesn't, so large arrays are made out here.
    steps = np.empty(count * size, STEP)
    parents = np.empty(count * size * (1 + shape.max_merge), np.uint32)
    merge_odds = np.cumsum(np.arange(1.0, shape.max_merge + 1) ** -shape.merge_exponent)
    edges = _grow(shape, _new_scratch(shape), steps, parents, merge_odds, rng)
    # Costs follow the layers, so the steps are in order of cost already.
    middle = steps["cost"].reshape(count, size)[:, [(size - 1) // 2, size // 2]]
    return link(size, steps, parents[:edges], middle.mean(axis=1))


class _Scratch(NamedTuple):
    """Scratch space for one DAG, by the step's number within it."""

    layer_from: Ints
    log_weight: Floats
    weight_from: Floats  # each step owns a stretch of [layer, layer + 1), as long as its weight
    guide: Ints  # cuts a layer's stretch evenly, so that a draw starts next to its answer
    children_from: Ints  # the steps that have this one as main parent are numbered in a row
    children_to: Ints
    main: Ints
    marks: NDArray[np.uint64]  # a Bloom filter of the step and its ancestors
    seen: NDArray[np.int64]
    stack: Ints
    searches: NDArray[np.int64]


def _new_scratch(shape: Shape) -> _Scratch:
    size = shape.steps
    return _Scratch(
        np.empty(shape.layers + 1, np.int32),
        np.empty(size),
        np.empty(size + 1),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty((size, _MARK_WORDS), np.uint64),
        np.zeros(size, np.int64),
        np.empty(size, np.int32),
        np.zeros(1, np.int64),
    )


@compiled
def _grow(
    shape: Shape,
    scratch: _Scratch,
    steps: Records,
    parents: Indexes,
    merge_odds: Floats,
    rng: Generator,
) -> int:
    """Fills `steps` and `parents`, and returns the number of edges."""
    edges = 0
    for first in range(0, len(steps), shape.steps):
        own, first_edge = steps[first : first + shape.steps], edges
        edges = _grow_one(shape, scratch, own, parents, edges, merge_odds, rng)
        for edge in range(first_edge, edges):
            parents[edge] += first
    return edges


@inner
def _grow_one(
    shape: Shape,
    scratch: _Scratch,
    steps: Records,
    parents: Indexes,
    edges: int,
    merge_odds: Floats,
    rng: Generator,
) -> int:
    _size_layers(shape, scratch, rng)
    fertility = shape.fertility * rng.standard_normal()
    for layer in range(shape.layers):
        depth = layer / (shape.layers - 1)
        mean = shape.first_gain + (shape.last_gain - shape.first_gain) * depth + fertility
        if layer > 0:
            _draw_main_parents(scratch, layer, rng)
        for index in range(scratch.layer_from[layer], scratch.layer_from[layer + 1]):
            step = steps[index]
            step["layer"] = layer
            step["cost"] = shape.first_cost + (shape.last_cost - shape.first_cost) * depth
            step["parents_from"] = edges
            gain = 0.0
            if layer > 0:
                edges = _draw_parents(shape, scratch, steps, parents, index, merge_odds, rng)
                gain = mean + shape.gain_noise * rng.standard_normal()
            step["parents_to"] = edges
            step["value"], scratch.log_weight[index] = gain, shape.preference * gain
        # In a pass of its own, where the processor can fetch many parents from memory at once.
        for index in range(scratch.layer_from[layer], scratch.layer_from[layer + 1]):
            steps[index]["value"] += _inherit(scratch, steps, parents, index)
        _lay_out_weights(scratch, layer)
    return edges


@inner
def _size_layers(shape: Shape, scratch: _Scratch, rng: Generator) -> None:
    last = shape.layers - 1
    sums = scratch.weight_from  # not in use yet
    total = 0.0
    for layer in range(1, shape.layers):
        slope = shape.steepness / last
        above = 1 / (1 + math.exp(-slope * (layer - 0.5 - shape.peak * last)))
        below = 1 / (1 + math.exp(-slope * (layer + 0.5 - shape.peak * last)))
        total += (below - above) * math.exp(shape.layer_noise * rng.standard_normal())
        sums[layer] = total
    scratch.layer_from[0], scratch.layer_from[1] = 0, 1
    for layer in range(1, shape.layers):
        end = 1 + int((shape.steps - 1) * sums[layer] / total + 0.5)
        # No layer may be empty, this one or a later one.
        end = max(end, scratch.layer_from[layer] + 1)
        scratch.layer_from[layer + 1] = min(end, shape.steps - (last - layer))


@inner
def _lay_out_weights(scratch: _Scratch, layer: int) -> None:
    first, end = scratch.layer_from[layer], scratch.layer_from[layer + 1]
    weights = scratch.weight_from
    top = -np.inf
    for index in range(first, end):
        top = max(top, scratch.log_weight[index])
    total = 0.0
    for index in range(first, end):
        weights[index] = total
        total += math.exp(scratch.log_weight[index] - top)
    for index in range(first, end):
        weights[index] = layer + weights[index] / total
    weights[end] = layer + 1
    owner = first
    for cut in range(end - first):
        while owner + 1 < end and weights[owner + 1] <= layer + cut / (end - first):
            owner += 1
        scratch.guide[first + cut] = owner


@inner
def _owner(scratch: _Scratch, layer: int, point: float) -> int:
    """Finds the step of a layer whose interval of weight holds the point."""
    first, end = scratch.layer_from[layer], scratch.layer_from[layer + 1]
    cut = int((point - layer) * (end - first))
    index: int = scratch.guide[first + min(end - first - 1, max(0, cut))]
    while index + 1 < end and scratch.weight_from[index + 1] <= point:
        index += 1
    return index


@inner
def _draw_main_parents(scratch: _Scratch, layer: int, rng: Generator) -> None:
    first, end = scratch.layer_from[layer], scratch.layer_from[layer + 1]
    for parent in range(scratch.layer_from[layer - 1], first):
        scratch.children_to[parent] = 0
    for _ in range(first, end):
        scratch.children_to[_owner(scratch, layer - 1, layer - 1 + rng.random())] += 1
    child = first
    for parent in range(scratch.layer_from[layer - 1], first):
        scratch.children_from[parent] = child
        scratch.children_to[parent] += child
        while child < scratch.children_to[parent]:
            scratch.main[child] = parent
            child += 1


@inner
def _draw_parents(
    shape: Shape,
    scratch: _Scratch,
    steps: Records,
    parents: Indexes,
    index: int,
    merge_odds: Floats,
    rng: Generator,
) -> int:
    """Writes a step's parents, the main one first, and returns where they end."""
    layer, first = steps[index]["layer"], steps[index]["parents_from"]
    parents[first] = scratch.main[index]
    end: int = first + 1
    if layer == 1 or rng.random() >= shape.merge:
        return end
    wanted, point = 1, rng.random() * merge_odds[shape.max_merge - 1]
    while wanted < shape.max_merge and merge_odds[wanted - 1] <= point:
        wanted += 1
    for _ in range(_TRIES_PER_PARENT * wanted):
        candidate = _draw_candidate(shape, scratch, layer, scratch.main[index], rng)
        edge = first
        while edge < end and not _leads_to(scratch, steps, parents, candidate, parents[edge]):
            edge += 1
        if edge < end:
            continue
        kept = first + 1
        for edge in range(first + 1, end):
            if not _leads_to(scratch, steps, parents, parents[edge], candidate):
                parents[kept] = parents[edge]
                kept += 1
        parents[kept] = candidate
        end = kept + 1
        wanted -= 1
        if wanted == 0:
            break
    return end


@inner
def _draw_candidate(shape: Shape, scratch: _Scratch, layer: int, main: int, rng: Generator) -> int:
    """Draws an extra parent. For an only child it returns `main`, which is then skipped."""
    if rng.random() < shape.sibling:
        first, end = (
            scratch.children_from[scratch.main[main]],
            scratch.children_to[scratch.main[main]],
        )
        if end - first == 1:
            return main
        weights = scratch.weight_from
        own = weights[main + 1] - weights[main]
        point = weights[first] + rng.random() * (weights[end] - weights[first] - own)
        point += own * (point >= weights[main])
        return min(end - 1, max(first, _owner(scratch, layer - 1, point)))  # in spite of rounding
    source, point, odds = layer - 1, rng.random(), shape.reach_decay
    while source > 0 and point < odds:
        source -= 1
        odds *= shape.reach_decay
    return _owner(scratch, source, source + rng.random())


@inner
def _inherit(scratch: _Scratch, steps: Records, parents: Indexes, index: int) -> float:
    """Copies the parents' ancestor marks to a step, and returns the best of their values."""
    for word in range(_MARK_WORDS):
        scratch.marks[index, word] = 0
    scratch.marks[index, (index >> 6) % _MARK_WORDS] = np.uint64(1) << np.uint64(index & 63)
    best = -np.inf if index else 0.0
    for edge in range(steps[index]["parents_from"], steps[index]["parents_to"]):
        parent = parents[edge]
        best = max(best, steps[parent]["value"])
        for word in range(_MARK_WORDS):
            scratch.marks[index, word] |= scratch.marks[parent, word]
    return best


@inner
def _leads_to(scratch: _Scratch, steps: Records, parents: Indexes, upper: int, lower: int) -> bool:
    """Tells whether `upper` is `lower` or an ancestor of it.

    Exact sets of ancestors would take memory quadratic in the steps. This searches upwards
    instead, and the marks rule out nearly every wrong turn.
    """
    word, bit = (upper >> 6) % _MARK_WORDS, np.uint64(1) << np.uint64(upper & 63)
    if upper > lower or not scratch.marks[lower, word] & bit:
        return False
    if upper == lower or upper == 0:
        return True
    scratch.searches[0] += 1
    search, next_layer = scratch.searches[0], scratch.layer_from[steps[upper]["layer"] + 1]
    scratch.stack[0], height = lower, 1
    while height:
        height -= 1
        step = steps[scratch.stack[height]]
        for edge in range(step["parents_from"], step["parents_to"]):
            parent = parents[edge]
            if parent == upper:
                return True
            marked = parent >= next_layer and scratch.marks[parent, word] & bit != 0
            if marked and scratch.seen[parent] != search:
                scratch.seen[parent] = search
                scratch.stack[height] = parent
                height += 1
    return False
