"""What a batch keeps, and what it does when it is run again after a stop or a change."""

import json
import signal
import socket
import threading

import pytest

from tests.support.jobs import (
    BATCH,
    ONE_STEP,
    PATIENCE,
    TWO_STEPS,
    echo,
    failed_rows,
    key_revoked,
    outputs,
    prompts,
    started,
    stop_batch,
    write_rows,
)
from tests.support.panel import play, write_panel

WITH_NOTES = """
op Ask(notes: file) { prompt = "{{ notes }} {{ input.q }}" }
swarm S { input q: text
  a = Ask("notes.txt")
  output a }
"""
WITH_PYTHON = """
op Ask { prompt = "{{ input.q }}" }
op Share -> int { each reply_text: text
  python = "share.py:share" }
swarm S { input q: text
  a = Ask()
  share = Share()
  a -> share
  output share }
"""


@pytest.fixture
def finished_batch(project, server):
    server.answer = echo
    project.spec(TWO_STEPS)
    write_rows(project, range(6))
    project.ok(BATCH)
    server.calls.clear()


def assert_refused(project, server, command):
    before, calls = project.read("out.jsonl"), len(server.calls)
    project.swarm(command).failed_with("--overwrite")
    assert (project.read("out.jsonl"), len(server.calls)) == (before, calls)


def test_equal_rows_stay_independent_draws_after_a_stop(project, server):
    server.answer = lambda call: f"draw {call.number}"
    project.spec(TWO_STEPS)
    write_rows(project, [n % 3 for n in range(30)])
    with key_revoked(server, after=5):
        project.swarm(f"{BATCH} --concurrency 2").failed_with("revoked")
    project.ok(BATCH)
    assert len(set(outputs(project))) == 30


def test_equal_rows_keep_their_own_draws_when_another_row_is_deleted(project, server):
    server.answer = lambda call: f"draw {call.number}"
    project.spec(ONE_STEP)
    write_rows(project, "abaaa")
    project.ok(BATCH)
    first, _, *rest = outputs(project)
    write_rows(project, "aaaaa")
    project.ok(BATCH)
    assert sorted(outputs(project)) == sorted([first, *rest, "draw 5"])


def test_a_change_to_a_file_in_the_prompts_is_noticed(project, server):
    server.answer = echo
    project.write("notes.txt", "Be kind.")
    project.spec(WITH_NOTES)
    write_rows(project, range(20))
    stop_batch(project, 5, concurrency=1)
    project.write("notes.txt", "Be curt.")
    before = project.read("out.jsonl")
    project.swarm(BATCH).failed_with("--overwrite")
    assert project.read("out.jsonl") == before
    project.ok(f"{BATCH} --overwrite")
    assert ["Be curt." in output for output in outputs(project)] == [True] * 20


def test_a_file_that_is_saved_again_unchanged_is_no_change(project, server):
    project.write("notes.txt", "Be kind.")
    project.spec(WITH_NOTES)
    write_rows(project, range(4))
    project.ok(BATCH)
    project.write("notes.txt", "Be kind.")
    assert project.ok(f"{BATCH} --json").json["already_done"] == len(server.calls) == 4


@pytest.mark.parametrize("change", ["--seed 1", "--set 'm=openai(\"gpt-4o\")'"])
def test_another_seed_or_model_is_noticed(project, server, finished_batch, change):
    write_rows(project, range(8))
    assert_refused(project, server, f"{BATCH} {change}")
    assert project.ok(f"{BATCH} --json").json["calls"] == 4


def test_a_new_lock_file_is_noticed(project, server):
    server.answer = play
    write_panel(project, "stages = [edges(steps = 16)]", rows=40)
    batch = BATCH.replace("rows.jsonl", "quiz.jsonl")
    project.ok(batch)
    assert project.ok("optimize s.swarm --json").json["kept"] != "start"
    assert_refused(project, server, batch)


@pytest.mark.parametrize(
    "rows",
    [[0, 1, 3, 4, 5], [0, 1, 9, 2, 3, 4, 5], [5, 3, 1, 0, 2, 4]],
    ids=["deleted", "inserted", "reordered"],
)
def test_edited_rows_pay_for_no_finished_call(project, server, finished_batch, rows):
    write_rows(project, rows)
    project.ok(BATCH)
    assert outputs(project) == [f"second first {n}" for n in rows]
    assert [line["row"] for line in project.lines("out.jsonl")] == list(range(len(rows)))
    assert prompts(server) == (["first 9", "second first 9"] if 9 in rows else [])


def test_mended_python_redoes_the_rows_from_the_kept_calls(project, server):
    server.answer = echo
    project.write("share.py", "def share(reply_text):\n    return 60 // int(reply_text)\n")
    project.spec(WITH_PYTHON)
    write_rows(project, range(4))
    assert project.swarm(BATCH).code == 1 and failed_rows(project) == [0]
    project.write("share.py", "def share(reply_text):\n    return 60 // (int(reply_text) + 1)\n")
    project.ok(BATCH)
    assert outputs(project) == [60, 30, 20, 15] and len(server.calls) == 4


def test_overwrite_after_a_change_pays_only_for_the_changed_calls(project, server, finished_batch):
    project.spec(TWO_STEPS.replace("second {{", "then {{"))
    assert_refused(project, server, BATCH)
    project.ok(f"{BATCH} --overwrite")
    assert outputs(project) == prompts(server) == [f"then first {n}" for n in range(6)]


def test_overwrite_with_no_change_asks_everything_afresh(project, server, finished_batch):
    server.answer = lambda call: call.prompt if call.prompt.startswith("first") else "new"
    project.ok(f"{BATCH} --overwrite")
    assert outputs(project) == ["new"] * 6 and len(server.calls) == 12


def test_the_calls_are_kept_beside_the_results(project, server):
    project.spec(ONE_STEP)
    write_rows(project, range(3))
    (results := project.folder / "results").mkdir()
    project.ok(BATCH.replace("out.jsonl", "results/out.jsonl"))
    assert sorted(path.name for path in results.iterdir()) == [".swarm", "out.jsonl"]


@pytest.mark.parametrize("lacking", ["key", "server"])
def test_overwrite_by_a_job_that_cannot_start_loses_nothing(project, server, monkeypatch, lacking):
    server.answer = echo
    monkeypatch.setenv("SHOP_KEY", "sk-shop-0123456789")
    project.spec(ONE_STEP, 'model m = openai("gpt-4o-mini", api_key_env = "SHOP_KEY")')
    write_rows(project, range(6))
    project.ok(BATCH)
    before = project.read("out.jsonl")

    with monkeypatch.context() as broken, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # it holds the port, and doesn't listen
        if lacking == "key":
            broken.delenv("SHOP_KEY")
        else:
            broken.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        cause = "SHOP_KEY" if lacking == "key" else "refused"
        project.swarm(f"{BATCH} --overwrite").failed_with(cause)

    assert project.read("out.jsonl") == before
    write_rows(project, range(1, 6))
    project.ok(BATCH)
    assert outputs(project) == list("12345") and len(server.calls) == 6


def test_ctrl_c_with_no_out_prints_the_rows_behind_a_stalled_one(project, server):
    stalled, release = threading.Semaphore(0), threading.Event()

    def answer(call):
        if call.prompt in ("0", "39"):
            stalled.release()
            release.wait(PATIENCE)
        return echo(call)

    def hear_ctrl_c():  # a shell's background jobs inherit "ignore"
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    server.answer = answer
    project.spec(ONE_STEP)
    write_rows(project, range(40))
    command = "run s.swarm --data rows.jsonl --concurrency 2"
    with started(project, command, preexec_fn=hear_ctrl_c) as process:
        assert stalled.acquire(timeout=PATIENCE) and stalled.acquire(timeout=PATIENCE)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE)
    release.set()

    lines = [json.loads(line) for line in out.splitlines()]
    printed = sorted((line["row"], line["output"]) for line in lines)
    finished = [(n, str(n)) for n in range(1, 39)]
    # The last reply may have been read, and its row not yet ended, when the signal came.
    assert printed in (finished, finished[:-1])
    assert process.returncode == 130 and "to go on" not in err and "Traceback" not in err
