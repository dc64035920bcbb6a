"""The lock file: how it reads, when it is stale, and what may replace it."""

import json
import re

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
        ("s.swarm.lock", '"version": 2', '"version": 3', "upgrade"),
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


def test_a_reviewer_reads_the_verdict_the_cost_and_why_each_edge_went(locked):
    found = section(locked)
    costs = {name: found["test"][name]["usd_per_row"] for name in ("optimized", "start")}
    assert costs["start"] == pytest.approx(5 * costs["optimized"]) and costs["start"] > 0
    assert all(("why" in line) != line["kept"] for line in found["edges"])
    result = locked.load().optimize()
    assert len(found["verdict"]) > 1 and " ".join(found["verdict"]) in result.verdict
    start = next(e.validation for e in result.judged if e.candidate.name == "start")
    assert found["edges"][1]["why"].startswith(
        f"on {start.rows} validation rows, the best graph that has it scored "
        f"{start.score:.2f} against 1.00, at 5 calls a row against 1"
    )
    assert section(locked) == found  # running it again makes no diff


def test_an_edge_that_was_never_tried_is_not_said_to_have_lost(project, server):
    server.answer = play
    write_panel(
        project, "stages = []", rows=30, source=PANEL.replace("agents ~> v", "agents[0] ~> v")
    )
    project.ok("optimize s.swarm")
    why = {line["edge"]: line.get("why") for line in section(project)["edges"]}
    assert why["agents[0] -> agents[1]"] == "`agents[1]` does not run in the kept graph"
    assert "no stage learned edges" in why["agents[1] -> agents[0]"]


@pytest.mark.slow
def test_voters_says_what_it_knows_of_a_voter_that_it_left_out(project, server):
    server.answer = play
    write_panel(project, "stages = [voters()]", 60, PANEL.replace("agents ~> agents", ""))
    project.ok("optimize s.swarm")
    assert re.fullmatch(
        r"from \d+ answers, voters\(\) estimates it at 0\.0\d at \S+ a row alone, "
        r"and the rule without it at (1\.00|0\.9\d) at \S+ a row",
        section(project)["edges"][1]["why"],
    )


@pytest.mark.parametrize("arrow", ["~>", "->"])
def test_one_that_learned_nothing_blocks_no_command(project, server, arrow):
    server.answer = play
    source = PANEL.replace("agents ~> agents", "").replace("~>", arrow)
    write_panel(project, "stages = []", rows=30, source=source)
    project.ok("optimize s.swarm")
    edit(project, "s.swarm", '"liar"]', '"liar", "honest"]')
    assert project.ok("check s.swarm --json").json == {"diagnostics": []}
    assert project.ok("run s.swarm n=1 --json").json["calls"] == 6
    if arrow == "~>":  # what a person then put in it must not be lost unseen
        edit(project, "s.swarm.lock", '"kept": true},', '"kept": false},')
        project.swarm("run s.swarm n=1").failed_with("stale")


@pytest.mark.parametrize(
    ("name", "old", "new", "on_the_line"),
    [
        ("s.swarm", '"honest", "liar"]', '"honest", "cheat"]', '"agents[4]": '),
        ("places.py", "FIRST = 0", "FIRST = -1", '"vote.py:vote": '),
        ("s.swarm.lock", '"agents[1] -> vote"', '"vote -> agents[1]"', "vote -> agents[1]"),
        ("s.swarm.lock", '"kept": true', '"kept": "maybe"', "maybe"),
        ("s.swarm.lock", '"seed": 0', '"seed": 0,\n "sead": 1', "sead"),
    ],
)
def test_an_error_has_the_line(locked, name, old, new, on_the_line):
    edit(locked, name, old, new)
    lines = locked.read("s.swarm.lock").splitlines()
    number = next(n for n, line in enumerate(lines, 1) if on_the_line in line)
    [found] = locked.swarm("check s.swarm --json").json["diagnostics"]
    assert (found["file"], found["line"]) == ("s.swarm.lock", number)
    locked.swarm("run s.swarm n=1").failed_with(f"s.swarm.lock:{number}: ")
