"""`rewrite()` on mocks: a writer states rules from the cases it reads, and a router obeys."""

import json
import random
import re
import shutil
import time

import pytest

from tests.support.panel import coin, section
from tests.support.server import Raw, completion

pytestmark = pytest.mark.slow

MODELS = """
model m = openai("router", max_tokens = 10, price = { input = 1, output = 2 })
model writer = openai("writer", max_tokens = 100, price = { input = 1, output = 2 })
"""
SPEC = """
type Queue = "A" | "B" | "C" | "the queue for all others"
op Route -> Queue {
  model = m
  gather notes: text
  system = "Route."
  prompt = "topic{{ input.topic }} n{{ input.n }} {{ notes | join }}"
}
op Note { model = m\n system = "Note."\n prompt = "note n{{ input.n }}" }
swarm S {
  input n: int
  input topic: int
  BODY
  output route
}
optimize S {
  label queue: Queue
  data = "rows.jsonl"
  maximize = SCORE
  SETTINGS
}
"""
CHAIN = "note = Note()\n route = Route()\n note -> route"
CASE = r'Given: "(topic\d+) (n\d+).*\n(?:It replied.*\n)?The labels: {"queue": ?"(.*)"}'


def queue(topic):
    return ["A", "B", "C", "the queue for all others"][topic % 4]


def write(project, stage="", more="", body="route = Route()", score=None, rows=None):
    topics = [{"n": n, "topic": n % 12, "queue": queue(n % 12)} for n in range(200)]
    project.rows("rows.jsonl", rows or topics)
    source = SPEC.replace("SETTINGS", f"stages = [rewrite(model = writer, {stage})]\n{more}")
    source = source.replace("SCORE", score or "{{ output == label.queue }}")
    project.spec(source.replace("BODY", body), MODELS)


def is_writer(call):
    return call.body["model"] == "writer"


def rules(text):
    return dict(re.findall(r"(\w+) means (.*?);", text))


def learner(call, by=0, most=4):
    """The writer adds `most` rules a time: for topics or, with `by = 1`, for single rows."""
    if not is_writer(call):
        known = rules(call.system)
        return next((known[word] for word in call.prompt.split() if word in known), "A")
    known, cases = rules(call.prompt), re.findall(CASE, call.prompt)
    new = [(case[by], case[2]) for case in cases if case[by] not in known]
    return " ".join(f"{k} means {v};" for k, v in (known | dict(new[:most])).items())


def test_gains_add_up_over_rounds_and_a_class_may_be_named(project, server):
    server.answer = learner
    write(project)
    result = project.load().optimize()
    assert result.improved and result.test["optimized"].score == 1 and not result.notes
    learned = section(project)["nodes"]["route"]
    assert rules(learned["instruction"])["topic3"] == queue(3) and "demonstrations" not in learned
    assert 3 <= sum(map(is_writer, server.calls)) <= 5  # none once nothing fails


@pytest.mark.parametrize("more", ["", "validate = none"])
def test_no_text_is_run_on_a_row_that_it_was_written_from_to_score_it(project, server, more):
    server.answer = lambda call: learner(call, by=1, most=40)
    write(project, more=more)
    project.write("rows.jsonl", project.read("rows.jsonl") * 2)
    project.ok("optimize s.swarm")
    tried = [call for call in server.calls if not is_writer(call) and rules(call.system)]
    assert tried and not any(call.prompt.split()[1] in rules(call.system) for call in tried)
    assert "nodes" not in section(project)


def test_a_text_that_mends_nothing_costs_a_few_calls_and_the_search_ends(project, server):
    server.answer = lambda call: f"Try {call.number}." if is_writer(call) else "A"
    write(project, "rounds = 50")
    project.ok("optimize s.swarm")
    assert sum(map(is_writer, server.calls)) == 4
    assert sum(call.system.startswith("Try") for call in server.calls) == 4 * 8


def test_two_nodes_that_gain_only_together_are_both_rewritten(project, server):
    def answer(call):
        if is_writer(call):
            return "Pass the word." if "Purpose: Note" in call.prompt else "Heed the word."
        if call.prompt.startswith("note"):
            return "word" if "Pass" in call.system else "nothing"
        is_helped = "Heed" in call.system and "word" in call.prompt
        return queue(int(re.match(r"topic(\d+)", call.prompt)[1])) if is_helped else "A"

    server.answer = answer
    write(project, body=CHAIN)
    assert project.load().optimize().test["optimized"].score == 1
    assert section(project)["nodes"] == {
        "note": {"instruction": "Pass the word."},
        "route": {"instruction": "Heed the word."},
    }


def test_demonstrations_are_raced_with_the_text_where_asked_for(project, server):
    def answer(call):
        if is_writer(call):
            return "topic1 means B; topic5 means B; topic9 means B;"
        topic = int(re.match(r"topic(\d+)", call.prompt)[1])
        return "C" if call.shown and queue(topic) == "C" else learner(call)

    server.answer = answer
    write(project, "demonstrations = 4")
    project.ok("optimize s.swarm")
    learned = section(project)["nodes"]["route"]
    assert len(learned["demonstrations"]) == 4 and "topic9" in learned["instruction"]


@pytest.mark.parametrize(("gain", "is_kept"), [(0.004, False), (0.1, True)])
def test_a_longer_text_must_pay_for_its_length(project, server, gain, is_kept):
    server.answer = lambda call: (
        "Long. " * 190 if is_writer(call) else "B" if "Long" in call.system else "A"
    )
    score = f'{{{{ 1 if input.n % 2 else {gain} * (output == "B") }}}}'
    write(project, "rounds = 1", "validate = none", score=score)
    project.ok("optimize s.swarm")
    assert ("nodes" in section(project)) == is_kept


@pytest.mark.parametrize(
    ("score", "is_kept"),
    [("score.BalancedAccuracy(gold = {{ label.queue }})", True), (None, False)],
)
def test_a_text_that_trades_common_rows_for_rare_ones_follows_the_target(
    project, server, score, is_kept
):
    def answer(call):
        is_keen = "keen" in call.system and not call.prompt.startswith("topic0")
        return "Be keen." if is_writer(call) else "B" if is_keen else "A"

    server.answer = answer
    topics = [0, 0, 0, 0, 0, 0, 1, 1, 1, 2] * 40
    rows = [{"n": n, "topic": t, "queue": "AAB"[t]} for n, t in enumerate(topics)]
    write(project, "rounds = 1", score=score, rows=rows)
    project.write("s.swarm", "import std.score\n" * bool(score) + project.read("s.swarm"))
    project.ok("optimize s.swarm")
    assert ("nodes" in section(project)) == is_kept


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (completion("topic1 means", finish="length"), "cut off"),
        ("x" * 1201, "longer than 1200 characters"),
        ("```\n```", "it is empty"),
    ],
    ids=["cut off", "too long", "empty"],
)
def test_a_reply_that_can_not_be_used_is_reported(project, server, reply, said):
    server.answer = lambda call: reply if is_writer(call) else "A"
    write(project, "rounds = 2")
    [note] = project.ok("optimize s.swarm --json").json["notes"]
    assert "2 of the 2 texts" in note and "`route`" in note and said in note


@pytest.mark.parametrize("status", [400, 401, 503])
def test_an_error_of_the_writer_stops_the_job(project, server, status):
    refusal = Raw(status, {"error": {"message": "the writer is away"}}, {"retry-after": "0"})
    server.answer = lambda call: refusal if is_writer(call) and "Route." in call.prompt else "A"
    write(project)
    project.swarm("optimize s.swarm").failed_with("the writer is away")
    assert not (project.folder / "s.swarm.lock").exists()


def test_a_text_in_a_code_block_is_taken_out_of_it(project, server):
    server.answer = lambda c: f"```text\n{learner(c)}\n```" if is_writer(c) else learner(c)
    write(project, "rounds = 1")
    project.ok("optimize s.swarm")
    assert re.fullmatch(r"topic.*;", section(project)["nodes"]["route"]["instruction"])


@pytest.mark.parametrize("limit", ["max_calls = 420", "max_usd = 0.04"])
def test_the_budget_holds_and_neither_concurrency_nor_a_stop_changes_the_result(
    project, server, limit
):
    def answer(call):
        time.sleep(random.random() * 0.001)
        if len(server.calls) > stop_at:
            return Raw(401, {"error": {"message": "revoked"}})
        return completion("C" if coin(call) > 0.9 else learner(call), usage=(60, 5))

    server.answer = answer
    write(project, "demonstrations = 2", limit)
    results = set()
    for concurrency, stops in [(1, []), (32, []), (4, [70, 110])]:
        command = f"optimize s.swarm --json --concurrency {concurrency}"
        server.calls.clear()
        for stop_at in stops:  # noqa: B007
            project.swarm(command).failed_with("revoked")
        stop_at = 10_000
        report = project.ok(command).json
        spent = {"max_calls": len(server.calls), "max_usd": report["usd"]}[limit.split()[0]]
        assert spent <= float(limit.split()[-1]) and "instruction" in project.read("s.swarm.lock")
        results.add((project.read("s.swarm.lock"), json.dumps(report["steps"])))
        shutil.rmtree(project.folder / ".swarm")
        (project.folder / "s.swarm.lock").unlink()
    assert len(results) == 1
