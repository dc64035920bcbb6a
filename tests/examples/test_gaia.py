"""The GAIA example on its own questions, with mocks for the model and the search server."""

import json
import shutil

import pytest

from tests.support.project import ROOT

HIT = {"title": "Week", "url": "http://week.example/", "content": "A week has 10080 minutes."}
# What a node must have been shown before the mock passes an answer on.
CLUES = {
    "| North | chair | 5 | 245 |": "$365",
    "total += number * number": "55",
    HIT["content"]: "10,080",
    '"borrower": "Imani"': "imani; tomas",
    "| 18:25 | 18:50 | 19:12 |": "47",
    "The pier is 80 metres long.": "80",
}


def assistant(call):
    if "search queries" in call.system:
        return json.dumps(["week"] if "week" in call.prompt else [])
    if "Do not answer" in call.system:
        return "Some facts."
    found = [clue for clue in CLUES if clue in call.prompt]
    if "answer alone" in call.system:
        return CLUES[found[0]] if found else "unknown"
    return "\n".join(found) or "Nothing."


@pytest.fixture
def command(project, server):
    shutil.copytree(
        ROOT / "examples/gaia",
        project.folder,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".swarm"),
    )
    server.answer = assistant
    server.files["/search?q=week&format=json"] = {"results": [HIT]}
    search = f'web.SearchEach(provider = "searxng", url = "{server.origin}/search")'
    return f"gaia.swarm --json --set 'search={search}'"


def test_seven_agents_are_scored_by_level(project, server, command):
    result = project.ok(f"eval {command} --by Level").json
    assert {level: part["score"] for level, part in result["by"].items()} == {
        "1": 1,
        "2": 1,
        "3": 0,
    }
    decisions = [call for call in server.calls if "answer alone" in call.system]
    assert len(decisions) == 6 and all("Answer 7:" in call.prompt for call in decisions)


def test_a_file_in_gaias_layout_is_taken_as_it_is(project, server, command):
    server.files["/pier"] = "<html><body><p>The pier is 80 metres long.</p></body></html>"
    project.write("validation/sums.py", "total += number * number\n")
    common = {"task_id": "x", "Level": 1, "Annotator Metadata": {"Steps": "1. Look"}}
    rows = [
        {"Question": f"How long? See {server.origin}/pier.", "Final answer": "80", "file_name": ""},
        {"Question": "What is printed?", "Final answer": "55", "file_name": "sums.py"},
    ]
    project.rows("validation/metadata.jsonl", [common | row for row in rows])
    command += " --set agents=2 --data validation/metadata.jsonl"
    guarded = project.ok(f"eval {command}")
    assert guarded.json["score"] == 0.5 and "not a public address" in guarded.err
    allow = """--set 'fetch=web.FetchEach(allow = ["127.0.0.1"])'"""
    assert project.ok(f"eval {command} {allow}").json["score"] == 1
