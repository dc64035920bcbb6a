"""Callers of one server, session or spec share limits and connections, and nothing else."""

import asyncio
import gc
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

import swarmlang
from tests.support.jobs import CENT, ONE_STEP, PATIENCE, PRICED, TWO_STEPS, echo, started
from tests.support.server import error

SECRET = "my-card-is-4111"
OTHERS = ["a", "b", "c"]


class Quoting:
    """Rejects the secret and quotes it, while it holds the other callers' first calls."""

    def __init__(self, status):
        self.status, self.held, self.release = status, threading.Semaphore(0), threading.Event()

    def __call__(self, call):
        if SECRET in call.prompt:
            return error(self.status, f"Unsupported parameter in `{call.prompt}`")
        self.held.release()
        self.release.wait(PATIENCE)
        return echo(call)

    def holds_the_others(self):
        return all(self.held.acquire(timeout=PATIENCE) for _ in OTHERS)


def post(address, q):
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        body = json.dumps({"q": q})
        connection.request("POST", "/run", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.load(response)


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 401])
def test_under_serve_one_callers_error_reaches_no_other_and_no_log(project, server, status):
    pytest.importorskip("uvicorn")
    server.answer = model = Quoting(status)
    project.spec(TWO_STEPS)
    with started(project, "serve s.swarm --port 0") as process, ThreadPoolExecutor(3) as pool:
        address = process.stderr.readline().split()[3].removesuffix(":").removeprefix("http://")
        others = pool.map(lambda q: post(address, q), OTHERS)
        try:
            assert model.holds_the_others()
            rejected, _ = post(address, SECRET)
        finally:
            model.release.set()
        answers = [(code, body.get("output", body)) for code, body in others]
        process.send_signal(signal.SIGTERM)
        log = "".join(process.communicate(timeout=PATIENCE))

    assert answers == [(200, f"second first {q}") for q in OTHERS] and rejected >= 400
    assert SECRET not in log and "Unsupported parameter" not in log


@pytest.mark.parametrize("status", [400, 401])
@pytest.mark.parametrize("door", ["open", "arun"])
def test_in_an_application_one_callers_error_reaches_no_other(project, server, door, status):
    server.answer = model = Quoting(status)
    spec = project.load(TWO_STEPS)

    async def script(run):
        others = asyncio.gather(*(run(q=q) for q in OTHERS))
        try:
            assert await asyncio.to_thread(model.holds_the_others)
            with pytest.raises(swarmlang.SwarmError):
                await run(q=SECRET)
        finally:
            model.release.set()
        return [result.output for result in [*await others, await run(q="later")]]

    assert through(door, spec, script) == [f"second first {q}" for q in [*OTHERS, "later"]]


def through(door, spec, script):
    async def main():
        if door == "arun":
            return await script(spec.arun)
        async with spec.open() as session:
            return await script(session.run)

    return asyncio.run(main())


def at_once(count):
    async def script(run):
        results = await asyncio.gather(*(run(q=str(n)) for n in range(count)))
        assert [result.output for result in results] == [str(n) for n in range(count)]

    return script


def test_a_session_counts_what_its_runs_spent(project, server):
    server.answer = echo
    project.spec(TWO_STEPS, PRICED)

    async def main():
        async with project.load().open() as session:
            results = await asyncio.gather(*(session.run(q=q) for q in "aab"))
            return results, session.spent

    results, spent = asyncio.run(main())
    assert [(r.output, r.calls) for r in results] == [(f"second first {q}", 2) for q in "aab"]
    assert (spent.calls, spent.usd) == (6, pytest.approx(6 * CENT))


@pytest.mark.slow
@pytest.mark.parametrize("door", ["open", "arun"])
def test_concurrent_runs_share_rpm(project, server, door):
    server.answer = echo
    project.spec(ONE_STEP)
    project.load().run(q="the imports are not to be timed")
    project.spec(ONE_STEP, 'model m = openai("x", rpm = 120)')
    spec, began = project.load(), time.monotonic()
    through(door, spec, at_once(8))
    # Three may go at once, and then two a second. A slow machine only makes this truer.
    assert time.monotonic() - began >= 2


@pytest.mark.parametrize("door", ["open", "arun"])
def test_concurrent_runs_share_concurrency_and_connections(project, server, monkeypatch, door):
    connections, serve = [], server.process_request
    monkeypatch.setattr(server, "process_request", lambda *c: connections.append(c) or serve(*c))
    server.answer = lambda call: time.sleep(0.02) or echo(call)
    through(door, project.load(ONE_STEP, concurrency=2), at_once(20))
    assert server.most_in_flight <= 2 and len(connections) <= 3


def test_max_usd_applies_to_each_plain_run_alone(project, server):
    server.answer = echo
    project.spec(ONE_STEP, PRICED)
    through("arun", project.load(max_usd=1.5 * CENT), at_once(6))
    project.spec(TWO_STEPS, PRICED)
    with pytest.raises(swarmlang.BudgetError):
        through("arun", project.load(max_usd=1.5 * CENT), at_once(1))
    assert len(server.calls) == 7


def test_garbage_is_collected_less_often_only_while_runs_are_in_flight(project):
    project.write(
        "ops.py",
        """
        import asyncio, gc
        async def threshold(input):
            await asyncio.sleep(input["wait"])
            return gc.get_threshold()[0]
        """,
    )
    project.spec("""
        op Look -> int { python = "ops.py:threshold" }
        swarm S { input wait: float
          look = Look()
          output look }
    """)
    spec, before = swarmlang.load("s.swarm"), gc.get_threshold()

    async def overlapping():
        return await asyncio.gather(spec.arun(wait=0.0), spec.arun(wait=0.02))

    assert all(result.output > before[0] for result in asyncio.run(overlapping()))
    assert gc.get_threshold() == before
