"""Predicts the seconds and dollars of teams, by replaying the tasks of a real run's trace."""

import heapq
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from swarmlang.diagnostics import DataError, dollars, plural
from swarmlang.ir.simulation import Recorded, Simulation
from swarmlang.semantics.values import seed_of
from swarmlang.simulate.entrants import SOLO, Entrant, entrants_of
from swarmlang.simulate.fit import Dag, as_source, fit, grown_like, layers_of
from swarmlang.simulate.policies import Step, Timed, coordinator_for, replay
from swarmlang.simulate.result import (
    Prediction,
    SampleDag,
    StepSpan,
    TeamPrediction,
    Timeline,
)
from swarmlang.simulate.traces import Recording, Task, TeamRun, read_trace

MAX_REPLAYED = 5_000_000  # tasks: about a minute
_ENOUGH_TASKS = 20_000  # for each team; more replays would change a mean by far less than 1%
_MOST_REPLAYS = 64
_MOST_DRAWN = 20_000
_MOST_SEATS = 128
_TIE, _NEARLY = 1.02, 1.1


def predict(simulation: Simulation, *, seed: int, folder: Path, detail: bool) -> Prediction:
    spec = simulation.tasks
    assert isinstance(spec, Recorded)
    recording = read_trace(folder / spec.path, spec)
    dags = [part for run in recording.runs for part in run.parts]
    fitted, shown = fit(dags), max(recording.runs, key=lambda run: run.size)
    size = spec.steps or round(fmean(run.size for run in recording.runs))
    varies = spec.steps or spec.time_noise or len(dags) > len(recording.runs)
    replays = max(1, min(simulation.runs, _MOST_REPLAYS, _ENOUGH_TASKS // size)) if varies else 1
    entrants = entrants_of(simulation.teams)
    # Each row is replayed equally often.
    rows = recording.runs * math.ceil(replays / len(recording.runs))
    if spec.steps:
        layers = min(spec.steps, spec.layers or fitted.layers)
        fitted = fitted.model_copy(update={"steps": spec.steps, "layers": layers})
        rows = rows[:replays]
    if (work := size * len(rows) * sum(entrant.parts for entrant in entrants)) > MAX_REPLAYED:
        message = (
            f"`{simulation.name}` would replay {work:,} tasks, and the limit is {MAX_REPLAYED:,}"
        )
        raise DataError(message, "use fewer teams, parts or steps")
    if spec.steps:
        rng = np.random.default_rng(seed_of(seed, "grown"))
        rows = [
            replace(shown, parts=[grown_like(dags, fitted, rng)], max_tasks=MAX_REPLAYED)
            for _ in rows
        ]
    replayer = _Replayer(rows, recording.capacity, spec.time_noise, seed)
    found = {entrant: replayer.mean(entrant) for entrant in dict.fromkeys([SOLO, *entrants])}
    if not found[SOLO].seconds:
        raise DataError(f"{spec.path}: every task took no time, so there is none to predict")
    teams = tuple(
        found[e]._replace(speedup=found[SOLO].seconds / found[e].seconds) for e in entrants
    )
    winner, advice = _advice(teams)
    best = next(entrant for entrant in entrants if entrant.name == winner)
    return Prediction(
        name=simulation.name,
        tasks=_description(recording, spec, size),
        runs=len(rows),
        seed=seed,
        teams=teams,
        winner=winner,
        recommendation=(advice,),
        notes=tuple(_notes(recording, spec, entrants)),
        recorded_team=f"{shown.policy}@{shown.agents}",
        recorded_seconds=fmean(run.seconds for run in recording.runs),
        capacity=recording.capacity,
        fitted=as_source(fitted),
        sample_dag=_sample_dag(max(shown.parts, key=len)) if detail else None,
        timeline=_as_it_ran(shown) if detail and not recording.is_simulated else None,
        predicted_timeline=replayer.timeline(best, shown) if detail else None,
    )


class _Replayer:
    def __init__(self, rows: list[TeamRun], capacity: int | None, noise: float, seed: int) -> None:
        self._rows, self._capacity, self._noise, self._seed = rows, capacity, noise, seed

    def mean(self, entrant: Entrant) -> TeamPrediction:
        seconds, bills, counts = [], [], []
        for number, row in enumerate(self._rows):
            log, tasks = self._once(entrant, row, number)
            seconds.append(max(timed.end for timed in log))
            counts.append(len(log))
            bills += [tasks[timed.step].usd for timed in log]
        known = [usd for usd in bills if usd is not None]
        usd = math.fsum(known) / len(counts) if len(known) == len(bills) else None
        name, agents, parts = entrant.name, entrant.agents, entrant.parts
        return TeamPrediction(name, agents, parts, fmean(counts), fmean(seconds), usd, 1.0)

    def timeline(self, entrant: Entrant, shown: TeamRun) -> Timeline:
        log, _ = self._once(entrant, shown if shown in self._rows else self._rows[0], 0)
        spans = [(t.start, t.end, t.step.part, t.step.layer) for t in log]
        return _seated(entrant.name, spans)

    def _once(
        self, entrant: Entrant, row: TeamRun, number: int
    ) -> tuple[list[Timed], dict[Step, Task]]:
        rng, dags = random.Random(seed_of(self._seed, number)), row.parts
        tasks: dict[Step, Task] = {}
        # A run that was stopped has only a piece of each DAG, and any team would do as many tasks.
        pieces = max(entrant.parts, len(dags) * (row.size >= row.max_tasks))
        for piece in range(pieces):
            for task in dags[(number + piece) % len(dags)]:
                after = [f"{piece} {name}" for name in task.after]
                tasks[Step(piece % entrant.parts, f"{piece} {task.id}", after, task.score)] = task
        size = (entrant.agents, entrant.parts, row.max_tasks)
        coordinator = coordinator_for(entrant.kind, *size, entrant.levels)

        def seconds(step: Step) -> float:
            return tasks[step].seconds * (rng.lognormvariate(0, self._noise) if self._noise else 1)

        capacity = min(row.concurrency, self._capacity or math.inf)
        return replay(coordinator, tasks, seconds, capacity, row.repeatable), tasks


def _advice(teams: Sequence[TeamPrediction]) -> tuple[str, str]:
    # Parts don't share the tasks of one job, so they are no way to finish it.
    ranked = [team for team in teams if team.parts == 1] or list(teams)
    soonest = min(team.seconds for team in ranked)

    def smallest(within: float) -> TeamPrediction:
        return min((t for t in ranked if t.seconds <= within * soonest), key=lambda t: t.agents)

    first, near = smallest(_TIE), smallest(_NEARLY)
    cost = "" if first.usd is None else f", for {dollars(first.usd)}"
    seconds = f"{first.seconds:,.0f}" if first.seconds >= 100 else f"{first.seconds:.3g}"
    advice = (
        f"To finish soonest, use {first.name}: about {seconds} s{cost}, "
        f"{first.speedup:.1f}× as fast as one agent."
    )
    if near.agents < first.agents:
        advice += f" {near.name} comes within {_NEARLY - 1:.0%} of that."
    return first.name, advice


def _description(recording: Recording, spec: Recorded, size: int) -> str:
    runs = recording.runs
    source = f"`{recording.node}` in {spec.path}"
    if spec.steps:
        return f"generated jobs of about {plural(size, 'task')}, fitted to {source}"
    if len(runs) > 1:
        return f"{source}, {len(runs):,} rows of about {plural(size, 'task')}, each by itself"
    return f"{source}, {plural(size, 'task')}"


def _notes(recording: Recording, spec: Recorded, entrants: list[Entrant]) -> Iterator[str]:
    """What the figures assume."""
    runs, most = recording.runs, max(entrant.agents for entrant in entrants)
    if recording.is_simulated:
        yield "The trace is of simulated models, so its times and costs are stand-ins."
    if recording.capacity:
        how = "is taken to work" if spec.capacity else "shows in the trace as working"
        yield f"The server {how} on {plural(recording.capacity, 'request')} at once."
    elif most > max(run.agents for run in runs):
        yield (
            "The trace can't show whether more tasks at once would slow each other down, so they "
            "are taken not to. If your server or cores take only n at once, give `capacity = n`."
        )
    if most > (limit := min(run.concurrency for run in runs)) < (recording.capacity or math.inf):
        yield f"The run's `concurrency` holds any team to {plural(limit, 'task')} at once."
    if not any(run.calls for run in runs) and any(run.agents > 1 for run in runs):
        yield (
            "The tasks call no model. If they compute, and don't wait, then their times include "
            "sharing the cores: record one agent, and give the number of cores as `capacity`."
        )
    if recording.has_cached:
        yield "Some replies came from the cache. They count at their first time and price."
    if failed := sum(run.failed for run in runs):
        yield f"{plural(failed, 'recorded task')} failed or were stopped, so the job is not whole."
    if not spec.steps and any(run.size >= run.max_tasks for run in runs):
        yield "The recorded team stopped at `max_tasks`. Another would pick other tasks than these."
    if max(entrant.parts for entrant in entrants) > (1 if spec.steps else len(runs[0].parts)):
        yield (
            "Teams with more parts than were recorded repeat the same DAG, so this says what they "
            "cost and not what they find. For that, simulate the fitted tasks."
        )


def _sample_dag(dag: Dag) -> SampleDag | None:
    if len(dag) + sum(len(task.after) for task in dag) > _MOST_DRAWN:
        return None
    layers, tasks = zip(
        *sorted(zip(layers_of(dag), dag, strict=True), key=lambda p: p[0]), strict=True
    )
    numbers = {task.id: number for number, task in enumerate(tasks)}
    known = [task.score for task in tasks if task.score is not None]
    low, span = min(known, default=0), np.ptp(known or [0])
    scores = (0.0 if task.score is None else (task.score - low) / span for task in tasks)
    return SampleDag(
        layers=layers,
        parents=tuple(tuple(numbers[name] for name in task.after) for task in tasks),
        costs=tuple(task.seconds for task in tasks),
        scores=tuple(scores) if span else None,
    )


def _as_it_ran(run: TeamRun) -> Timeline:
    spans = [
        (
            max(task.started, task.ended - task.seconds) - run.started,
            task.ended - run.started,
            part,
            layer,
        )
        for part, dag in enumerate(run.parts)
        for task, layer in zip(dag, layers_of(dag), strict=True)
    ]
    return _seated(f"{run.policy}@{run.agents}", spans)


def _seated(team: str, spans: list[tuple[float, float, int, int]]) -> Timeline:
    """Puts each (start, end, part, layer) in the lowest row that is free."""
    free, busy, seated = list[int](), list[tuple[float, int]](), []
    for start, end, part, layer in sorted(spans)[:_MOST_DRAWN]:
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        seat = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end, seat))
        if seat < _MOST_SEATS:
            seated.append(StepSpan(seat, seat, part, layer, start, end))
    return Timeline(team, tuple(seated), len(spans))
