"""Small runs against schedules worked out on paper, and any run against the oracle."""

import random

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare, ks_2samp

from swarmlang.ir.simulation import Recursive, Solo, Standard
from swarmlang.simulate.grow import grow
from swarmlang.simulate.recorded import flatten
from swarmlang.simulate.tasks import stream
from tests.simulate import oracle
from tests.simulate.support import EXACT, FREE, POST, graph, one_run, plain, shape


def ends(team, dag, rules):
    return one_run(team, flatten(dag, "test"), rules)["end"].tolist()


def test_one_agent_pays_no_overhead():
    assert ends(Solo(), graph("ab bc", a=1, b=2, c=4), EXACT) == [1, 3, 7]
    assert ends(Standard(agents=1), graph("ab bc", a=1, b=2, c=4), EXACT) == [1, 3, 7]


def test_an_agent_finishes_its_branch_before_it_goes_back():
    dags = flatten(graph("ab ac bd ce df eg"), "test")
    orders = {tuple(one_run(Solo(), dags, EXACT, seed)["step"].tolist()) for seed in range(20)}
    assert orders == {(0, 1, 3, 5, 2, 4, 6), (0, 2, 4, 6, 1, 3, 5)}


def test_a_chain_costs_a_swarm_one_start():
    times = ends(Standard(agents=8), graph("ab bc", a=1, b=2, c=4), EXACT)
    assert times == pytest.approx([1.1, 3.1, 7.1])  # 5% of the median step, 2


def test_a_merge_waits_for_every_parent():
    assert ends(Standard(agents=2), graph("ab ac bd cd", b=2, c=5), FREE) == [1, 3, 6, 7]


def test_a_diamond_with_every_overhead():
    # a: 1 and a start. Then two agents at 115%, the new one with a start and a handoff.
    # d: the new agent, now alone, builds on the other's work.
    times = ends(Standard(agents=2), graph("ab ac bd cd"), EXACT)
    assert times == pytest.approx([1.05, 1.05 + 1.15, 1.05 + 1.25, 1.05 + 1.25 + 1.05])


def test_four_agents_in_a_standard_swarm_pay_17_percent():
    times = ends(Standard(agents=4), graph("ab ac ad ae"), EXACT._replace(handoff=0.0))
    assert times == pytest.approx([1] + [2.17] * 4)


def test_agents_with_a_sub_agent_each_pay_30_percent_and_those_15():
    # The first agent keeps b and forks one for c. That one is at the cap, so it keeps e while f
    # is dispatched, and f's agent forks in turn: two pairs under the coordinator.
    dag = graph("ab ac bd ce cf fg fh", b=10, e=100, g=100, h=100)
    dags, rules = flatten(dag, "test"), EXACT._replace(handoff=0.0)
    logs = (one_run(Recursive(agents=4, layers=2), dags, rules, seed) for seed in range(99))
    runs = (dict(zip("abcdefgh", np.sort(log, order="step"), strict=True)) for log in logs)
    run = next(
        r for r in runs if (r["a"]["agent"], r["c"]["agent"]) == (r["b"]["agent"], r["e"]["agent"])
    )
    took = {name: step["end"] - step["start"] for name, step in run.items()}
    assert took["d"] == pytest.approx(1.30)
    assert sorted([took["g"], took["h"]]) == pytest.approx([115, 130])


def test_a_freed_seat_goes_to_a_waiting_step():
    assert ends(Standard(agents=2), graph("ab ac ad ae af"), FREE) == [1, 2, 2, 3, 3, 4]


def test_several_roots_start_at_once():
    assert ends(Standard(agents=3), graph("ad bd cd"), FREE) == [1, 1, 1, 2]


def test_ties_within_a_layer_are_broken_evenly():
    dags = flatten(graph("ab ac ad ae"), "test")
    for team in (Solo(), Standard(agents=3)):
        last = [one_run(team, dags, FREE, seed)["step"][-1] for seed in range(400)]
        assert chisquare(np.bincount(last)[1:]).pvalue > 0.001


def test_step_times_are_log_normal():
    log = one_run(Solo(), flatten(nx.path_graph(20_000, nx.DiGraph), "test"), POST)
    noise = np.log(log["end"] - log["start"])
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.2), abs=0.005)


def replay(dags, agents, layers, seed):
    """The oracle, making the choices that the kernel made, must get the same schedule."""
    log = one_run(Recursive(agents=agents, layers=layers), dags, EXACT, seed)
    # The kernel's agent 0 is the coordinator.
    ours = {s: (a - 1, *t) for s, a, *t in log[["step", "agent", "start", "end"]].tolist()}

    def choose(steps):
        return min(steps, key=lambda step: (ours[step][1], ours[step][0]))

    rules = EXACT._replace(layers=layers)
    theirs = oracle.run(plain(dags), agents, rules, random.Random(0), choose)
    assert len(log) == len(theirs) == dags.size
    assert np.allclose([ours[step] for step in theirs], list(theirs.values()), rtol=1e-9, atol=0)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(
    edges=st.lists(st.tuples(st.integers(0, 24), st.integers(0, 24)), min_size=1, max_size=90),
    agents=st.integers(1, 9),
    layers=st.integers(1, 4),
    seed=st.integers(0, 2**32),
)
def test_any_dag_runs_as_the_oracle_does(edges, agents, layers, seed):
    dag, rng = nx.DiGraph((min(edge), max(edge) + 1) for edge in edges), random.Random(seed)
    nx.set_node_attributes(dag, {step: rng.uniform(0.1, 9) for step in dag}, "cost")
    replay(flatten(dag, "test"), agents, layers, seed)


@pytest.mark.parametrize(("agents", "layers"), [(1, 1), (5, 1), (16, 2), (64, 3), (900, 6)])
def test_a_generated_dag_runs_as_the_oracle_does(agents, layers):
    rng = stream(agents, "test")
    dags = grow(shape(), 1, rng)
    dags.steps["cost"] *= rng.uniform(0.5, 2, dags.size)  # so that no two steps end together
    dags.median_cost[0] = np.median(dags.steps["cost"])
    replay(dags, agents, layers, 0)


@pytest.mark.parametrize("layers", [1, 3])
def test_random_choices_are_spread_as_the_oracles_are(layers):
    dags, rng = grow(shape(steps=60, layers=6), 1, stream(0, "test")), random.Random(0)
    rules, dag = POST._replace(layers=layers), plain(dags)
    ours = [one_run(Recursive(agents=4, layers=layers), dags, rules, seed) for seed in range(500)]
    theirs = [oracle.run(dag, 4, rules, rng) for _ in range(500)]
    for step in (3, 30, 59):
        kernel_ends = [log["end"][log["step"] == step][0] for log in ours]
        assert ks_2samp(kernel_ends, [run[step][2] for run in theirs]).pvalue > 0.001
