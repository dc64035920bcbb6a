"""`swarm optimize` on potential edges: what it keeps, what it spends and what it says."""

import asyncio
import json
import random
import shutil
import threading
import time
from statistics import fmean

import numpy as np
import pytest

from benchmarks.optimizer import ablation, tasks
from benchmarks.optimizer.world import TASKS, Task, World
from swarmlang import Candidate
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import EdgesStage
from swarmlang.optimize.edge_space import EdgeSpace
from swarmlang.optimize.stages.edges.stage import FEWEST_STEPS, PATIENCE_STEPS, Edges
from tests.support.panel import (
    GROWING,
    PANEL,
    coin,
    kept_edges,
    key,
    number,
    play,
    section,
    write_panel,
)
from tests.support.server import completion, error

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _panel_plays(server):
    server.answer = play


@pytest.mark.parametrize("order", ["hhhlll", "lllhhh", "lhlhlh", "lllllh"])
def test_every_liar_is_dropped_whatever_the_order(project, order):
    write_panel(project)
    roles = ["honest" if letter == "h" else "liar" for letter in order]

    result = project.load(set={"roles": roles}).optimize()

    speakers = {int(edge[len("agents[")]) for edge in kept_edges(project)}
    assert speakers and all(order[agent] == "h" for agent in speakers)
    assert result.test["optimized"].score == 1 and result.improved
    assert result.test["optimized"].calls_per_row == 1


def test_the_report_sets_the_result_beside_its_controls(project, server):
    write_panel(project)
    report = project.ok("optimize s.swarm --json").json
    test = report["test"]
    assert list(test) == ["optimized", "start", "constant", "single", "random", "full"]
    assert report["same_as"] == {"voted": "single"}
    assert (test["start"]["score"], test["single"]["score"], test["start"]["calls_per_row"]) == (
        0,
        1,
        5,
    )
    assert all(low < high for low, high in (figures["interval"] for figures in test.values()))
    assert test["single"]["gain_interval"][0] < 0 < test["single"]["gain_interval"][1]
    assert report["calls"] == len(server.calls) and "The gain is real" in report["verdict"]
    assert project.ok("eval s.swarm --json").json["score"] == 1
    assert project.ok("optimize s.swarm").out.endswith("Paid for 0 calls, $0.\n")
    assert report["calls"] == len(server.calls)


def test_test_rows_are_used_only_at_the_end_and_labels_never(project, server):
    write_panel(
        project,
        source=PANEL.replace("label answer: Letter", "label answer: Letter\nlabel odd: any"),
    )
    result = project.load().optimize()
    tested = {run.example.row.inputs["n"] for run in result.test["start"].runs}
    asked = [number(call) in tested for call in server.calls]
    assert asked == sorted(asked) and any(asked)
    assert "odd" not in str([call.body for call in server.calls])


def test_reinforce_learns_too_with_a_fresh_draw_for_every_graph(project):
    write_panel(
        project,
        "stages = [reinforce(steps = 60, lr = 0.3, baseline = 0.4)]",
        source=PANEL.replace("agents ~> agents", ""),
    )
    result = project.load().optimize()
    assert set(kept_edges(project)) <= {"agents[0] -> vote", "agents[3] -> vote"}
    assert result.improved and result.steps[-1].calls > 5 * 100 > result.steps[5].calls


def test_when_plain_voting_is_better_the_verdict_says_so(project, server):
    rng = random.Random(0)
    server.answer = lambda call: key(number(call), "liar" in call.system or rng.random() < 0.1)
    write_panel(
        project,
        "stages = []",
        source=PANEL.replace("~> vote", "-> vote").replace("agents ~> agents", ""),
    )
    verdict = project.load().optimize().verdict
    assert (
        verdict.startswith("The chosen graph scores below the best single agent")
        and "Nothing was gained" in verdict
        and "Plain voting at the same cost does better" in verdict
    )


@pytest.mark.parametrize("limit", ["max_calls = 300", "max_calls = 700", "max_usd = 0.02"])
def test_a_budget_holds_and_concurrency_changes_nothing(project, server, limit):
    def answer(call):
        time.sleep(random.random() * 0.001)
        return completion(
            "hm" if coin(call) > 0.93 else play(call), usage=(30, 1 + int(coin(call) * 9))
        )

    server.answer = answer
    write_panel(
        project,
        limit,
        model='model m = openai("x", max_tokens = 10, price = { input = 1, output = 2 })',
    )
    locks = set()
    for concurrency in (1, 32):
        server.calls.clear()
        report = project.ok(f"optimize s.swarm --json --no-lock --concurrency {concurrency}").json
        spent = {"max_calls": len(server.calls), "max_usd": report["usd"]}[limit.split()[0]]
        assert 0.4 < spent / float(limit.split()[-1]) <= 1
        locks.add(project.read("s.swarm.lock"))
        shutil.rmtree(project.folder / ".swarm")
    assert len(locks) == 1


def test_a_budget_too_small_to_test_with_is_refused_first(project, server):
    write_panel(project, "max_calls = 100")
    project.swarm("optimize s.swarm").failed_with("`max_calls` is too small")
    assert not server.calls


def test_killed_and_run_again_it_repeats_no_finished_call_and_writes_the_same_lock(project, server):
    write_panel(project, "max_calls = 900")
    project.ok("optimize s.swarm")
    expected, needed = project.read("s.swarm.lock"), len(server.calls)
    shutil.rmtree(project.folder / ".swarm")
    (project.folder / "s.swarm.lock").unlink()
    server.calls.clear()
    for stop_at in (needed // 3, needed - 20):
        reached, killed = threading.Event(), threading.Event()

        def answer(call, stop_at=stop_at, reached=reached, killed=killed):
            if call.number == stop_at:
                reached.set()
                killed.wait(30)
            return play(call)

        server.answer = answer
        process = project.start("optimize s.swarm --concurrency 1")
        assert reached.wait(120)
        process.kill()
        process.communicate()
        killed.set()

    project.ok("optimize s.swarm")

    assert project.read("s.swarm.lock") == expected
    assert len(server.calls) == needed + 2  # the two that were in flight


def test_an_outage_stops_the_job_and_is_never_a_score(project, server):
    write_panel(project)
    server.answer = lambda call: error(503, "down") if call.number > 150 else play(call)
    project.swarm("optimize s.swarm").failed_with("503")
    assert not (project.folder / "s.swarm.lock").exists()


def test_subject_to_is_met_or_nothing_is_written(project, server):
    server.answer = lambda call: key(number(call), coin(call) < 0.3)
    roles = json.dumps([f"voter {n}" for n in range(9)])
    write_panel(
        project,
        "stages = [edges(steps = 40)]\nsubject_to = {{ calls <= 3 }}",
        rows=200,
        source=PANEL.replace("agents ~> agents", ""),
    )
    report = project.ok(f"optimize s.swarm --json --set 'roles={roles}'").json
    assert report["test"]["optimized"]["calls_per_row"] <= 3
    assert any(not found["allowed"] and found["frontier"] for found in report["candidates"])
    before = section(project)
    project.spec(project.read("s.swarm").replace("calls <= 3", "calls < 1"), model="")
    project.swarm(f"optimize s.swarm --set 'roles={roles}'").failed_with("meets `subject_to")
    assert section(project) == before


SMALL_TASKS = {
    "key edge": (Task("signed", {"size": 5}, tasks.KeyEdge, 0.5), 96),
    "composition": (Task("boards", {"chains": [3, 3, 3]}, tasks.Composition, 0.25), 16),
}
"""With the steps that each gets. Neither reaches its goal without edges between agents."""


def lead_over_goal(task, steps, seed):
    world, start = World(task, seed), Candidate("start", Overlay())
    first = asyncio.run(Edges(EdgesStage(steps=steps)).propose(world.study(), start))[0]
    return world.held_out(first.overlay.edges)[0] - world.goal


@pytest.mark.parametrize("name", SMALL_TASKS)
def test_it_finds_edges_between_agents_that_help(name):
    """It is a mean of seeds, so that a harmless change to the draws doesn't fail it."""
    assert fmean(lead_over_goal(*SMALL_TASKS[name], seed) for seed in range(4)) > 0


async def finds_the_pair(seed):
    """It takes more steps than the stage waits, so this drives the learner, on direct mocks."""
    world = World(Task("signed", {"size": 5}, tasks.KeyPair, 0.75), seed)
    learner = ablation.Watched(world.study(), world)
    while learner.steps < 500:
        await learner.round()
        kept = {(world.names[edge.source], world.names[edge.target]) for edge in learner.kept()}
        if kept == set(world.agents.ideals[0]):
            return True
    return False


def test_it_finds_two_edges_that_help_only_together():
    assert sum(asyncio.run(finds_the_pair(seed)) for seed in range(6)) >= 3


LAZY = """
type Letter = "A" | "B" | "C" | "D"
op Hint -> text { prompt = "Hint {{ input.n }}." }
op Answer(role: text) -> Letter {
  gather heard: text
  system = "You are {{ role }}."
  prompt = "Question {{ input.n }}. {{ heard | join(' ') }}"
}
op First -> Letter { lazy answers: Letter\n python = "first.py:first" }
swarm S {
  input n: int
  hint = Hint()
  agents = [Answer(role) for role in ["solver", "liar", "liar too"]]
  first = First()
  hint, agents ~> agents
  agents ARROW first
  output first
}
optimize S {
  label answer: Letter
  data = "quiz.jsonl"
  maximize = {{ output == label.answer }}
  SETTINGS
}
"""


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("arrow", ["->", "~>"])
def test_edges_between_agents_are_learned_behind_a_lazy_output(project, server, arrow, seed):
    """The output asks only its first source, and the solver is right only if it hears the hint."""

    def answer(call):
        if call.prompt.startswith("Hint"):
            return "psst"
        return key(number(call), "liar" in call.system or "psst" not in call.prompt)

    server.answer = answer
    project.write("first.py", "async def first(answers): return (await answers[0].ask())[0]")
    write_panel(project, "stages = [edges(steps = 32)]", 60, LAZY.replace("ARROW", arrow))

    result = project.load(seed=seed).optimize()

    assert "hint -> agents[0]" in kept_edges(project)
    start, optimized = result.test["start"], result.test["optimized"]
    assert (start.score, optimized.score, optimized.calls_per_row) == (0, 1, 2)


def test_it_stops_early_once_no_score_is_left_to_gain(project):
    write_panel(project, source=PANEL.replace("agents ~> agents", ""))
    assert FEWEST_STEPS <= len(project.load().optimize().steps) < PATIENCE_STEPS / 2


@pytest.mark.parametrize("task", ["experts", "composition", "mixed helpers", "revisers"])
def test_the_benchmarks_shortcut_scores_a_graph_as_the_runtime_does(task):
    world = World(TASKS[task], seed=0)
    edges = world.wiring.admit(EdgeSpace(world.wiring).edges(np.arange(5, 49, 9)))
    overlay = Overlay(edges=(*edges, *world.wiring.start_edges()))

    async def run():
        study = world.study()
        return await study.measure(Candidate("drawn", overlay), study.train)

    summary, (score, calls) = asyncio.run(run()), world.held_out(overlay.edges)
    assert (
        summary.calls_per_row == calls
        and summary.interval[0] - 0.02 < score < summary.interval[1] + 0.02
    )


@pytest.mark.parametrize("part", ablation.PARTS)
def test_each_switch_of_the_ablation_changes_what_is_learned(part):
    names, turn_off = ablation.PARTS[part]
    world = World(TASKS["composition" if "composition" in names else "key edge"], seed=0)

    async def learned():
        learner = ablation.Watched(world.study(), world)
        for _ in range(8):
            await learner.round()
        return learner.beliefs.tolist(), learner.shortlist.sizes, learner.kept()

    whole = asyncio.run(learned())
    assert asyncio.run(learned()) == whole
    with turn_off():
        assert asyncio.run(learned()) != whole


def test_a_graph_that_the_budget_left_unjudged_is_not_kept_under_subject_to(project):
    """Half of the budget goes to testing, and the rest can't score the start on validation rows."""
    source = PANEL.replace('data = "quiz.jsonl"', 'train = "quiz.jsonl"\ntest = "one.jsonl"')
    write_panel(
        project, "stages = []\nmax_calls = 20\nsubject_to = {{ calls <= 1 }}", source=source
    )
    project.rows("one.jsonl", [{"n": 1000, "answer": key(1000)}])
    project.swarm("optimize s.swarm").failed_with("`subject_to`", "budget")
    assert not (project.folder / "s.swarm.lock").exists()


def test_edges_waits_for_a_slow_model_far_less_often_than_once_a_row(project, server):
    server.answer = lambda call: key(number(call), coin(call) < 0.4)
    write_panel(project, "stages = [edges(steps = 100)]")

    steps = project.ok("optimize s.swarm --json").json["steps"]

    assert [step["number"] for step in steps] == list(range(1, 101))
    assert len({step["calls"] for step in steps}) <= 30


def test_many_edges_that_each_help_a_little_are_kept_before_any_is_proven(project, server):
    server.answer = lambda call: call.prompt.partition(" ")[2] + "x"
    source = GROWING.replace("SIZE", "12").replace("PRIOR", "0.05")
    write_panel(project, "stages = [edges(steps = 1)]", rows=30, source=source)

    test = project.ok("optimize s.swarm --json").json["test"]

    assert test["start"]["score"] == 2 < test["optimized"]["score"]
