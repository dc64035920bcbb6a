"""`recorded("trace.jsonl")`: seconds and dollars from a real run's trace."""

import random

import pytest

from swarmlang import RunError
from swarmlang.ir.simulation import Synthetic
from swarmlang.simulate.fit import fit
from swarmlang.simulate.grow import grow
from swarmlang.simulate.policies import Step, coordinator_for, replay
from swarmlang.simulate.tasks import stream
from swarmlang.simulate.traces import Task
from tests.simulate.support import plain, shape
from tests.support.server import error
from tests.support.teams import BY_MODEL, SPEC, TIMED, done, task, with_model

BLOCK = 'simulate Sizes { tasks = recorded("t.jsonl"%s)\n teams = [%s] }\n'
MODEL = 'model m = provider("timed.py:Timed", "t", price = { input = 1000, output = 1000 })'
TASKS = [task("a", about="6"), *(task(f"b{n}", "a", about="1") for n in range(8))]


def predicted(project, teams, arguments=""):
    project.write("p.swarm", BLOCK % (arguments, teams))
    return project.ok("simulate p.swarm --json").json["simulations"][0]


def column(result, key):
    return [team[key] for team in result["teams"]]


@pytest.fixture
def traced(project):
    project.write("timed.py", TIMED)
    project.spec(SPEC % (BY_MODEL, 2), MODEL)
    project.load(trace="t.jsonl", cache=True).run(tasks=TASKS)


def test_other_sizes_and_policies_get_seconds_and_dollars(project, traced):
    teams = "solo(), standard(4), recursive(8), standard(16), independent(3), racing(2)"
    result = predicted(project, teams)
    assert column(result, "seconds") == [14, 8, 7, 7, 14, 14]
    assert column(result, "usd") == pytest.approx([0.18] * 4 + [0.54, 0.36])
    assert (result["winner"], result["recorded"]["team"]) == ("recursive@8", "standard@2")
    assert "give `capacity = n`" in result["notes"][0]
    assert column(predicted(project, "standard(8)", ", capacity = 3"), "seconds") == [9]


def test_a_row_that_was_run_again_counts_once_and_a_cut_line_not_at_all(project, traced):
    project.write("t.jsonl", project.read("t.jsonl") + '{"trace": 1, "run": "ab')
    project.load(trace="t.jsonl", cache=True).run(tasks=TASKS)
    project.load(trace="t.jsonl").run(tasks=[task("z", about="2")])
    result = predicted(project, "solo()")
    assert column(result, "seconds") == [8] and "2 rows" in result["tasks"]


@pytest.mark.slow
def test_a_larger_job_is_grown_like_the_trace_and_the_report_draws_the_real_one(project, traced):
    result = predicted(project, "solo(), standard(10)", ", steps = 101")
    assert column(result, "seconds") == [106, 16] and column(result, "tasks") == [101, 101]
    project.write("again.swarm", f"simulate Again {{ tasks = {result['fitted']} }}")
    project.ok("check again.swarm")
    project.ok("simulate p.swarm --report r.html")
    page = project.read("r.html")
    assert all(
        title in page for title in ("The recorded DAG", "As it ran: standard@2", "Predicted")
    )


def test_a_run_that_an_outage_cut_short_is_not_taken_for_a_whole_job(project, server):
    def work(job):
        return error(503, "down") if job["task"]["id"] == "b" else done()

    with pytest.raises(RunError):
        with_model(project, server, work, trace="t.jsonl").run(tasks=[task("a"), task("b", "a")])
    assert "1 recorded task failed or" in predicted(project, "solo()")["notes"][0]


def write_served(project, seconds, capacity, agents=4):
    """The trace that a team would leave on a server that takes `capacity` requests at once."""
    steps = {Step(0, str(n), [str(n - 8)] * (n >= 8)): own for n, own in enumerate(seconds)}
    lines = []
    coordinator = coordinator_for("standard", agents, 1)
    for step, sent, _, ended in replay(coordinator, steps, steps.get, capacity):
        line = {"trace": 1, "row": "r", "seed": 0, "node": "team", "error": None, "usd": 0}
        line |= {"started": sent, "seconds": ended - sent, "own_seconds": ended - sent}
        call = {"kind": "call", "run": step.id, "model": "m", "cached": False}
        lines.append(line | call | {"item": step.id, "sample": 0, "attempt": 0})
        line |= {"kind": "task", "run": "0", "inner": step.id, "task": step.id, "after": step.after}
        line |= {"policy": "standard", "agents": agents, "max_tasks": 1000, "concurrency": 32}
        lines.append(
            line | {"part": 0, "score": None, "calls": 1, "repeatable": False, "failure": None}
        )
    project.rows("t.jsonl", lines)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("capacity", [1, 2, 3, 4, 12])
def test_a_full_server_shows_and_its_queue_is_no_part_of_a_task_s_time(project, capacity, seed):
    rng = random.Random(seed)
    seconds = [rng.lognormvariate(0, 0.8) for _ in range(300)]
    write_served(project, seconds, capacity)
    result = predicted(project, "solo()")
    assert result["capacity"] == (capacity if capacity < 4 else None)
    assert column(result, "seconds") == [pytest.approx(sum(seconds))]


@pytest.mark.parametrize("growth", [0, 0.01, -0.003])
def test_even_times_are_not_taken_for_a_queue(project, growth):
    write_served(project, [1 + growth * n for n in range(300)], capacity=100)
    assert predicted(project, "solo()")["capacity"] is None


@pytest.mark.slow
def test_the_fit_finds_the_settings_that_grew_a_dag():
    truth = {
        "steps": 3000,
        "layers": 12,
        "peak": 0.6,
        "merge": 0.3,
        "first_cost": 2,
        "last_cost": 5,
    }
    dag = plain(grow(shape(**truth, layer_noise=0, fertility=0), 1, stream(0, "dag")))
    rows = enumerate(zip(dag.parents, dag.cost, dag.value, strict=True))
    found = fit(
        [[Task(str(n), tuple(map(str, p)), cost, 0, value) for n, (p, cost, value) in rows]]
    )
    for name in (*truth, "steepness", "first_gain", "last_gain"):
        assert getattr(found, name) == pytest.approx(getattr(Synthetic(**truth), name), rel=0.15), (
            name
        )


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ('{"id": "a"}\n', "", "t.jsonl, line 1 is not a line of a trace"),
        ('{"trace": 1, "kind": "node"}\n', "", "t.jsonl has no task of a team"),
        ('{"trace": 1, "kind": "task", "after": []}\n', "", "line 1 is not as swarmlang writes"),
        ('{"trace": 9}\n', "", "from a newer swarmlang"),
        (None, ', node = "tema"', "did you mean `team`?"),
        (None, ", layers = 3", "needs `steps`"),
    ],
)
def test_a_trace_that_cannot_be_used_says_why(project, traced, text, arguments, message):
    if text:
        project.write("t.jsonl", text)
    project.write("p.swarm", BLOCK % (arguments, "solo()"))
    project.swarm("simulate p.swarm").failed_with(message)
