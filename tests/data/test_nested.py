"""Nested JSON as tools export it, and list cells as pandas writes them."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlang.data.literals import read_literal

READING = """
    op Echo { value = {{ input.question }} }
    swarm S { input context: text
      input question: text
      echo = Echo()
      output echo }
    optimize S { label answers: TYPE
      test = rows("FILE", columns = COLUMNS)
      maximize = {{ 1 }} }
"""
ONE_INPUT = """
    op Echo -> any { value = {{ input.x }} }
    swarm S { input x: TYPE
      echo = Echo()
      output echo }
"""
QUESTIONS = [
    ("Paris is big.", "What is big?", ["Paris", "Paris is"]),
    ("Paris is big.", "What is small?", []),
    ("Rome is old.", "What is old?", ["Rome"]),
]
SQUAD_PATHS = {
    "context": "paragraphs[*].context",
    "question": "paragraphs[*].qas[*].question",
    "answers": "paragraphs[*].qas[*].answers[*].text",
}


def squad():
    def paragraph(rows):
        qas = [
            {"question": q, "id": q, "answers": [{"text": a, "answer_start": 0} for a in answers]}
            for _, q, answers in rows
        ]
        return {"context": rows[0][0], "qas": qas}

    paragraphs = [paragraph(QUESTIONS[:2]), paragraph(QUESTIONS[2:])]
    return {"version": "v2.0", "data": [{"title": "Cities", "paragraphs": paragraphs}]}


def task(number, text, *choices):
    results = [[{"from_name": "c", "value": {"choices": [c]}}] if c else [] for c in choices]
    annotations = [{"result": result, "was_cancelled": not result} for result in results]
    return {"id": number, "data": {"context": "c", "text": text}, "annotations": annotations}


def write_spec(project, file, columns, label="list[text]"):
    written = "{ " + ", ".join(f"{name} = '{path}'" for name, path in columns.items()) + " }"
    source = READING.replace("FILE", file).replace("TYPE", label)
    project.spec(source.replace("COLUMNS", written.replace("'", '"')))


def rows_read(project):
    examples = [run.example for run in project.load().evaluate().runs]
    return sorted((*e.row.inputs.values(), e.labels["answers"]) for e in examples)


@pytest.mark.parametrize(
    "spell",
    [str, lambda path: f"data[*].{path}", lambda path: "$.data." + path.replace("[*]", "")],
    ids=["from a row", "from the top", "with no brackets"],
)
def test_squad_has_a_row_for_each_question(project, spell):
    project.write("dev.json", json.dumps(squad()))
    write_spec(project, "dev.json", {name: spell(path) for name, path in SQUAD_PATHS.items()})
    assert rows_read(project) == QUESTIONS


def test_a_batch_of_nested_rows_has_a_line_for_each(project):
    project.write("dev.json", json.dumps(squad()))
    write_spec(project, "dev.json", SQUAD_PATHS)
    project.ok("run s.swarm --data dev.json --out out.csv")
    rows = list(csv.DictReader(project.read("out.csv").lstrip("\ufeff").splitlines()))
    assert [(row["title"], row["output"]) for row in rows] == [("Cities", q[1]) for q in QUESTIONS]
    assert "paragraphs" not in rows[0]


@pytest.mark.parametrize("file", ["dev.jsonl", "dev.parquet", "dev.csv"])
def test_squad_as_hugging_face_and_pandas_save_it(project, file):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {"context": c, "question": q, "answers": {"text": np.array(a, object), "n": np.int32([7])}}
        for c, q, a in QUESTIONS
    )
    frame.to_json("dev.jsonl", orient="records", lines=True)
    frame.to_parquet("dev.parquet")
    frame.to_csv("dev.csv")
    write_spec(project, file, {"answers": "answers.text"})
    assert rows_read(project) == QUESTIONS
    for given_rows in (frame, frame.assign(answers=[answers for *_, answers in QUESTIONS])):
        labels = [run.example.labels["answers"] for run in project.load().evaluate(given_rows).runs]
        assert sorted(labels) == sorted(answers for *_, answers in QUESTIONS)


@pytest.mark.parametrize(
    "path",
    [
        "annotations[0].result[0].value.choices[0]",
        "annotations.0.result.0.value.choices",
        "annotations[*].result[*].value.choices",
    ],
)
def test_a_label_studio_export_leaves_out_tasks_with_no_label(project, path):
    tasks = [task(1, "a", "Good"), task(2, "b", "Bad", "Bad"), task(3, "c"), task(4, "d", None)]
    project.write("export.json", json.dumps(tasks))
    columns = {"context": "data.context", "question": "data.text", "answers": path}
    write_spec(project, "export.json", columns, '"Good" | "Bad"')
    assert rows_read(project) == [("c", "a", "Good"), ("c", "b", "Bad")]
    assert "left out 2 rows with no label" in project.ok("eval s.swarm").err


def test_a_label_with_several_values_is_never_guessed(project):
    project.write("dev.json", json.dumps(squad()))
    write_spec(project, "dev.json", SQUAD_PATHS, "text")
    project.swarm("eval s.swarm").failed_with("item 1, paragraphs[0].qas[0]", "several values")


def test_a_cell_that_is_cut_off_is_not_taken_for_one_with_no_label(project):
    project.write("a.csv", "context,question,answers\nc,q,{'text': ['a']}\nc,r,{'text': ['b")
    write_spec(project, "a.csv", {"answers": "answers.text"})
    project.swarm("eval s.swarm").failed_with("a.csv, line 3", "can't go into")


def test_errors_show_the_way_into_the_file(project):
    project.write("dev.json", json.dumps(squad()))
    write_spec(project, "dev.json", {"answers": SQUAD_PATHS["answers"]})
    project.swarm("eval s.swarm").failed_with('context = "paragraphs[*].context"')
    write_spec(project, "dev.json", SQUAD_PATHS | {"answers": "paragraphs.qas.answers.txt"})
    project.swarm("eval s.swarm").failed_with("leads nowhere", "`text`, `answer_start`")


def outputs(project, type_, arguments):
    project.spec(ONE_INPUT.replace("TYPE", type_))
    printed = project.ok(f"run s.swarm --data {arguments}").out
    return [json.loads(line)["output"] for line in printed.splitlines()]


def test_a_header_wins_over_a_path_and_a_list_input_makes_no_rows(project):
    project.rows("a.jsonl", [{"a.b": "flat", "a": {"b": "deep", "c.d": [{"e": 1}, {"e": 2}]}}])
    assert outputs(project, "text", "a.jsonl --column x=a.b") == ["flat"]
    assert outputs(project, "list[int]", """a.jsonl --column 'x=a["c.d"].e'""") == [[1, 2]]
    assert outputs(project, "int", """a.jsonl --column 'x=a["c.d"].e'""") == [1, 2]


def write_cell(project, cell):
    with (project.folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["x"], [cell]])


@pytest.mark.parametrize(
    ("type_", "cell", "value"),
    [
        ("list[text]", "['a', \"it's\"]", ["a", "it's"]),
        ("list[text]", "['a' 'b'\n 'c, d']", ["a", "b", "c, d"]),
        ("list[text]", "[np.str_('a'), np.str_('b')]", ["a", "b"]),
        ("list[text]", "('a',)", ["a"]),
        ("list[float]", "[ 1.   -2.5   1.e-05]", [1, -2.5, 1e-5]),
        ("list[list[int]]", "[[1 2]\n [3 4]]", [[1, 2], [3, 4]]),
        ("list[bool]", "[ True False]", [True, False]),
        ("{ a: text?, b: list[int] }", "{'a': None, 'b': array([1, 2])}", {"a": None, "b": [1, 2]}),
        ("text", "['a' 'b']", "['a' 'b']"),
    ],
)
def test_a_cell_as_pandas_writes_it(project, type_, cell, value):
    write_cell(project, cell)
    assert outputs(project, type_, "a.csv") == [value]


@pytest.mark.parametrize(
    ("cell", "phrase"),
    [
        ("['0' '1' ... '998' '999']", "NumPy left out"),
        ("['a', 'b' 'c']", "expected a list"),
        ("['it's']", "expected a list"),
        ("['a', 'b'", "expected a list"),
        ("[a, b]", "expected a list"),
        ("[open('x')]", "expected a list"),
        ("[" * 5_000, "expected a list"),
    ],
    ids=lambda text: text[:20],
)
def test_a_list_that_is_cut_or_unclear_is_an_error(project, cell, phrase):
    write_cell(project, cell)
    project.spec(ONE_INPUT.replace("TYPE", "list[text]"))
    done = project.swarm("run s.swarm --data a.csv")
    assert done.code == 1 and "a.csv, line 2" in done.err and phrase in done.err


@given(st.lists(st.text(), max_size=30) | st.lists(st.lists(st.integers(), max_size=3), max_size=3))
def test_what_python_and_numpy_print_is_read_back(values):
    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    assert [read_literal(text) for text in (str(values), str(array), repr(array))] == [values] * 3
