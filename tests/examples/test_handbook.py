"""Against a mock that makes up a quote, and then reads the passages."""

import csv
import json
import re

import pytest

from tests.examples.copies import copy_example

BY_WORDS = "--set method=bm25"


@pytest.fixture
def questions(project, server):
    copy_example(project, "handbook")
    rows = {
        row["question"]: row for row in csv.DictReader(project.read("questions.csv").split("\n"))
    }

    def answer(call):
        passages, _, question = call.turns[1]["content"].rpartition("Question: ")
        fact = rows[question]["answer"]
        for number, text in enumerate(re.split(r"Passage \d:", passages)):
            if fact in text:
                quote = " ".join(text.split()) if call.shown else f"The handbook says {fact}."
                return json.dumps({"passage": number, "quote": quote, "answer": fact})
        return json.dumps({"passage": 0, "quote": "", "answer": "It doesn't say."})

    server.answer = answer
    return rows


def test_each_label_is_in_its_document(project, questions):
    assert all(row["answer"] in project.read(row["source"]) for row in questions.values())


def test_a_made_up_quote_is_asked_for_again(project, server, questions):
    asked = f"run handbook.swarm 'question=How often are laptops replaced?' {BY_WORDS} --json"
    output = project.ok(asked).json["output"]
    assert output["source"] == "docs/it/devices.html" and "every three years" in output["quote"]
    assert "a sentence of passage 1, copied word for word" in server.calls[1].prompt
    for passage in (2, 4, -1):  # the quote is real, and the citation is not
        wrong = {"passage": passage, "quote": "Laptops are replaced every", "answer": "3"}
        server.answer = lambda call, wrong=wrong: json.dumps(wrong)
        project.swarm(asked).failed_with("no valid reply")


def test_the_metrics_tell_the_search_from_the_reader(project, questions):
    flags = f"--data questions.csv {BY_WORDS} --by wording --json"
    scored = project.ok(f"eval handbook.swarm {flags}").json
    assert scored["by"]["same"]["score"] == 1 > scored["by"]["other"]["score"]
    metrics = scored["metrics"]
    assert metrics["retrieved"]["score"] == metrics["quoted"]["score"] == scored["score"]
