"""Paths of one or two edges that have done well so far, and deserve to be drawn more often.

Two edges that help only together are rarely both drawn, so each alone looks useless. But the few
graphs that had both stand out. Drawing those paths more often gets each edge the evidence it needs.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from swarmlang.optimize.edge_space import EdgeSpace, Flags, Indices
from swarmlang.optimize.stages.edges.credit import Trial, advantages

MOST_PATHS = 50_000
PATHS_AT_ONCE = 3
LEAST_Z = 1.0

Path = tuple[int, ...]
"""Indices of edges."""


class Hunches:
    def __init__(self, space: EdgeSpace) -> None:
        self._space = space
        self._seen: dict[Path, list[float]] = {}
        self._promising: dict[Path, float] = {}
        self._squares = self._scores = 0.0

    def observe(self, trials: Sequence[Trial]) -> None:
        """Credits each path with the advantage of the node that it ends at."""
        space = self._space
        for trial, by_node in zip(trials, advantages(trials), strict=True):
            self._squares += sum(advantage**2 for advantage in by_node.values())
            self._scores += len(by_node)
            on = np.flatnonzero(trial.on & ~space.into_output)
            into = defaultdict(list)
            for edge, source, target in zip(
                on.tolist(), space.source[on].tolist(), space.target[on].tolist(), strict=True
            ):
                into[target].append((edge, source))
            for node, advantage in by_node.items():
                for last, middle in into.get(node, ()):
                    self._add((last,), advantage)
                    for first, _ in into.get(middle, ()):
                        self._add((first, last), advantage)

    def _add(self, path: Path, advantage: float) -> None:
        if path not in self._seen and len(self._seen) >= MOST_PATHS:
            return
        seen = self._seen.setdefault(path, [0.0, 0.0])
        seen[0] += advantage
        seen[1] += 1
        # The 2 keeps one lucky sighting from counting for much.
        z = seen[0] / (self._squares / self._scores * (seen[1] + 2) + 1e-12) ** 0.5
        if z > LEAST_Z:
            self._promising[path] = z
        else:
            self._promising.pop(path, None)

    def best(self, known: Flags) -> Indices:
        """The edges of the most promising paths that are not yet `known` to help."""
        ranked = heapq.nlargest(
            20 * PATHS_AT_ONCE, self._promising, key=self._promising.__getitem__
        )
        paths = [path for path in ranked if not all(known[edge] for edge in path)][:PATHS_AT_ONCE]
        return np.array([*dict.fromkeys(edge for path in paths for edge in path)], np.intp)
