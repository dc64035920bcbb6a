"""What can be learned with no key: simulated models, `swarm plan`, and a swarm's own DAG."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.panel import PANEL, kept_edges, play, section, write_panel

STEP = 'op Step { gather xs: any\n prompt = "{{ xs }}" }\n'
SIMULATED = "model m = simulated(truth = {{ label.answer }}, accuracy = 0.7, sway = SWAY)"


@pytest.mark.parametrize(
    ("edges", "sway", "expected"),
    [
        ("agents[0] -> vote", 0, 0.7),
        ("agents[0] -> agents[1], agents[2]\nagents -> vote", 1, 0.7),  # all repeat the first
        ("agents -> vote", 0, 0.826),  # two or three right, or a third of the three-way ties
    ],
)
def test_a_simulated_model_answers_what_if_questions(project, edges, sway, expected):
    source = PANEL.replace("agents ~> agents\n  agents ~> vote", edges)
    write_panel(project, "", rows=1500, source=source, model=SIMULATED.replace("SWAY", str(sway)))
    result = project.load(set={"roles": ["a", "b", "c"]}).evaluate("quiz.jsonl")
    assert result.simulated and result.score == pytest.approx(expected, abs=0.03)


def test_time_is_virtual_and_follows_the_critical_path(project):
    body = (
        "a = 3 * Step()\n slow = Step(model = simulated(seconds "
        "= 3600))\n a[0] -> a[1] -> a[2]\n slow -> a[2]"
    )
    project.spec(f"{STEP}swarm S {{ {body}\n output a[2] }}", "model m = simulated(seconds = 100)")
    assert project.load().run().seconds == project.load().plan().run.seconds == 3700


def test_what_simulated_models_learn_stays_apart_and_says_so(project, server):
    write_panel(project, "stages = [edges(steps = 8)]", rows=40)
    finished = project.ok("optimize s.swarm --backend simulate")
    assert "simulated" in finished.out and section(project, "s.swarm.simulated.lock")["simulated"]
    assert not server.calls and not (project.folder / "s.swarm.lock").exists()
    simulated = project.ok("run s.swarm n=1 --backend simulate --json")
    assert "not optimized" not in simulated.err and simulated.json["simulated"]
    server.answer = play
    assert "not optimized" in project.ok("run s.swarm n=1 --cache").err and len(server.calls) == 5


@st.composite
def graphs(draw):
    conditional = draw(st.booleans())
    kinds = ["Step()", "Step(samples = 2)", "Map()", "Map(samples = 3)", *["Split()"] * conditional]
    nodes = ["Step()", *draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=5))]
    edges = []
    for target in range(1, len(nodes)):
        for source in draw(st.sets(st.integers(0, target - 1), min_size=1, max_size=2)):
            when = (
                " when {{ [true, false] | random }}" if conditional and draw(st.booleans()) else ""
            )
            edges.append(f"n[{source}] {draw(st.sampled_from(['->', '~>']))} n[{target}]{when}")
    ops = (
        STEP + 'op Map { each x: any\n prompt = "{{ x }}" }\n'
        'op Split -> many text { gather xs: any\n prompt = "{{ xs }}" }\n'
    )
    body = "\n".join([f"n = [{', '.join(nodes)}]", *edges, "output many n[-1]"])
    return f"{ops}swarm S {{\n{body}\n}}", conditional


@settings(max_examples=60)
@given(graphs())
def test_plans_count_of_calls_is_exact_or_a_true_bound(project, case):
    source, conditional = case
    project.spec(source, "model m = simulated()")
    spec = project.load()
    plan, calls = spec.plan().run, [spec.using(seed=seed).run().calls for seed in range(3)]
    assert conditional or plan.calls_are == "exact"
    if plan.calls_are == "exact":
        assert set(calls) == {plan.calls}
    assert plan.least_calls <= min(calls) and max(calls) <= (plan.most_calls or float("inf"))


def test_plan_spends_nothing_and_agrees_with_what_follows(project, server):
    server.answer = play
    write_panel(project, "stages = [edges()]\nmax_calls = 800")
    plan = project.ok("plan s.swarm --data quiz.jsonl --json").json
    assert not server.calls and not (project.folder / ".swarm").exists()
    assert (plan["run"]["calls"], plan["batch"]["calls"], plan["optimize"]["most_calls"]) == (
        5,
        500,
        800,
    )
    assert (
        plan["batch"]["usd"] == pytest.approx(100 * plan["run"]["usd"]) and plan["run"]["usd"] > 0
    )
    assert (
        project.ok("eval s.swarm --data quiz.jsonl --json").json["calls"] == plan["eval"]["calls"]
    )
    project.ok("optimize s.swarm")
    assert project.load().plan().run.calls == len(kept_edges(project))
    assert "marks an estimate" in project.ok("plan s.swarm").out


def test_a_swarms_own_graph_can_be_the_task(project):
    swarm = "swarm S { a = 8 * Step()\n z = Step()\n a -> z\n output z }\n"
    costs = "handoff = 0\n pair_cost = 0\n member_cost = 0"
    block = (
        f"simulate Own "
        f"{{ tasks = graph(S, time_noise = 0)\n teams = [solo(), standard(8)]\n {costs} }}"
    )
    project.spec(STEP + swarm + block, "model m = simulated()")
    teams = project.ok("simulate s.swarm --json").json["simulations"][0]["teams"]
    assert teams[1]["speedup"]["coverage"]["1.0"] == pytest.approx(9 / 2, rel=0.01)


def test_run_simulates_a_file_with_no_swarm(project):
    project.spec(
        "simulate Small { tasks = synthetic(count = 2, steps = 40, layers = 5)\n runs = 8 }"
    )
    assert (
        project.ok("run s.swarm --backend simulate --json").json
        == project.ok("simulate s.swarm --json").json
    )
