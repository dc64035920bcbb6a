"""Reads what a team did from a run's trace, with each task's own time apart from its waits."""

import heapq
import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swarmlang.diagnostics import DataError, listing, suggest
from swarmlang.ir.simulation import MAX_STEPS, Recorded

_TRACE_VERSION = 1
_START = '{"trace": '
_JITTER = 0.1
"""Of a median call's time. Events that are closer than this may have come in either order."""
_NEIGHBOURS = 16
_CLEAR = 5
"""The log of the odds at which a queue is believed."""
_UNEVEN, _FEWEST_CALLS = 2, 50
_SETTINGS = ("policy", "agents", "max_tasks", "repeatable", "concurrency")
_AGAIN = "record it again with `swarm run --trace`"

Line = dict[str, Any]


class Task(NamedTuple):
    id: str
    after: tuple[str, ...]
    seconds: float
    """Its own, without any wait for an agent, for a turn or in the server's queue."""
    usd: float | None = None
    score: float | None = None
    started: float = 0
    ended: float = 0


@dataclass(frozen=True)
class TeamRun:
    """One row's pass through a team."""

    parts: list[list[Task]]
    """Each has its tasks in the order in which they started, so parents come first."""
    policy: str
    agents: int
    max_tasks: int
    repeatable: bool
    concurrency: int
    started: float
    failed: int
    calls: int

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    @property
    def seconds(self) -> float:
        return max(task.ended for part in self.parts for task in part) - self.started


class Recording(NamedTuple):
    node: str
    runs: list[TeamRun]
    capacity: int | None
    """How many requests the server works on at once, where that is stated or shows."""
    has_cached: bool
    is_simulated: bool


class _Call(NamedTuple):
    """A paid request, from when it was sent."""

    sent: float
    ended: float
    run: str
    draw: tuple[Any, ...]


def read_trace(path: Path, spec: Recorded) -> Recording:
    groups: dict[str, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    paid: dict[str, list[_Call]] = defaultdict(list)
    models: dict[str, set[str]] = defaultdict(set)
    cached: list[_Call] = []
    unread = Counter[tuple[str, str]]()
    place, tasks = spec.path, 0
    try:
        for number, line in _lines(path, spec.path):
            place = f"{spec.path}, line {number}"
            if line["kind"] == "task" and "after" not in line:  # as after an outage
                unread[line["node"], line["run"]] += 1
            elif line["kind"] == "task":
                groups[line["node"]][line["run"]].append(line)
                if (tasks := tasks + 1) > MAX_STEPS:
                    raise DataError(f"{spec.path} is past the limit of {MAX_STEPS:,} tasks")
            elif line["kind"] == "call" and line.get("own_seconds"):
                ended = line["started"] + line["seconds"]
                draw = tuple(line[key] for key in ("seed", "node", "item", "sample", "attempt"))
                call = _Call(ended - line["own_seconds"], ended, line["run"], draw)
                if line["cached"]:
                    cached.append(call)
                elif line["own_seconds"] <= 1.01 * line["seconds"]:  # as a stand-in's need not be
                    paid[line["model"]].append(call)
                models[line["run"]].add(line["model"])
        place, node = spec.path, _team_among(list(groups), spec)
        inner = {line["inner"] for lines in groups[node].values() for line in lines}
        used = {model for run in inner for model in models.get(run, ())}
        calls = sorted(paid[min(used)]) if len(used) == 1 else []  # two may be on two servers
        waits: dict[str, float] = defaultdict(float)
        if seen := _capacity_seen(calls, spec.capacity):
            queued = list(zip(calls, _queue_waits(calls, seen), strict=True))
            # A reply from the cache has the time of the call that was paid for.
            by_draw = {call.draw: wait for call, wait in queued}
            for call, wait in [*queued, *((call, by_draw.get(call.draw, 0)) for call in cached)]:
                waits[call.run] += wait
        runs = _one_for_each_row(groups[node], waits, unread)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise DataError(f"{place} is not as swarmlang writes a trace ({error!r})", _AGAIN) from None
    has_cached = any(call.run in inner for call in cached)
    return Recording(node, runs, spec.capacity or seen, has_cached, "simulated" in used)


def _lines(path: Path, source: str) -> Iterator[tuple[int, Line]]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, text in enumerate(file, 1):
                try:
                    line = json.loads(text)
                except (ValueError, RecursionError):
                    if _START.startswith(text.strip()[: len(_START)]):
                        continue  # it is blank, or its job was killed in the middle of it
                    line = None
                if not isinstance(line, dict) or "trace" not in line:
                    hint = "a .jsonl file must come from --trace; save a DAG as .json or .csv"
                    raise DataError(f"{source}, line {number} is not a line of a trace", hint)
                if line["trace"] > _TRACE_VERSION:
                    raise DataError(f"{source} is from a newer swarmlang", "upgrade swarmlang")
                yield number, line
    except OSError as error:
        raise DataError(f"can't read {path}: {error.strerror}") from None


def _team_among(nodes: list[str], spec: Recorded) -> str:
    if not nodes:
        hint = "trace a run of a swarm with a `work.Team`; for any other swarm, use graph(Name)"
        raise DataError(f"{spec.path} has no task of a team", hint)
    if spec.node is None and len(nodes) > 1:
        hint = f'name one: recorded("{spec.path}", node = "{nodes[0]}")'
        raise DataError(f"{spec.path} has the tasks of several teams: {listing(nodes)}", hint)
    if spec.node is not None and spec.node not in nodes:
        raise DataError(
            f"{spec.path} has no team `{spec.node}`", suggest(spec.node, nodes, "teams")
        )
    return spec.node or nodes[0]


def _one_for_each_row(
    by_run: dict[str, list[Line]], waits: dict[str, float], unread: Counter[tuple[str, str]]
) -> list[TeamRun]:
    """Of a row that was run several times, this keeps the pass that did most, for longest."""
    passes: dict[tuple[str, int], list[TeamRun]] = defaultdict(list)
    for run, lines in by_run.items():
        first = lines[0]
        passes[first["row"], first["seed"]].append(
            _team_run(lines, waits, unread[first["node"], run])
        )
    return [max(runs, key=lambda run: (run.size, run.seconds)) for runs in passes.values()]


def _team_run(lines: list[Line], waits: dict[str, float], unread: int) -> TeamRun:
    parts: dict[int, dict[str, Task]] = defaultdict(dict)
    lines.sort(key=lambda line: line["started"])
    for line in lines:
        part, name, usd = parts[line["part"]], line["task"], line["usd"]
        # A pure function or a provider that doesn't time itself leaves only the clock.
        seconds = max(0.0, (line["own_seconds"] or line["seconds"]) - waits.get(line["inner"], 0))
        if earlier := part.get(name):  # its first result was given back
            seconds += earlier.seconds
            usd = None if usd is None or earlier.usd is None else usd + earlier.usd
        times = (earlier.started if earlier else line["started"], line["started"] + line["seconds"])
        part[name] = Task(name, tuple(line["after"]), seconds, usd, line["score"], *times)
    for part in parts.values():
        for task in part.values():
            if lost := [name for name in task.after if name not in part]:
                raise DataError(f"the trace lacks the task `{lost[0]}`, before `{task.id}`", _AGAIN)
    first = lines[0]
    return TeamRun(
        [list(part.values()) for _, part in sorted(parts.items())],
        **{key: first[key] for key in (*_SETTINGS, "started")},
        failed=unread + sum(bool(line["failure"]) for line in lines),
        calls=sum(line["calls"] for line in lines),
    )


def _capacity_seen(calls: list[_Call], stated: int | None) -> int | None:
    """How many requests the recorded server worked on at once, if it kept others waiting.

    A server that takes c at a time, in turn, never ends a request while c earlier ones go on. The
    least c that the calls allow is believed if it was stated, or if the times clearly favour it.
    """
    if not calls:
        return None
    took = np.array([call.ended - call.sent for call in calls])
    jitter = _JITTER * np.median(took)
    ahead: list[list[float]] = []  # for each call, when those that were clearly before it ended
    going, sent = list[float](), 0
    for call in calls:
        while calls[sent].sent < call.sent - jitter:
            going.append(calls[sent].ended - jitter)
            sent += 1
        going = sorted(end for end in going if end > call.sent)
        ahead.append(list(going))
    pairs = list(zip(calls, ahead, strict=True))
    least = 1 + max(len(ends) - bisect_left(ends, call.ended) for call, ends in pairs)
    if stated and stated >= least:
        return stated
    # With no queue, this many would have overtaken `least` others. Only later calls stand in for
    # each, so that times which are even, or which grow, don't look like a queue.
    overtakes = sum(
        np.mean(call.sent + took[index + 1 : index + 1 + _NEIGHBOURS] < ends[-least])
        for index, (call, ends) in enumerate(pairs[:-1])
        if len(ends) >= least
    )
    own = np.maximum(took - _queue_waits(calls, least), np.minimum(took, jitter / 2))
    gain = _log_likelihood(own) - _log_likelihood(took)
    is_clear = overtakes >= 2 * _CLEAR or (overtakes >= _UNEVEN and gain >= _CLEAR)
    return least if is_clear and len(calls) >= _FEWEST_CALLS else None


def _log_likelihood(seconds: np.ndarray) -> float:
    """Under a lognormal whose spread is that between neighbours, so that a trend is no spread."""
    logs = np.log(seconds)
    return float(-len(logs) * np.log(np.diff(logs, prepend=logs[0]).std() + 1e-9) - logs.sum())


def _queue_waits(calls: list[_Call], capacity: int) -> list[float]:
    """How long each call waited for one of the server's places."""
    places = [0.0] * min(capacity, len(calls))
    starts = (heapq.heapreplace(places, call.ended) for call in calls)
    return [min(max(t, c.sent), c.ended) - c.sent for t, c in zip(starts, calls, strict=True)]
