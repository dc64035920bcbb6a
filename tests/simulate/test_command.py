"""The example, run as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

import swarmlang

EXAMPLE = Path(__file__).parents[2] / "examples" / "scaling"


def swarm(*arguments):
    command = [sys.executable, "-m", "swarmlang", "simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_the_arena_and_its_exported_dags(tmp_path):
    spec = EXAMPLE / "scaling.swarm"
    done = swarm(spec, "Arena", "--set", "agents=16", "--json", "--export", tmp_path)
    assert done.returncode == 0, done.stderr
    (arena,) = json.loads(done.stdout)["simulations"]
    assert arena["winner"] == "racing@16"
    assert {team["agents"] for team in arena["teams"]} == {16}

    again = tmp_path / "again.swarm"
    again.write_text('simulate Again {\n  tasks = recorded("Arena-01.json")\n  runs = 16\n}\n')
    done = swarm(again, "--report", tmp_path / "again.html")
    assert "For the best result, use" in done.stdout, done.stderr
    assert "Arena-01.json" in (tmp_path / "again.html").read_text("utf-8")


def test_a_recorded_dag_from_python():
    (result,) = swarmlang.load(EXAMPLE / "migration.swarm").simulate()
    assert "standard@6" in result.recommendation[0]
    assert 295 < result.t1 < 360  # the costs add up to 295, and T₁ is a slow run


def test_a_cycle_is_a_plain_error(tmp_path):
    (tmp_path / "dag.csv").write_text("a,b\nb,a\n")
    (tmp_path / "loop.swarm").write_text('simulate Loop {\n  tasks = recorded("dag.csv")\n}\n')
    done = swarm(tmp_path / "loop.swarm")
    assert done.returncode == 1
    assert "dag.csv has a cycle" in done.stderr
    assert "Traceback" not in done.stderr
