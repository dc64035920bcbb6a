"""`swarm simulate`, run as a user runs it."""

import signal
import sys
import threading

import pytest

import swarmlang
from swarmlang.simulate import replications
from tests.examples.copies import copy_example

pytestmark = pytest.mark.slow


def test_the_arena_and_its_exported_dags(project):
    copy_example(project, "scaling")
    done = project.ok("simulate scaling.swarm Arena --set agents=16 --json --export dags")
    (arena,) = done.json["simulations"]
    assert arena["winner"] == "racing@16"
    assert {team["agents"] for team in arena["teams"]} == {16}

    project.spec('simulate Again {\n  tasks = recorded("dags/Arena-01.json")\n  runs = 16\n}')
    assert "For the best result, use" in project.ok("simulate s.swarm --report again.html").out
    assert "Arena-01.json" in project.read("again.html")


def test_a_recorded_dag_from_python(project):
    copy_example(project, "scaling")
    (result,) = swarmlang.load("migration.swarm").simulate()
    assert "standard@6" in result.recommendation[0]
    assert 295 < result.t1 < 360  # the costs add up to 295, and T₁ is a slow run


def test_a_cycle_is_a_plain_error(project):
    project.write("dag.csv", "a,b\nb,a\n")
    project.spec('simulate Loop { tasks = recorded("dag.csv") }')
    project.swarm("simulate s.swarm").failed_with("dag.csv has a cycle")


def measured(project, lines):
    project.write("dag.csv", "\n".join(["source,target,value", *lines.split()]))
    project.spec('simulate S {\n tasks = recorded("dag.csv")\n runs = 1\n}')
    return project.ok("simulate s.swarm --json --report s.html").json["simulations"][0]["dags"]


def test_a_recorded_dag_is_measured_as_the_post_measures_its_own(project):
    # d joins the siblings b and c. f joins d with e, which lies two layers above it.
    assert measured(project, ",a,0 a,b,1 a,c,1 a,e,1 b,d,5 c,d,5 d,f,2 e,f,2") == {
        "parents": pytest.approx([1 / 6, 3 / 6, 2 / 6, 0, 0]),
        "sibling_merges": 1 / 2,
        "childless": pytest.approx(1 / 6),
        "children_gini": pytest.approx(5 / 14),  # of 3, 1, 1, 1, 1 and 0
        "cross_layer": pytest.approx(1 / 7),
        "best_depth": pytest.approx(2 / 3),
    }


def test_one_step_has_no_edges_to_measure(project):
    dags = measured(project, ",a,")
    assert [name for name in dags if dags[name] is not None] == ["parents", "childless"]
    assert "skip a layer" not in project.read("s.html")


@pytest.mark.parametrize(
    ("tasks", "teams", "line", "message"),
    [
        (
            'recorded("dag.csv")',
            "[solo(), arena(4), standard(8), independent(2), arena(4)]",
            3,
            "`arena(4)`, `independent(2)` would give each part a DAG of its own, and `recorded(",
        ),
        (
            "synthetic(steps = 100000)",
            "[racing(64), racing(20), adaptive(21)]",
            3,
            "`racing(64)`, `adaptive(21)` would hold too many DAGs",
        ),
        ("synthetic(steps = 5)", "[solo()]", 2, "can't fill 17 layers"),
        ("3", "[arena(4)]", 2, "`tasks` can't take"),
        ("synthetic()", "[]", 3, "at least 1"),
    ],
)
def test_a_block_that_cannot_work_is_refused_at_its_cause(project, tasks, teams, line, message):
    project.spec(f"simulate S {{\n tasks = {tasks}\n teams = {teams}\n}}")
    (found,) = project.swarm("check s.swarm --json").json["diagnostics"]
    assert (found["line"], found["severity"]) == (line, "error")
    assert message in found["message"]


@pytest.mark.skipif(sys.platform == "win32", reason="it signals one thread")
def test_ctrl_c_ends_the_jobs_that_are_under_way(project, monkeypatch):
    """The first job is 16 runs of each of 100 teams, and Ctrl-C comes in the first of them."""
    run, main, started = replications._run_halving, threading.main_thread(), []

    def interrupted(*arguments):
        if threading.current_thread() is not main:
            started.append(arguments)
            if len(started) == 1:
                signal.pthread_kill(main.ident, signal.SIGINT)
        run(*arguments)

    monkeypatch.setattr(replications, "_run_halving", interrupted)
    project.spec("""
        simulate Long {
          tasks = synthetic(count = 1, steps = 20000)
          teams = [standard(n) for n in range(1, 101)]
        }
    """)
    before = set(threading.enumerate())
    assert project.swarm("simulate s.swarm").code == 130
    # The pool can't wait for a thread that it was still starting when the signal came.
    for thread in set(threading.enumerate()) - before:
        thread.join(timeout=10)
        assert not thread.is_alive()
    assert len(started) < 50


def test_with_nowhere_to_keep_machine_code_it_is_compiled_afresh(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.write("not-a-folder", "")))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    copy_example(project, "scaling")
    out, err = project.start("simulate migration.swarm").communicate()
    assert "To finish every step, use" in out, err
