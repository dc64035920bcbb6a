"""Against a mock whose second reader misreads German totals, until it has seen a demonstration."""

import json

import pytest

from tests.examples.copies import copy_example
from tests.support.server import completion


@pytest.fixture
def invoices(project, server):
    copy_example(project, "invoices")
    rows = project.lines("invoices.jsonl")

    def answer(call):
        fields = next(row["fields"] for row in rows if call.prompt.startswith(row["document"]))
        if "total first" in call.system and "Gesamt" in call.prompt and not call.shown:
            fields = fields | {"total": 1}
        return completion(json.dumps(fields), usage=(200 + 100 * len(call.shown), 50))

    server.answer = answer
    return rows


def test_the_strong_model_reads_only_what_the_cheap_readers_dispute(project, server, invoices):
    scored = project.ok("eval invoices.swarm --data invoices.jsonl --json").json
    assert scored["score"] == 1
    escalated = [call.prompt for call in server.calls if call.body["model"] == "gpt-5.4"]
    assert len(escalated) == sum("Gesamt" in row["document"] for row in invoices) == 6
    assert all(prompt.count("An earlier reading") == 2 for prompt in escalated)
    assert len(server.calls) == 2 * len(invoices) + 6


def test_a_reader_with_no_valid_reply_is_a_dispute(project, server, invoices):
    answer = server.answer
    server.answer = lambda call: "Sorry." if "top down" in call.system else answer(call)
    run = project.ok("run invoices.swarm document=- --json", invoices[0]["document"]).json
    assert run["output"] == invoices[0]["fields"]
    assert server.calls[-1].body["model"] == "gpt-5.4"


def test_optimizing_brings_the_cost_under_its_limit(project, server, invoices):
    answer, wrong = server.answer, json.dumps(invoices[0]["fields"] | {"total": 1})
    server.answer = lambda c: answer(c) if c.shown or "top down" not in c.system else wrong
    test = project.ok("optimize invoices.swarm --json").json["test"]
    assert test["optimized"]["usd_per_row"] <= 0.001 < test["start"]["usd_per_row"]
    assert (test["optimized"]["score"], test["optimized"]["calls_per_row"]) == (1, 2)


def test_the_budget_is_a_hard_limit(project, server, invoices):
    finished = project.swarm("eval invoices.swarm --data invoices.jsonl --set budget=0.001")
    finished.failed_with("max_usd")
    assert len(server.calls) * (200 * 0.2 + 50 * 1.2) / 1e6 <= 0.001
