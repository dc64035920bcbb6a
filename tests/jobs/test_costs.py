"""Limits hold over all the runs of a job, and reports cover what was billed."""

import json
import signal
import threading
from collections import Counter

import pytest

from tests.support.jobs import (
    BATCH,
    BILLED_FAULTS,
    CENT,
    ONE_STEP,
    PATIENCE,
    PRICED,
    ROUNDING,
    TWO_STEPS,
    echo,
    key_revoked,
    kill_at,
    outputs,
    started,
    write_rows,
)
from tests.support.panel import key, number, write_panel
from tests.support.server import completion

each_billed_fault = pytest.mark.parametrize("fault", BILLED_FAULTS.values(), ids=BILLED_FAULTS)
each_job = pytest.mark.parametrize("command", [BATCH, "eval s.swarm"], ids=["batch", "eval"])


def fail_twice(server, fault):
    """Every request's first two tries meet the fault. Each try is billed a cent."""
    tries = Counter()

    def answer(call):
        with server.lock:
            tries[call.prompt] += 1
            return fault if tries[call.prompt] <= 2 else echo(call)

    server.answer = answer


@pytest.mark.slow
def test_max_usd_covers_a_batch_that_is_killed_three_times(project, server):
    server.answer = echo
    project.spec(ONE_STEP, PRICED)
    write_rows(project, range(60))
    command = f"{BATCH} --max-usd 0.2 --concurrency 2"
    for _ in range(3):
        assert kill_at(project, server, command, request=4) == -signal.SIGKILL
    project.swarm(command).failed_with("max_usd = 0.2")
    assert 15 <= len(server.calls) <= 20

    report = project.ok(f"{BATCH} --max-usd 1 --json").json
    bill = len(server.calls) * CENT
    assert bill - ROUNDING <= report["usd"] + report["usd_earlier"] <= bill + 3 * CENT + ROUNDING
    assert outputs(project) == [str(n) for n in range(60)]


@pytest.mark.parametrize("limit", ["--max-usd 0.105", "--max-calls 10"])
def test_a_limit_that_was_reached_is_not_renewed_by_running_again(project, server, limit):
    server.answer = echo
    project.spec(ONE_STEP, PRICED)
    write_rows(project, range(30))
    for _ in range(2):
        project.swarm(f"{BATCH} {limit} --concurrency 1").failed_with("would go past")
        assert len(server.calls) == 10


def test_a_finished_batch_leaves_no_debt_to_the_next(project, server):
    server.answer = echo
    project.spec(ONE_STEP, PRICED)
    write_rows(project, range(8))
    project.ok(f"{BATCH} --max-usd 0.1")
    report = project.ok(f"{BATCH} --max-usd 0.1 --overwrite --json").json
    assert (report["usd"], report["usd_earlier"]) == (pytest.approx(0.08), 0)


@each_job
def test_a_report_says_what_earlier_runs_paid(project, server, command):
    server.answer = echo
    project.spec(ONE_STEP, PRICED)
    write_rows(project, range(10))
    with key_revoked(server, after=4):
        project.swarm(f"{command} --concurrency 1").failed_with("revoked")
    report = project.ok(f"{command} --json").json
    costs = [report[name] for name in ("usd", "usd_unconfirmed", "usd_earlier")]
    assert costs == pytest.approx([0.06, 0, 0.04])


@each_billed_fault
def test_tries_that_may_have_been_billed_count_against_max_usd(project, server, fault):
    fail_twice(server, fault)
    project.spec(ONE_STEP, PRICED)
    write_rows(project, range(20))
    project.swarm(f"{BATCH} --max-usd 0.055").failed_with("max_usd")
    assert 0 < len(server.calls) <= 5


@each_job
@each_billed_fault
def test_a_report_shows_tries_that_may_have_been_billed(project, server, fault, command):
    fail_twice(server, fault)
    project.spec(ONE_STEP, PRICED)
    write_rows(project, range(4))
    report = project.ok(f"{command} --json").json
    assert report["usd"] == pytest.approx(len(server.calls) * CENT) == 0.12
    assert (report["usd_unconfirmed"], report["usd_earlier"]) == (pytest.approx(0.08), 0)


@pytest.mark.parametrize(("first", "second"), [("", "--max-usd 50"), ("--max-usd 50", "")])
def test_max_usd_does_not_hide_a_cached_reply(project, server, first, second):
    server.answer = echo
    project.spec(ONE_STEP)
    write_rows(project, range(5))
    project.ok(f"eval s.swarm {first}")
    report = project.ok(f"eval s.swarm {second} --json").json
    assert (report["score"], report["calls"], len(server.calls)) == (1, 0, 5)


def test_a_trace_has_every_answered_call_after_a_kill(project, server):
    waiting, release = threading.Semaphore(0), threading.Event()

    def answer(call):
        if call.prompt.startswith("second"):
            waiting.release()
            release.wait(PATIENCE)
        return echo(call)

    server.answer = answer
    project.spec(TWO_STEPS, PRICED)
    write_rows(project, range(8))
    with started(project, f"{BATCH} --trace t.jsonl"):
        assert all(waiting.acquire(timeout=PATIENCE) for _ in range(8))
    release.set()

    paid = [c for c in project.lines("t.jsonl") if c["kind"] == "call" and not c["cached"]]
    assert sorted(call["reply"] for call in paid) == [f"first {n}" for n in range(8)]
    assert sum(call["usd"] for call in paid) == pytest.approx(0.08)


def test_a_row_whose_python_raises_after_a_call_shows_what_it_paid(project, server):
    server.answer = echo
    project.write("parse.py", "def parse(reply):\n    return str(int(reply))\n")
    with_python = '}}"\n  reply: text\n  python = "parse.py:parse" }'
    project.spec(ONE_STEP.replace('}}" }', with_python), PRICED)
    write_rows(project, ["1", "one"])

    assert project.swarm(BATCH).code == 1
    good, bad = project.lines("out.jsonl")
    assert good["error"] is None and "ValueError" in bad["error"]
    assert (bad["calls"], bad["usd"]) == (1, pytest.approx(CENT))
    report = project.ok("eval s.swarm --json").json
    assert (report["calls_per_row"], report["usd_per_row"]) == (1, pytest.approx(CENT))


@pytest.mark.slow
@pytest.mark.parametrize(("usd_per_million", "reply_tokens"), [(10, 15_000), (150, 200), (600, 2)])
def test_optimize_keeps_enough_for_testing_where_replies_may_be_long(
    project, server, usd_per_million, reply_tokens
):
    """A call sets aside 20,000 tokens' worth: $0.20, $3 or $12, far above its likely cost."""

    def answer(call):
        return completion(key(number(call), "liar" in call.system), usage=(10, reply_tokens))

    server.answer = answer
    price = f"{{ input = 0, output = {usd_per_million} }}"
    model = f'model m = openai("x", max_tokens = 20000, price = {price})'
    write_panel(project, "max_usd = 17.6", rows=40, model=model)
    project.rows("test.jsonl", [{"n": n, "answer": key(n)} for n in range(100, 104)])
    splits = 'train = "quiz.jsonl"\n  test = "test.jsonl"'
    project.write("s.swarm", project.read("s.swarm").replace('data = "quiz.jsonl"', splits))

    finished = project.swarm("optimize s.swarm --json")

    bill = len(server.calls) * reply_tokens * usd_per_million / 1e6
    assert finished.code == 0, f"after ${bill:.2f}: {finished.err}"
    assert finished.json["test"]["optimized"]["rows"] == 4
    assert finished.json["usd"] == pytest.approx(bill) and bill <= 17.6
    assert finished.json["kept"] != "start" or bill > 17.6 / 2  # it learned, or tried in earnest
    assert json.loads(project.read("s.swarm.lock"))["swarms"]["Panel"]["test"]["optimized"]


@pytest.mark.parametrize("limit", ["", "--max-usd 1"])
@pytest.mark.parametrize("usage", [(10**400, 2), (10, 10**400)], ids=["prompt", "completion"])
def test_an_absurd_token_count_is_unknown_usage(project, server, usage, limit):
    server.answer = lambda call: completion("fine", usage=usage)
    project.spec(ONE_STEP)
    result = project.ok(f"run s.swarm q=a --json {limit}").json
    assert (result["output"], result["calls"], result["usd"]) == ("fine", 1, None)
