"""DAGs of uneven tasks that grow as they run, and what an ideal scheduler makes of them."""

import asyncio
import heapq
import random
from collections import defaultdict, deque
from contextvars import ContextVar
from itertools import pairwise
from typing import NamedTuple

FAMILIES = ("search", "split and merge", "chains")


class Job(NamedTuple):
    after: dict[str, list[str]]
    """Parents come first. A task is unknown until the first of its parents adds it."""
    seconds: dict[str, float]


class Tasks:
    def __init__(self, job: Job) -> None:
        self.seconds, self.added = job.seconds, defaultdict(list)
        """The `work.Task`s that each task adds. The first tasks are under None."""
        for name, after in job.after.items():
            self.added[after[0] if after else None].append(
                {"id": name, "about": "", "after": after}
            )

    async def work(self, name: str) -> list[dict]:
        await asyncio.sleep(self.seconds[name])
        return self.added[name]


current: ContextVar[Tasks] = ContextVar("tasks")


def job_of(family: str, size: int, mean_seconds: float, seed: int) -> Job:
    """Times are lognormal with σ = 0.8, so one task in 20 takes 3.7 times the median."""
    rng, after = random.Random(f"{family} {seed}"), dict[str, list[str]]()

    def add(*parents: str) -> str:
        after[name := f"t{len(after)}"] = list(dict.fromkeys(parents))
        return name

    def split(parent: str, left: int) -> str:
        """Adds `left` tasks below `parent`, and gives the last of them."""
        if left < 3:
            return parent if not left else split(add(parent), left - 1)
        ways = min(rng.randint(2, 4), left - 1)
        cuts = [0, *sorted(rng.sample(range(1, left - 1), ways - 1)), left - 1]
        return add(*(split(add(parent), b - a - 1) for a, b in pairwise(cuts)))

    def pair(layer: list[str]) -> list[str]:
        first = rng.choice(layer)
        # A model knows only of the tasks that were added together with its own.
        near = (n for n in layer if family == "search" or after[n][:1] == after[first][:1])
        return [first, rng.choice(list(near))] if rng.random() < 1 / 3 else [first]

    if family in ("search", "plans"):  # ten layers, in which up to a third of the tasks merge two
        layer = [add() for _ in range(4)]
        for depth in range(9):
            above, width = layer, (size - len(after)) // (9 - depth)
            layer = [add(*pair(above)) for _ in range(width)]
    elif family == "split and merge":
        split(add(), size - 1)
    else:  # many lines of work, each of which goes on for some steps
        while len(after) < size:
            last = add()
            for _ in range(min(rng.randint(2, 12), size - len(after))):
                last = add(last)
    return Job(after, {name: mean_seconds * rng.lognormvariate(-0.32, 0.8) for name in after})


def list_schedule(job: Job, agents: int) -> float:
    """The seconds of a scheduler that costs nothing, and always starts the oldest ready task."""
    waiting, children = {name: len(after) for name, after in job.after.items()}, defaultdict(list)
    for name, after in job.after.items():
        for parent in after:
            children[parent].append(name)
    now, running, ready = 0.0, [], deque(name for name, count in waiting.items() if not count)
    while ready or running:
        while ready and len(running) < agents:
            heapq.heappush(running, (now + job.seconds[ready[0]], ready.popleft()))
        now, name = heapq.heappop(running)
        for child in children[name]:
            waiting[child] -= 1
            if not waiting[child]:
                ready.append(child)
    return now
