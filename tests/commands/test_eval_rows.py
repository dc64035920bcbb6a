"""Which rows `eval` scores, and the file in which it shows each of them."""

import csv
import io

import openpyxl
import pytest

from tests.support.jobs import PRICED, echo

SPEC = """
    op Ask { prompt = "{{ input.q }}" }
    swarm S { input q: text
      a = Ask()
      output a }
    optimize S { label answer: text
      SOURCES
      maximize = {{ output == label.answer }} }
"""


@pytest.fixture(autouse=True)
def _quiz(project, server):
    server.answer = echo
    lines = [f"T{n};q{n};{'q' if n % 2 else 'x'}{n}" for n in range(40)]
    project.write("rows.csv", "\n".join(["Ticket ID;Q;answer", *lines]))
    project.spec(SPEC.replace("SOURCES", 'data = "rows.csv"'), PRICED)


def questions(project, flags):
    project.ok(f"eval s.swarm --out out.jsonl {flags}")
    return [line["inputs"]["q"] for line in project.lines("out.jsonl")]


@pytest.mark.parametrize("data", ["", "--data rows.csv"])
def test_the_splits_are_those_of_optimize(project, data):
    parts = [questions(project, f"{data} --split {s}") for s in ("train", "validation", "test")]
    every = questions(project, f"{data} --split all")
    assert every == [f"q{n}" for n in range(40)]
    assert all(parts) and sorted(q for part in parts for q in part) == sorted(every)
    tested = project.load().optimize().test["start"].runs
    assert {run.example.row.inputs["q"] for run in tested} == {*parts[2]}
    assert questions(project, data) == (every if data else parts[2])


def test_a_block_with_its_own_test_rows(project):
    project.rows("test.jsonl", [{"q": q, "answer": q} for q in ("q1", "new")])
    project.spec(SPEC.replace("SOURCES", 'train = "rows.csv"\n test = "test.jsonl"'), PRICED)
    assert len(questions(project, "--split all")) == 41
    assert "q1" not in questions(project, "--split train") + questions(
        project, "--split validation"
    )
    project.swarm("eval s.swarm --data rows.csv --split test").failed_with("its own test", code=2)


def test_a_line_has_the_row_its_score_and_its_cost_even_from_the_cache(project):
    for paid in (40, 0):
        assert project.ok("eval s.swarm --split all --out out.jsonl --json").json["calls"] == paid
        wrong, right, *_ = project.lines("out.jsonl")
        assert right.pop("seconds") > 0
        assert right == {
            "place": "rows.csv, line 3",
            "inputs": {"q": "q1"},
            "labels": {"answer": "q1"},
            "columns": {"Ticket ID": "T1"},
            "output": "q1",
            "score": 1,
            "metrics": {},
            "calls": 1,
            "usd": 0.01,
            "error": None,
            "warnings": [],
            "version": 1,
        }
        assert (wrong["labels"], wrong["output"], wrong["score"]) == ({"answer": "x0"}, "q0", 0)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx"])
def test_a_table_can_be_scored_again(project, name):
    project.ok(f"eval s.swarm --split all --out {name}")
    if name == "out.xlsx":
        rows = [*map(list, openpyxl.load_workbook(name).active.values)]
    else:
        text = io.StringIO(project.read(name).lstrip("\ufeff"))
        rows = list(csv.reader(text, delimiter=";" if name == "out.csv" else "\t"))
    assert rows[0][:7] == ["Ticket ID", "q", "answer", "output", "score", "calls", "usd"]
    assert rows[2][:4] == ["T1", "q1", "q1", "q1"] and [*map(float, rows[2][4:7])] == [1, 1, 0.01]
    assert project.ok(f"eval s.swarm --data {name} --json").json["score"] == 0.5


def test_it_replaces_only_its_own_file_and_says_so_before_any_call(project, server):
    project.write("mine.csv", "notes")
    project.swarm("eval s.swarm --out mine.csv").failed_with("there already", "--overwrite")
    project.swarm("eval s.swarm --out rows.csv --overwrite").failed_with("data file", code=2)
    project.swarm("eval s.swarm --out no/out.csv").failed_with("can't write")
    assert not server.calls and project.read("mine.csv") == "notes"
    project.ok("run s.swarm --data rows.csv --out batch.csv")
    project.swarm("eval s.swarm --out batch.csv").failed_with("there already")
    project.ok("eval s.swarm --out mine.csv --overwrite")
    project.ok("eval s.swarm --out mine.csv --split train")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_private_input_is_not_copied(project, server, name):
    server.answer = lambda call: "fine"
    project.write("s.swarm", project.read("s.swarm").replace("input q", "input private q"))
    project.rows("own.jsonl", [{"data": {"text": "secret"}, "answer": "fine"}])
    project.ok(f"eval s.swarm --data own.jsonl --column q=data.text --out {name}")
    assert "fine" in project.read(name) and "secret" not in project.read(name)
