"""Jobs are stopped at random points, against a server that fails at random and keeps a bill.

`SWARM_TEST_SEEDS=50` tries more seeds.
"""

import os
import random
import signal
from dataclasses import dataclass

import pytest

import swarmlang
from tests.support.jobs import (
    BATCH,
    PRICED,
    ROUNDING,
    TWO_STEPS,
    Provider,
    Stop,
    StopAfter,
    key_revoked,
    kill_at,
    write_rows,
)
from tests.support.panel import PANEL, number, play, write_panel
from tests.support.project import Project

pytestmark = pytest.mark.slow

SEEDS = int(os.environ.get("SWARM_TEST_SEEDS", "2"))
FAULT_RATE = 0.15
LIMITS = ["no limit", "roomy max_usd", "roomy max_calls", "tight max_usd", "tight max_calls"]
ROOMY = {"max_usd": 1_000, "max_calls": 100_000}


class Batch:
    command = BATCH

    def __init__(self, rng):
        self.rows = rng.sample(range(1_000), 40)
        self.rejected = {f"second first {n}" for n in rng.sample(self.rows, 2)}
        self.rejected.add(f"first {rng.choice(self.rows)}")

    def write(self, project):
        project.spec(TWO_STEPS, PRICED)
        write_rows(project, self.rows)

    def reply(self, call):
        return call.prompt

    def rejects(self, call):
        return call.prompt in self.rejected

    def run(self, spec):
        return spec.run_batch("rows.jsonl", "out.jsonl").to_json()

    def result(self, project):
        keys = ("row", "output", "warnings", "inputs")
        lines = project.lines("out.jsonl")
        return [(*(line[key] for key in keys), line["error"] is None) for line in lines]


class Optimization:
    command = "optimize s.swarm"
    reply = staticmethod(play)

    def __init__(self, rng, stages="edges(steps = 6), demos(keep = 2, sets = 2)"):
        self.rejected, self.stages = rng.randrange(40), stages

    def write(self, project):
        three = PANEL.replace('"liar", "honest", "liar"]', '"another liar"]')
        write_panel(project, f"stages = [{self.stages}]", rows=40, source=three, model=PRICED)

    def rejects(self, call):
        return number(call) == self.rejected

    def run(self, spec):
        return spec.optimize().to_json()

    def result(self, project):
        return project.read("s.swarm.lock")


@dataclass
class Runs:
    """Runs of one job. Each way to stop it returns the job's report if it finished first."""

    job: object
    project: Project
    server: object
    options: dict

    def to_the_end(self, **options):
        return self.job.run(self.project.load(**self.options | options))

    def cancel(self, requests):
        try:
            return self.to_the_end(progress=StopAfter(1 + requests // 3))
        except Stop:
            return None

    def revoke(self, requests):
        try:
            with key_revoked(self.server, after=requests):
                return self.to_the_end()
        except swarmlang.ModelError as error:
            if "revoked" not in str(error):
                raise
            return None

    def kill(self, requests):
        flags = [f"--{name.replace('_', '-')} {value}" for name, value in self.options.items()]
        command = " ".join([self.job.command, *flags])
        assert kill_at(self.project, self.server, command, requests) == -signal.SIGKILL


def check(job, ways, limit, rng, project, server, monkeypatch):
    def place(name, options):
        (folder := project.folder / name).mkdir()
        monkeypatch.chdir(folder)
        job.write(here := Project(folder))
        return Runs(job, here, server, options)

    room, name = limit.split()
    limits = {name: ROOMY[name]} if name in ROOMY else {}
    server.answer = calm = Provider(job.reply, job.rejects)
    never_stopped = place("never stopped", {"seed": (seed := rng.randrange(100)), **limits})
    never_stopped.to_the_end()
    expected, needed = job.result(never_stopped.project), calm.answered.total()

    if room == "tight":
        share = rng.uniform(0.6, 0.9)
        limits[name] = int(needed * share) if name == "max_calls" else round(calm.bill * share, 3)
    concurrency, stops, report = rng.choice([1, 2, 4]), 0, None
    server.answer = stormy = Provider(job.reply, job.rejects, rng.random(), FAULT_RATE)
    runs = place("stopped", {"seed": seed, "concurrency": concurrency, **limits})

    def assert_within_limits():
        assert stormy.bill <= limits.get("max_usd", stormy.bill) + ROUNDING
        assert stormy.answered.total() <= limits.get("max_calls", stormy.answered.total())

    for way in [*ways, None, None]:  # a job that reached its limit is run once more
        try:
            if way is Runs.kill:  # early, since a process of its own waits in earnest for retries
                report = way(runs, rng.randint(2, 10))
            else:
                report = way(runs, rng.randint(1, needed // 3)) if way else runs.to_the_end()
        except swarmlang.BudgetError:
            assert room == "tight"
        assert_within_limits()
        if report:
            break
        stops += 1

    if room == "tight" and isinstance(job, Optimization):
        # It learns less than it would have, and so asks other things.
        report = report or runs.to_the_end(**{name: ROOMY[name]})
        assert report["test"]["optimized"]["rows"] > 0 and job.result(runs.project)
    else:
        if room == "tight":
            assert report is None
            report = runs.to_the_end(**{name: ROOMY[name]})
        assert job.result(runs.project) == expected
        assert not calm.answered - stormy.answered
        assert (stormy.answered - calm.answered).total() <= stops * concurrency
    assert report["usd"] + report["usd_earlier"] >= stormy.bill - ROUNDING
    assert 0 <= report["usd_unconfirmed"] <= report["usd"] + ROUNDING
    assert report["usd"] - report["usd_unconfirmed"] <= stormy.bill + ROUNDING


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("kind", [Batch, Optimization])
def test_a_job_that_is_stopped_at_random(project, server, monkeypatch, kind, limit, seed):
    rng = random.Random(f"{kind.__name__} {limit} {seed}")
    ways = rng.choices([Runs.cancel, Runs.revoke], k=rng.randint(2, 4))
    check(kind(rng), ways, limit, rng, project, server, monkeypatch)


@pytest.mark.parametrize("seed", range(max(2, SEEDS // 4)))
@pytest.mark.parametrize(
    ("kind", "limit"),
    [(Batch, "tight max_usd"), (Batch, "tight max_calls"), (Optimization, "no limit")],
)
def test_a_job_that_is_killed_at_random(project, server, monkeypatch, kind, limit, seed):
    rng = random.Random(f"kill {kind.__name__} {limit} {seed}")
    job = Batch(rng) if kind is Batch else Optimization(rng, "demos(keep = 2, sets = 2)")
    check(job, [Runs.kill, Runs.kill, Runs.cancel], limit, rng, project, server, monkeypatch)
