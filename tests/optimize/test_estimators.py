"""The gradient estimators are unbiased, and every graph that can be drawn is a well-typed DAG."""

import itertools
import math
import random

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from swarmlang.compiler.program import compile_file
from swarmlang.optimize.edge_space import EdgeSpace
from swarmlang.optimize.stages.edge_policy import EdgePolicy
from swarmlang.optimize.stages.edges.trials import Trial, gradients
from swarmlang.optimize.stages.gptswarm.reinforce import reinforce_gradient
from swarmlang.project.sources import DiskReader
from swarmlang.semantics.fitting import fits
from swarmlang.semantics.wiring import Wiring

OPS = """
type Side = "l" | "r"
op T { gather xs: text\n value = {{ xs | join }} }
op E -> Side { gather xs: Side\n gather ns: int\n value = {{ (xs + ns)[0] }} }
op N -> int { gather xs: int\n value = {{ xs | sum }} }
op A -> any { gather xs: any\n value = {{ xs }} }
agent Pair { a = T()\n b = T()\n a -> b\n output b }
"""


class Text(DiskReader):
    def __init__(self, text):
        super().__init__()
        self.read = lambda path: text


def space_of(body):
    program = compile_file(
        "s.swarm", Text(OPS + "swarm S {\n" + body.replace("; ", "\n") + "\n}"), {}
    ).program
    return program and EdgeSpace(Wiring(program.swarms["S"]))


def utility(graph, node):
    """Any function of all that is upstream of the node, with no pattern for a bias to hide in."""

    def seen(node):
        return node, [seen(feed.source) for feed in graph[node]]

    return random.Random(str(seen(node))).random()


def outcomes(chances):
    """Every toss of the coins, with its probability."""
    sides = [(False, True) if 0 < chance < 1 else (bool(chance),) for chance in chances]
    for toss in map(np.array, itertools.product(*sides)):
        yield toss, np.prod(np.where(toss, chances, 1 - chances))


def true_gradient(value, logits):
    steps = np.eye(len(logits)) * 1e-5
    return [
        (value(sigmoid(logits + step)) - value(sigmoid(logits - step))) / 2e-5 for step in steps
    ]


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def test_reinforce_is_unbiased_where_edges_block_each_other():
    space = space_of("a = 3 * T(); out = T(); a ~> a; a[0], a[1] ~> out; output out")
    logits = np.random.default_rng(0).normal(size=len(space))
    draws = [space.draw_in_order(toss) for toss, _ in outcomes(sigmoid(logits))]
    scores = [utility(space.wiring.graph(space.edges(on)), space.output) for on, _ in draws]
    assert not all(free.all() for _, free in draws)

    def value(chances):
        return sum(
            weight * score for (_, weight), score in zip(outcomes(chances), scores, strict=True)
        )

    estimate = sum(
        weight * reinforce_gradient(sigmoid(logits), [draw], [score - 0.4])
        for (_, weight), draw, score in zip(outcomes(sigmoid(logits)), draws, scores, strict=True)
    )
    assert estimate == pytest.approx(true_gradient(value, logits), abs=1e-7)


@pytest.mark.parametrize(
    ("body", "own_scores", "redraws"),
    [
        ("a = 3 * T(); out = T(); a ~> a; a[0], a[2] ~> out", False, 0),
        ("a = 3 * T(); out = T(); a ~> a; a -> out", True, 0),
        ("a = 2 * T(); out = T(); a ~> a; a ~> out", False, 2),
    ],
    ids=["credit only where an edge leads", "nodes' own scores", "redraws of the output"],
)
def test_the_estimator_of_edges_is_unbiased_given_the_order(body, own_scores, redraws):
    space, rng = space_of(f"{body}; output out"), np.random.default_rng(1)
    logits, forward, out = (
        rng.normal(size=len(space)),
        space.forward_edges((), rng),
        space.into_output,
    )

    def scores_of(on):
        graph = space.wiring.graph(space.edges(on))
        return graph, {
            node: utility(graph, node) for node in (graph if own_scores else [space.output])
        }

    def trials(chances):
        if not redraws:
            return [
                (Trial(chances, on, *scores_of(on)), weight) for on, weight in outcomes(chances)
            ]
        found = []
        for on, weight in outcomes(chances * ~out):
            for tosses in itertools.product(outcomes(chances[out]), repeat=redraws):
                redrawn, scores, on = np.array([toss for toss, _ in tosses]), [], on.copy()
                for toss in redrawn:
                    on[out] = toss
                    scores.append(scores_of(on)[1][space.output])
                on[out] = redrawn.any(axis=0)
                trial = Trial(
                    chances,
                    on,
                    scores_of(on)[0],
                    {space.output: np.mean(scores)},
                    (redrawn, np.array(scores)),
                )
                found.append((trial, weight * math.prod(w for _, w in tosses)))
        return found

    def value(chances):
        return sum(
            weight * sum(scores_of(on)[1].values()) for on, weight in outcomes(chances * forward)
        )

    pairs = itertools.product(trials(sigmoid(logits) * forward), repeat=2)
    estimate = sum(
        p * q * next(gradients(space, [one, other])).astype(float) for (one, p), (other, q) in pairs
    )
    expected = true_gradient(value, logits)
    assert np.abs(expected).max() > 0.01
    assert estimate == pytest.approx(expected, abs=1e-6)


def test_the_policy_takes_adams_steps_on_the_logits():
    import torch

    policy, logits = (
        EdgePolicy(np.array([0.5, 0.1]), 0.1, 0.9),
        torch.logit(torch.tensor([0.5, 0.1])).requires_grad_(),
    )
    adam = torch.optim.Adam([logits], lr=0.1, betas=(0.9, 0.999))
    for gradient in np.random.default_rng(0).normal(size=(20, 2)):
        policy.ascend(gradient)
        logits.grad = -torch.tensor(gradient, dtype=torch.float32)
        adam.step()
    assert policy.probabilities() == pytest.approx(logits.sigmoid().tolist(), abs=1e-5)


def test_drawing_in_order_favours_early_edges_as_published():
    space, rng = (
        space_of("a = 6 * T(); out = T(); a ~> a; a -> out; output out"),
        np.random.default_rng(0),
    )
    share = np.mean(
        [space.draw_in_order(rng.random(len(space)) < 0.5)[0] for _ in range(2000)], axis=0
    )
    by_pair = dict(
        zip(zip(space.source.tolist(), space.target.tolist(), strict=True), share, strict=True)
    )
    assert (by_pair[0, 5], by_pair[5, 0]) == pytest.approx((0.5, 0.07), abs=0.03)


@st.composite
def swarms(draw):
    kinds = draw(
        st.lists(st.sampled_from(["T", "T", "E", "N", "A", "Pair"]), min_size=2, max_size=6)
    )
    names = st.sampled_from([f"n[{index}]" for index in range(len(kinds))])
    ends = st.one_of(names, st.sampled_from(["n", "nodes(n)"]))
    statements = draw(st.lists(st.tuples(ends, st.just(" ~> "), ends), max_size=2))
    statements += draw(
        st.lists(st.tuples(names, st.just(" -> "), names, st.just(" when {{ true }}")), max_size=2)
    )
    recipes = ", ".join(f"{kind}()" for kind in kinds)
    lines = [f"n = [{recipes}]", "out = A()", *map("".join, statements), "n ~> n, out prior 0.6"]
    return "; ".join([*lines, f"output {draw(st.one_of(names, st.just('out')))}"])


@settings(max_examples=120)
@given(swarms(), st.integers(0, 1000), st.sampled_from([0.3, 1.0]))
def test_every_drawn_graph_is_acyclic_and_well_typed(body, seed, density):
    assume((space := space_of(body)) is not None)
    rng, wiring, swarm = np.random.default_rng(seed), space.wiring, space.wiring.swarm
    wanted, likelihoods = rng.random(len(space)) < density, rng.random(len(space))
    believed = space.edges(space.acyclic(likelihoods, rng.random(len(space)) < 0.3))
    for edges in (
        wiring.start_edges(),
        space.edges(space.draw_in_order(wanted)[0]),
        space.edges(space.acyclic(likelihoods, wanted)),
        believed + space.edges(wanted & space.forward_edges(believed, rng)),
    ):
        whole = {node: wiring.graph(edges, node)[node] for node in range(len(swarm.nodes))}
        arrows = [(feed.source, node) for node, feeds in whole.items() for feed in feeds]
        assert {edge[1:] for edge in edges} <= set(arrows)
        assert nx.is_directed_acyclic_graph(nx.DiGraph(arrows))
        for node, feeds in whole.items():
            ports = {port.name: port.type for port in swarm.op(node).ports}
            for feed in feeds:
                is_gate = feed.port is None and feed.fixed and feed.when
                assert is_gate or fits(swarm.op(feed.source).result, ports[feed.port])
