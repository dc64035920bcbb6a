"""Small jobs, ways to stop them, and a server that keeps its own bill."""

import itertools
import json
import random
import threading
from collections import Counter
from contextlib import contextmanager

import pytest

import swarmlang
from tests.support.server import Raw, completion, error

PATIENCE = 120
BATCH = "run s.swarm --data rows.jsonl --out out.jsonl"
ONE_STEP = """
op Ask { prompt = "{{ input.q }}" }
swarm S { input q: text
  a = Ask()
  output a }
optimize S { test = "rows.jsonl"
  maximize = {{ output == input.q }} }
"""
TWO_STEPS = """
op First { prompt = "first {{ input.q }}" }
op Second { each x: text
  prompt = "second {{ x }}" }
swarm S { input q: text
  a = First()
  b = Second()
  a -> b
  output b }
"""
PRICED = 'model m = openai("x", max_tokens = 10, price = { input = 0, output = 1000 })'
CENT = 0.01
"""The greatest cost of a call to `PRICED`."""
ROUNDING = 1e-9

BILLED_FAULTS = {
    "504": error(504, "upstream timed out"),
    "cut-off JSON": Raw(200, '{"choices": [{"message": {"role": "assistant", "content": "fi'),
    "dropped connection": Raw(0),
}
FREE_FAULTS = [error(429, "slow down"), error(500, "oops"), error(503, "busy")]


def echo(call):
    """The prompt itself, at a cost of one cent from `PRICED`."""
    return completion(call.prompt, usage=(10, 10))


def write_rows(project, values):
    project.rows("rows.jsonl", [{"q": str(value)} for value in values])


def outputs(project):
    return [line["output"] for line in project.lines("out.jsonl")]


def failed_rows(project):
    return [line["row"] for line in project.lines("out.jsonl") if line["error"]]


def prompts(server):
    return sorted(call.prompt for call in server.calls)


class Stop(Exception):
    pass


class StopAfter(swarmlang.Progress):
    """Raises `Stop` once this many rows or steps are done."""

    def __init__(self, units):
        self.left = units

    def advance(self, units=1):
        self.left -= units
        if self.left <= 0 < self.left + units:
            raise Stop


def stop_batch(project, rows, **options):
    """Runs `BATCH` in this process until that many rows are done."""
    with pytest.raises(Stop):
        project.load(progress=StopAfter(rows), **options).run_batch("rows.jsonl", "out.jsonl")


@contextmanager
def answering(server, answer):
    before, server.answer = server.answer, answer
    try:
        yield
    finally:
        server.answer = before


def key_revoked(server, after):
    """Within this block, the server answers that many requests, and then only 401."""
    answer, count = server.answer, itertools.count()
    revoked = error(401, "the key was revoked")
    return answering(server, lambda call: answer(call) if next(count) < after else revoked)


@contextmanager
def started(project, command, **options):
    """The command as a process that doesn't outlive the block."""
    with project.start(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def kill_at(project, server, command, request):
    """Kills the command while that request of its, from 1, is served and not yet answered.

    Returns the exit code, which is the command's own if it ended sooner.
    """
    answer, count, running = server.answer, itertools.count(1), threading.Event()

    def answer_then_kill(call):
        response = answer(call)
        if next(count) == request:
            running.wait(PATIENCE)
            process.kill()
            process.wait(PATIENCE)
        return response

    with answering(server, answer_then_kill), started(project, command) as process:
        running.set()
        assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
    return process.returncode


class Provider:
    """An `answer` for the server that fails at random, and bills at the rates of `PRICED`.

    A request's reply, cost and faults depend on the seed and the request, and not on timing.
    """

    MOST_FAULTS_IN_A_ROW = 3

    def __init__(self, reply, rejects, seed=0, fault_rate=0.0):
        self._reply, self._rejects, self._seed, self._rate = reply, rejects, seed, fault_rate
        self._lock, self._tries, self._streak = threading.Lock(), Counter(), Counter()
        self.answered, self.bill = Counter(), 0.0

    def __call__(self, call):
        if self._rejects(call):
            return error(400, "this input is not supported")
        request = json.dumps(call.body["messages"])
        tokens = random.Random(request).randint(4, 10)
        with self._lock:
            self._tries[request] += 1
            rng = random.Random(f"{self._seed} {self._tries[request]} {request}")
            if rng.random() < self._rate and self._streak[request] < self.MOST_FAULTS_IN_A_ROW:
                self._streak[request] += 1
                response = rng.choice([*FREE_FAULTS, *BILLED_FAULTS.values()])
            else:
                self._streak[request] = 0
                self.answered[request] += 1
                response = completion(self._reply(call), usage=(10, tokens))
            self.bill += 0 if response in FREE_FAULTS else tokens / 1000
        return response
