"""The worker of a search for a short tour. Its score is measured, so no model can flatter it."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from swarmlang import Context

PATIENCE = 12
"""How many tries in a row may fail before a line of work ends."""


@cache
def world(cities: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The cities' places, their distances, and a length that no tour can beat."""
    places = np.random.default_rng(cities).integers(0, 1000, (cities, 2))
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    return places, distances, minimum_spanning_tree(distances).sum()


def length(tour: np.ndarray | list[int], distances: np.ndarray) -> float:
    return distances[tour, np.roll(tour, -1)].sum()


def untangled(tour: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Reverses whichever stretch saves most, until none saves anything (2-opt)."""
    while True:
        following = np.roll(tour, -1)
        legs = distances[tour, following]
        swapped = distances[tour][:, tour] + distances[following][:, following]
        saving = np.triu(legs[:, None] + legs - swapped, 2)
        i, j = np.unravel_index(saving.argmax(), saving.shape)
        if saving[i, j] < 1e-6:
            return tour
        tour[i + 1 : j + 1] = tour[j:i:-1].copy()


def improve(job: dict, input: dict, ctx: Context, reply: Sequence[int] = ()) -> dict:
    """A task's `about` counts the tries that failed before it, and its input is the tour."""
    cities, task = input["cities"], job["task"]
    places, distances, bound = world(cities)
    if job["inputs"]:
        old = [int(city) for city in re.findall(r"(\d+) \(", job["inputs"][0])]
        advised = {old.index(city) for city in reply if city in old}
        a, b, c = sorted(advised if len(advised) == 3 else ctx.rng.sample(range(cities), 3))
        new = untangled(np.array(old[:a] + old[b:c] + old[a:b] + old[c:]), distances)
        is_better = length(new, distances) < length(old, distances) - 1e-6
        tour = new if is_better else np.array(old)
    else:
        tour, is_better = (
            untangled(np.array(ctx.rng.sample(range(cities), cities)), distances),
            True,
        )
    failures = 0 if is_better else int(task["about"]) + 1
    # A success is followed up twice, and a failure is tried again.
    tries = 2 if is_better else int(failures < PATIENCE)
    return {
        "result": ", ".join(
            f"{city} ({x}, {y})" for city, (x, y) in zip(tour, places[tour].tolist(), strict=True)
        ),
        "score": float(bound / length(tour, distances)),
        "spawn": [
            {"id": f"{ctx.rng.getrandbits(48):012x}", "about": str(failures), "after": [task["id"]]}
            for _ in range(tries)
        ],
    }
