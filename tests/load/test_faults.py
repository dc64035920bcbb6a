"""Jobs that meet an overloaded server, a full disk, a kill or each other."""

import json
import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from tests.support.project import KEY
from tests.support.server import Raw, error

pytestmark = pytest.mark.slow

ECHO = 'op Ask { prompt = "{{ input.q }}" }\nswarm S { input q: text\n a = Ask()\n output a }'
TWO_STEPS = """
    op First { prompt = "first {{ input.q }}" }
    op Second { each x: text
      prompt = "second {{ x }}" }
    swarm S { input q: text
      a = First()
      b = Second()
      a -> b
      output b }
    optimize S { test = "rows.jsonl"
      maximize = {{ output.endswith("!") }} }
"""
BATCH = "run s.swarm --data rows.jsonl --out out.jsonl"


def write_rows(project, count):
    project.rows("rows.jsonl", [{"q": str(n)} for n in range(count)])


def outputs(project):
    return [(line["row"], line["output"]) for line in project.lines("out.jsonl")]


def two_steps(count, end=""):
    return [(n, f"second first {n}{end}{end}") for n in range(count)]


def test_a_batch_with_faults_and_replies_out_of_order_loses_and_doubles_no_row(project, server):
    rng, answered = random.Random(0), []
    faults = [error(429, "slow", {"Retry-After": "0.01"}), error(500, "oops"), error(503, "busy")]
    faults += [Raw(0), Raw(200, "<html>"), Raw(200, {"error": {"message": "upstream"}})]

    def answer(call):
        time.sleep(rng.random() * 0.01)
        if rng.random() < 0.1:
            return rng.choice(faults)
        answered.append(call.prompt)
        return call.prompt

    server.answer = answer
    project.spec(TWO_STEPS)
    write_rows(project, 400)
    project.ok(BATCH)
    assert outputs(project) == two_steps(400)
    assert len(answered) == len(set(answered)) == 800 < len(server.calls)
    assert not list(project.folder.glob(".out*"))


def test_concurrency_falls_to_what_the_server_takes_and_rises_again(project, server):
    places, refused, answered = threading.Semaphore(4), [], []

    def answer(call):
        limited = len(answered) < 200
        if limited and not places.acquire(blocking=False):
            refused.append(call)
            return error(429, "too many at once")
        time.sleep(0.02)
        answered.append(server.in_flight)
        if limited:
            places.release()
        return "ok"

    server.answer = answer
    project.spec(ECHO)
    write_rows(project, 600)
    project.ok(BATCH)
    # 28 of the first 32 can't be helped. With a fixed 32 there are thousands.
    assert len(refused) < 80 and max(answered[400:]) > 8


def test_a_request_that_is_always_refused_fails_while_the_others_go_on(project, server):
    server.answer = lambda call: error(503, "not you") if call.prompt == "0" else "ok"
    project.spec(ECHO)
    write_rows(project, 200)
    project.swarm(BATCH)
    assert [line["row"] for line in project.lines("out.jsonl") if line["error"]] == [0]
    assert 7 <= sum(call.prompt == "0" for call in server.calls) <= 36


def test_a_server_that_stays_down_stops_the_batch_and_does_not_fail_every_row(project, server):
    server.answer = lambda call: error(500, "down")
    project.spec(ECHO)
    write_rows(project, 2_000)
    project.swarm(BATCH).failed_with("500: down", "run the same command again")
    assert len(server.calls) < 7 * 100


def test_a_row_that_met_an_outage_keeps_its_other_replies(project, server):
    server.answer = lambda call: error(500, "down") if "second" in call.prompt else call.prompt
    project.spec(TWO_STEPS)
    write_rows(project, 3)
    assert project.swarm(BATCH).code == 1
    server.answer, server.calls[:] = (lambda call: call.prompt), []
    project.ok(BATCH)
    assert outputs(project) == two_steps(3) and len(server.calls) == 3


def test_a_row_that_failed_on_its_replies_is_asked_afresh(project, server):
    server.answer = lambda call: ""
    project.spec(ECHO)
    write_rows(project, 1)
    assert project.swarm(BATCH).code == 1
    server.answer = lambda call: "ok"
    project.ok(BATCH)
    assert outputs(project) == [(0, "ok")]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", [BATCH, "eval s.swarm --json"])
def test_a_job_that_is_stopped_mid_row_pays_for_no_finished_call_again(
    project, server, command, how
):
    waiting, release = threading.Semaphore(0), threading.Event()

    def answer(call):
        if call.prompt.startswith("second"):
            waiting.release()
            release.wait(60)
        return call.prompt + "!"

    server.answer = answer
    project.spec(TWO_STEPS)
    write_rows(project, 8)
    process = project.start(command)
    assert all(waiting.acquire(timeout=60) for _ in range(8))
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    release.set()
    server.calls.clear()

    finished = project.ok(command)

    assert Counter(call.prompt.split()[0] for call in server.calls) == {"second": 8}
    assert (
        outputs(project) == two_steps(8, "!") if command == BATCH else finished.json["score"] == 1
    )


@pytest.mark.parametrize(
    ("command", "spec", "phrase"),
    [
        (BATCH, TWO_STEPS, "can't use the cache"),
        ("eval s.swarm --json", TWO_STEPS, "can't use the cache"),
        (BATCH, TWO_STEPS.replace("output b", "c = Pad()\n b -> c\n output c"), "can't write out"),
    ],
    ids=["journal", "cache", "results"],
)
def test_a_full_disk_stops_the_spending_and_corrupts_nothing(
    project, server, command, spec, phrase
):
    resource = pytest.importorskip("resource")
    server.answer = lambda call: call.prompt + "!"
    project.spec(spec + "op Pad { each x: text\n value = {{ x.ljust(100000) }} }")
    write_rows(project, 60)

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (350_000, 350_000))

    process = project.start(f"{command} --concurrency 2", preexec_fn=little_room)
    stderr = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and phrase in stderr and "Traceback" not in stderr
    assert 0 < len(server.calls) < 120

    finished = project.ok(command)

    assert len(server.calls) <= 120 + 2  # those that were in flight as the disk filled
    if command == BATCH:
        assert [(n, text.strip()) for n, text in outputs(project)] == two_steps(60, "!")
    else:
        assert finished.json["score"] == 1


def test_two_jobs_in_one_folder_share_the_cache_and_agree(project, server):
    both = threading.Barrier(2)

    def answer(call):
        if call.prompt == "first 0":
            both.wait(60)
        return f"reply {call.number}" + "!" * (call.number % 2)

    server.answer = answer
    project.spec(TWO_STEPS)
    write_rows(project, 40)
    jobs = [project.start("eval s.swarm --json") for _ in range(2)]
    scores = [json.loads(job.communicate(timeout=90)[0])["score"] for job in jobs]
    assert scores == [project.ok("eval s.swarm --json --offline").json["score"]] * 2
    with closing(sqlite3.connect(".swarm/cache.sqlite")) as cache:
        assert cache.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_damaged_cache_is_named_and_left_alone(project, server):
    project.spec(ECHO)
    project.write(".swarm/cache.sqlite", "not a database" * 100)
    project.swarm("run s.swarm q=a --cache").failed_with("cache.sqlite", "move it away")
    assert project.read(".swarm/cache.sqlite") == "not a database" * 100 and not server.calls


def test_a_damaged_reply_in_a_sound_cache_is_named(project, server):
    project.spec(ECHO)
    project.ok("run s.swarm q=a --cache")
    with closing(sqlite3.connect(".swarm/cache.sqlite", isolation_level=None)) as cache:
        cache.execute("UPDATE calls SET result = substr(result, 1, 20)")
    project.swarm("run s.swarm q=a --cache").failed_with("cache.sqlite", "move it away")


def test_the_key_is_in_no_file_even_where_the_server_quotes_it(project, server):
    echoed = [error(500, f"{'x' * 275} {KEY}"), Raw(200, f"<html>{KEY}"), error(400, f"bad {KEY}")]
    server.answer = lambda call: echoed[int(call.prompt)]
    project.spec(ECHO)
    write_rows(project, 3)
    finished = project.swarm(f"{BATCH} --cache --trace trace.jsonl")
    written = b"".join(file.read_bytes() for file in project.folder.rglob("*") if file.is_file())
    assert b"[key]" in written and KEY[:10].encode() not in written + finished.err.encode()
