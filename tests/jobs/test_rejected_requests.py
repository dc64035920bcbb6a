"""An HTTP error fails its own row where other requests are answered, and else stops the job."""

import time

import pytest

from tests.support.jobs import (
    BATCH,
    ONE_STEP,
    echo,
    failed_rows,
    outputs,
    prompts,
    stop_batch,
    write_rows,
)
from tests.support.panel import key, number, write_panel
from tests.support.server import Raw, completion, error

FLAGGED = error(403, "Your account was flagged")
SMALL_CONTEXT = error(400, "This model's maximum context length is 8 tokens")
REJECTIONS = {
    "not supported": (error(400, "This image type is not supported"), "not supported"),
    "parameter": (error(400, "Invalid parameter in the message"), "Invalid parameter"),
    "unprocessable": (error(422, "Extra inputs are not permitted"), "Extra inputs"),
    "firewall": (Raw(403, "<html>Blocked by the firewall</html>"), "Blocked by the firewall"),
}
LOOK_LIKE_REPLIES = {
    "flagged": (FLAGGED, "account was flagged"),
    "small context": (SMALL_CONTEXT, "maximum context length"),
}
VOTERS = """
import std.decide
op Vote(role: text) { system = "You are {{ role }}."
  prompt = "{{ input.q }}" }
swarm S { input q: text
  voters = [Vote(role) for role in ["Ann", "Bob", "Cy"]]
  vote = decide.Majority()
  voters -> vote
  output vote }
optimize S { test = "rows.jsonl"
  maximize = {{ output == input.q }} }
"""


def each_of(cases):
    return pytest.mark.parametrize(("rejection", "cause"), cases.values(), ids=cases)


def reject(server, rejection, rows):
    rejected = set(map(str, rows))
    server.answer = lambda call: rejection if call.prompt in rejected else echo(call)


def test_a_stopped_batch_with_many_rejected_rows_finishes(project, server):
    bad = range(5, 300, 10)
    reject(server, error(400, "bad image"), bad)
    project.spec(ONE_STEP)
    write_rows(project, range(300))
    stop_batch(project, 260, concurrency=2)

    for _ in range(2):  # the second time, only rejected rows are left
        assert project.swarm(f"{BATCH} --concurrency 2").code == 1
        assert outputs(project) == [None if n in bad else str(n) for n in range(300)]
        assert failed_rows(project) == list(bad)


@pytest.mark.parametrize("row", [0, 7])
@each_of(REJECTIONS)
def test_a_rejected_request_fails_only_its_row(project, server, rejection, cause, row):
    reject(server, rejection, [row])
    project.spec(ONE_STEP)
    write_rows(project, range(20))

    finished = project.swarm(f"{BATCH} --concurrency 1 --json")

    assert outputs(project) == [None if n == row else str(n) for n in range(20)]
    assert (finished.code, finished.json["failed"]) == (1, 1)
    assert cause in project.lines("out.jsonl")[row]["error"]
    assert f"rows.jsonl, line {row + 1}:" in finished.err


@each_of(REJECTIONS)
def test_a_rejected_row_scores_on_failure(project, server, rejection, cause):
    reject(server, rejection, [3, 11])
    project.spec(ONE_STEP.replace("maximize", "on_failure = -1\n  maximize"))
    write_rows(project, range(20))
    report = project.ok("eval s.swarm --json").json
    assert (report["failed"], report["score"]) == (2, pytest.approx((18 - 2) / 20))


def test_eval_stops_where_over_a_quarter_of_the_rows_are_rejected(project, server):
    project.spec(ONE_STEP)
    write_rows(project, range(20))
    reject(server, error(400, "bad image"), [3, 7, 11, 15, 18, 19])
    project.swarm("eval s.swarm").failed_with("bad image")
    reject(server, error(400, "bad image"), [3, 7, 11, 15, 19])
    assert project.ok("eval s.swarm --json").json["failed"] == 5


def test_optimize_goes_on_past_rejected_rows_unless_they_are_many(project, server):
    write_panel(project, "stages = [demos(keep = 2, sets = 2)]", rows=20)
    project.rows("test.jsonl", [{"n": n, "answer": key(n)} for n in range(100, 110)])
    splits = 'train = "quiz.jsonl"\n  test = "test.jsonl"'
    project.write("s.swarm", project.read("s.swarm").replace('data = "quiz.jsonl"', splits))
    bad = error(400, "bad image")

    server.answer = lambda call: bad if number(call) % 3 else key(number(call))
    project.swarm("optimize s.swarm").failed_with("bad image")
    assert not (project.folder / "s.swarm.lock").exists()

    server.answer = lambda call: bad if number(call) in (4, 104) else key(number(call))
    tested = project.ok("optimize s.swarm --json").json["test"]["optimized"]
    assert (tested["failed"], tested["score"]) == (1, pytest.approx(0.9))


@each_of(REJECTIONS | LOOK_LIKE_REPLIES)
def test_a_model_that_rejects_everything_stops_the_batch(project, server, rejection, cause):
    server.answer = lambda call: rejection
    project.spec(ONE_STEP)
    write_rows(project, range(400))
    project.swarm(f"{BATCH} --concurrency 4").failed_with(cause)
    assert len(server.calls) < 200


@pytest.mark.parametrize(
    "fault",
    [
        error(401, "No use"),
        error(402, "No use"),
        error(404, "No use"),
        error(429, "No use", code="insufficient_quota"),
    ],
    ids=["401", "402", "404", "spent credit"],
)
def test_an_accounts_error_stops_the_job_at_once_even_after_answers(project, server, fault):
    server.answer = lambda call: echo(call) if call.number < 5 else fault
    project.spec(ONE_STEP)
    write_rows(project, range(40))
    project.swarm(f"{BATCH} --concurrency 1").failed_with("No use")
    assert len(server.calls) == 6


@each_of(LOOK_LIKE_REPLIES)
def test_eval_asks_again_once_the_server_is_mended(project, server, rejection, cause):
    server.answer = lambda call: rejection
    project.spec(ONE_STEP)
    write_rows(project, range(8))
    broken = project.swarm("eval s.swarm")
    server.answer = echo
    mended = project.swarm("eval s.swarm --json")
    assert mended.code == 0, mended.err
    assert (mended.json["score"], mended.json["calls"]) == (1, 8)
    broken.failed_with(cause)


@each_of(LOOK_LIKE_REPLIES)
def test_one_rows_http_error_is_not_cached(project, server, rejection, cause):
    reject(server, rejection, [6])
    project.spec(ONE_STEP)
    write_rows(project, range(10))
    assert project.ok("eval s.swarm --json").json["score"] == pytest.approx(0.9)
    server.answer, server.calls[:] = echo, []
    assert project.ok("eval s.swarm --json").json["score"] == 1
    assert prompts(server) == ["6"]


@pytest.mark.parametrize("rows", [3, 100])
@pytest.mark.parametrize("command", [BATCH, "eval s.swarm"], ids=["batch", "eval"])
@each_of(LOOK_LIKE_REPLIES)
def test_voters_that_are_always_rejected_stop_the_job(
    project, server, rejection, cause, command, rows
):
    server.answer = lambda call: echo(call) if "Ann" in call.system else rejection
    project.spec(VOTERS)
    write_rows(project, range(rows))
    project.swarm(command).failed_with(cause)


@pytest.mark.parametrize("command", [BATCH, "eval s.swarm"], ids=["batch", "eval"])
def test_a_summary_counts_the_rows_with_warnings(project, server, command):
    def answer(call):
        refuses = int(call.prompt) < 7 and "Ann" not in call.system
        return completion(None, refusal="I can't") if refuses else echo(call)

    server.answer = answer
    project.spec(VOTERS)
    write_rows(project, range(20))
    finished = project.ok(f"{command} --json")
    assert (finished.json["warned"], finished.json["failed"]) == (7, 0)
    assert any("7" in line and "warn" in line for line in finished.err.splitlines())


@pytest.mark.slow
def test_a_rate_limit_with_no_retry_after_slows_the_batch_and_fails_no_row(project, server):
    minute = 60 * 0.004  # the `server` fixture shortens waits by that factor
    left, opens = 20, 0.0

    def answer(call):
        nonlocal left, opens
        with server.lock:
            if time.monotonic() < opens:
                return error(429, "Rate limit reached: 20 requests a minute")
            if not (left := left - 1):
                left, opens = 20, time.monotonic() + minute
        return echo(call)

    server.answer = answer
    project.spec(ONE_STEP)
    write_rows(project, range(160))
    project.ok(f"{BATCH} --concurrency 1")
    assert outputs(project) == [str(n) for n in range(160)]
