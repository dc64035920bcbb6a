import random

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from swarmlang.ir.simulation import Synthetic
from swarmlang.simulate.dags import ceilings
from swarmlang.simulate.grow import draw_shape, grow
from swarmlang.simulate.tasks import GrownTasks, stream
from tests.simulate import oracle
from tests.simulate.support import plain, shape


def check_structure(dags, number, task):
    dag = plain(dags, number)
    edges = [(parent, step) for step, parents in enumerate(dag.parents) for parent in parents]
    assert len(dag.layer) == task.steps
    assert dag.layer.count(0) == 1
    assert sorted(set(dag.layer)) == list(range(task.layers))
    assert len(set(edges)) == len(edges)
    for step, parents in enumerate(dag.parents[1:], 1):
        assert dag.layer[step] == 1 + max(dag.layer[parent] for parent in parents)
        assert len(parents) <= 1 + task.max_merge
    # Two parents on one chain would make an edge that the others imply.
    assert nx.transitive_reduction(nx.DiGraph(edges)).number_of_edges() == len(edges)
    assert dags.median_cost[number] == pytest.approx(np.median(dag.cost))


@settings(deadline=None, derandomize=True, max_examples=150)
@given(
    steps=st.integers(2, 120),
    layers=st.integers(2, 40),
    peak=st.floats(0, 1),
    steepness=st.floats(0.01, 50),
    preference=st.floats(0, 10),
    gain_noise=st.floats(0, 100),
    merge=st.floats(0, 1),
    merge_exponent=st.floats(0, 4),
    max_merge=st.integers(1, 64),
    sibling=st.floats(0, 1),
    reach_decay=st.floats(0, 1),
)
def test_any_settings_grow_a_well_formed_dag(steps, layers, **rest):
    task = shape(steps=steps, layers=min(steps, layers), **rest)
    check_structure(grow(task, 2, stream(steps, "test")), 1, task)


def test_ancestors_stay_exact_with_more_steps_than_marks():
    task = shape(steps=3_000, layers=14)
    check_structure(grow(task, 1, stream(0, "test")), 0, task)


def describe(dag):
    edges = [(parent, step) for step, parents in enumerate(dag.parents) for parent in parents]
    merges = [parents for parents in dag.parents if len(parents) > 1]
    return [
        len(edges) / len(dag.layer),
        np.mean([dag.layer[step] - dag.layer[parent] for parent, step in edges]),
        len({parent for parent, _ in edges}) / len(dag.layer),
        np.mean([dag.parents[ps[0]][0] == dag.parents[ps[1]][0] for ps in merges]),
        np.mean(dag.cost),
        max(dag.value),
    ]


def test_dags_are_like_the_oracles():
    task, rng = shape(steps=300, layers=10), random.Random(0)
    dags = grow(task, 200, stream(0, "test"))
    ours = [describe(plain(dags, number)) for number in range(200)]
    theirs = [describe(oracle.grow(task, rng)) for _ in range(200)]
    assert ttest_ind(ours, theirs).pvalue.min() > 0.001


def test_costs_and_gains_follow_the_layers():
    task = shape(steps=5, layers=5, gain_noise=0, fertility=0, last_gain=-1, last_cost=9)
    dag = plain(grow(task, 1, stream(0, "test")))
    assert dag.cost == [1, 3, 5, 7, 9]
    assert dag.value == [0, 0.5, 0.5, 0, -1]


def test_fertility_spreads_the_ceilings():
    plain_soil, mixed = (ceilings(grow(shape(fertility=q), 200, stream(0, "a"))) for q in (0, 0.2))
    assert mixed.std() > 1.3 * plain_soil.std()


def test_most_early_steps_improve_and_few_late_ones():
    # Layers of even size, as the last one usually has too few steps to measure.
    dags, improved = grow(shape(steepness=0.01), 400, stream(0, "test")), {1: [], 16: []}
    for dag in (plain(dags, number) for number in range(400)):
        for layer, value, parents in zip(dag.layer, dag.value, dag.parents, strict=True):
            if layer in improved:
                improved[layer].append(value > max(dag.value[parent] for parent in parents))
    assert [np.mean(found) for found in improved.values()] == pytest.approx([0.81, 0.31], abs=0.02)


def test_tasks_vary_as_the_post_says():
    shapes = [draw_shape(Synthetic(), stream(seed, "test")) for seed in range(1_000)]
    steps, layers, peak, merge = np.array(shapes)[:, :4].T
    spreads = [np.log(steps).std(), np.log(layers).std(), peak.std(), np.log(merge).std()]
    assert spreads == pytest.approx([0.4, 0.2, 0.07, 0.3], rel=0.08)
    middles = np.median([steps, layers, peak, merge], axis=1)
    assert middles == pytest.approx([723, 17, 0.28, 0.46], rel=0.05)
    clocks = np.log([GrownTasks(Synthetic(), 0).stretch(task) for task in range(1_000)])
    assert np.quantile(clocks, [0, 0.25, 1]) == pytest.approx([-0.3, -0.15, 0.3], abs=0.03)


def test_more_dags_leave_the_first_ones_alone():
    few, many = (grow(shape(steps=50), count, stream(0, "test")) for count in (2, 5))
    assert plain(few, 1) == plain(many, 1)


def test_width_keeps_the_steps_and_sets_the_layers():
    usual, wide = (draw_shape(Synthetic(width=w), stream(3, "test")) for w in (None, 8))
    assert (wide.steps, wide.layers) == (usual.steps, round(usual.steps / 8))


def test_bounds_on_drawn_tasks_grow_with_the_size_asked_for():
    def drawn(**settings):
        return [draw_shape(Synthetic(**settings), stream(seed, "test")) for seed in range(300)]

    assert max(task.steps for task in drawn()) == 1_500
    large = drawn(steps=100_000, layers=200)
    assert np.median([task.steps for task in large]) == pytest.approx(100_000, rel=0.1)
    assert np.median([task.layers for task in large]) == pytest.approx(200, rel=0.1)
