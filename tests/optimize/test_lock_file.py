"""The lock file: how it reads, when it is stale, and what may replace it."""

import json

import pytest

from tests.support.panel import PANEL, kept_edges, key, number, play, section, write_panel
from tests.support.project import KEY, MODEL

SOURCE = PANEL.replace("decide.Majority()", "Vote()").replace("agents ~> agents", "") + (
    'op Vote -> Letter { gather votes: Letter\n python = "vote.py:vote"\n pure = true }\n'
)
VOTE = '''
from places import FIRST

def unrelated():
    return 1

def vote(votes):
    """The most common."""
    return sorted(votes, key=votes.count, reverse=True)[FIRST] if votes else None
'''


@pytest.fixture
def locked(project, server):
    server.answer = play
    project.write("vote.py", VOTE)
    project.write("places.py", "FIRST = 0")
    write_panel(project, source=SOURCE, rows=60)
    project.ok("optimize s.swarm")
    server.calls.clear()
    return project


def edit(project, name, old, new):
    assert old in project.read(name)
    project.write(name, project.read(name).replace(old, new))


def test_it_has_a_line_for_each_edge_and_nothing_of_this_machine(locked, server):
    text = locked.read("s.swarm.lock")
    lines = [json.loads(line.rstrip(",")) for line in text.splitlines() if '"edge":' in line]
    assert [line["edge"] for line in lines] == [f"agents[{n}] -> vote" for n in range(5)]
    assert [line["probability"] > 0.5 for line in lines] == [True, False, False, True, False]
    assert not any(secret in text for secret in (KEY, str(locked.folder), server.origin))
    assert section(locked)["models"] == {"m": "openai:gpt-4o-mini"}


def test_run_and_compile_use_it_unless_told_not_to(locked):
    assert locked.ok("run s.swarm n=1 --json").json["calls"] == 1
    assert locked.ok("run s.swarm n=1 --json --no-lock").json["calls"] == 5
    locked.ok("compile s.swarm -o s.json")
    (locked.folder / "s.swarm.lock").unlink()
    assert locked.ok("run s.json n=1 --json").json["calls"] == 1


def test_comments_layout_order_and_unrelated_python_leave_it_valid(locked):
    edit(locked, "s.swarm", "agents ~> vote", "# who is heard\n  agents   ~>   vote")
    edit(locked, "s.swarm", "import std.decide\n", "")
    locked.write("s.swarm", MODEL + locked.read("s.swarm").replace(MODEL, "import std.decide"))
    edit(locked, "vote.py", "return 1", "return 2  # no matter")
    edit(locked, "vote.py", "The most common.", "The winner.")
    assert locked.ok("check s.swarm --json").json == {"diagnostics": []}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "phrase"),
    [
        ("s.swarm", '"honest", "liar"]', '"honest", "cheat"]', "node `agents[4]` changed"),
        ("s.swarm", '"honest", "liar"]', '"honest"]', "node `agents[4]` is gone"),
        ("s.swarm", "agents ~> vote", "agents ~> vote prior 0.9", "`agents[0..4] ~> vote` is gone"),
        ("s.swarm", "input n: int", "input private n: int", "input `n` changed"),
        ("vote.py", "reverse=True", "reverse=False", "the Python of `vote.py:vote` changed"),
        ("places.py", "FIRST = 0", "FIRST = -1", "the Python of `vote.py:vote` changed"),
        ("s.swarm.lock", '"agents[1] -> vote"', '"vote -> agents[1]"', "no potential edge"),
        ("s.swarm.lock", '    "Panel": {', '<<<<<<< HEAD\n    "Panel": {', "merge conflict"),
        ("s.swarm.lock", '"version": 1', '"version": 2', "upgrade"),
    ],
)
def test_a_stale_or_damaged_one_is_an_error_that_names_the_change(
    locked, server, name, old, new, phrase
):
    edit(locked, name, old, new)
    for command in ("check s.swarm", "run s.swarm n=1", "eval s.swarm"):
        locked.swarm(command).failed_with("s.swarm.lock", phrase)
    assert not server.calls
    locked.ok("run s.swarm n=1 --no-lock")


def test_optimize_replaces_a_stale_one_but_not_a_damaged_one(locked, server):
    edit(locked, "s.swarm", "Question", "Quiz Question")
    assert "will be replaced" in locked.ok("optimize s.swarm").err
    locked.ok("check s.swarm")
    locked.write("s.swarm.lock", "{ half")
    server.calls.clear()
    locked.swarm("optimize s.swarm --seed 1").failed_with("not valid JSON")
    assert locked.read("s.swarm.lock") == "{ half" and not server.calls


def test_what_one_model_learned_can_be_scored_on_another(locked, server):
    finished = locked.ok("eval s.swarm --json --set 'm=openai(\"gpt-4o\")'")
    assert "learned on openai:gpt-4o-mini, and this runs openai:gpt-4o" in finished.err
    assert finished.json["score"] == 1 and {call.body["model"] for call in server.calls} == {
        "gpt-4o"
    }


def test_a_worse_run_never_replaces_a_better_lock(locked):
    before = kept_edges(locked)
    edit(locked, "s.swarm", "[edges()]", "[]")
    assert locked.ok("optimize s.swarm --json").json["kept"] == "lock file"
    assert kept_edges(locked) == before


def test_each_swarm_has_its_own_section(locked, server):
    server.answer = lambda call: key(number(call))
    other = 'swarm Solo { input n: int\n a = Answer("x")\n output a }\n'
    target = 'optimize Solo { data = "quiz.jsonl"\n maximize = {{ 1 }}\n stages = [] }'
    before = section(locked)
    locked.write("s.swarm", locked.read("s.swarm") + other + target)
    locked.swarm("optimize s.swarm").failed_with("--swarm", code=2)
    locked.ok("optimize s.swarm --swarm Solo")
    sections = json.loads(locked.read("s.swarm.lock"))["swarms"]
    assert list(sections) == ["Panel", "Solo"] and sections["Panel"] == before
