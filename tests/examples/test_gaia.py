"""The GAIA example on its own questions, with mocks for the model and the search server."""

import json

import pytest

from tests.examples.copies import copy_example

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
    copy_example(project, "gaia")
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
    assert result["score"] == pytest.approx(5 / 6)
    decisions = [call for call in server.calls if "answer alone" in call.system]
    assert len(decisions) == 6 and all("Answer 7:" in call.prompt for call in decisions)


def test_three_agents_can_choose_the_best_answer_instead(project, server, command):
    result = project.ok(f"eval {command} --set agents=3 --set decider=decide.ChooseBest").json
    decisions = [call for call in server.calls if "on its merits" in call.system]
    assert result["score"] == pytest.approx(5 / 6) and len(decisions) == 6
    assert all("Answer 3:" in call.prompt and "Answer 4:" not in call.prompt for call in decisions)


def test_the_direct_baseline_sees_no_file_and_no_search(project, command):
    result = project.ok("eval direct.swarm --json").json
    assert (result["score"], result["calls_per_row"], result["failed"]) == (0, 1, 0)


def test_a_parquet_table_is_taken_as_it_is(project, command):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.Table.from_pylist(project.lines("sample/metadata.jsonl"))
    parquet.write_table(table, "sample/metadata.parquet")
    result = project.ok(f"eval {command} --set agents=1 --data sample/metadata.parquet").json
    assert (result["score"], result["failed"]) == (pytest.approx(5 / 6), 0)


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
