"""One task with one seed: its compiled spec, its mock model, and the true score of any graph."""

import random
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

import swarmlang
from benchmarks.optimizer import tasks
from benchmarks.optimizer.in_process import evaluator_on
from swarmlang.api.rows import reader_for
from swarmlang.contracts import Provider, Reply, Request, Traits
from swarmlang.data.splits import Splits, split
from swarmlang.evaluate.evaluator import Evaluator
from swarmlang.ir.overlay import Edge
from swarmlang.ir.target import Stage
from swarmlang.optimize.edge_space import EdgeSpace
from swarmlang.optimize.job import optimize
from swarmlang.optimize.result import Optimization
from swarmlang.optimize.study import Study
from swarmlang.semantics.values import seed_of, to_text
from swarmlang.semantics.wiring import Graph, in_order

HERE = Path(__file__).parent

Order = list[tuple[int, list[int]]]
"""Each node with its sources, after all of them."""
Replier = Callable[[str, int, list[Any]], Any]
"""Gives a reply, from a node's name, the number of its call in the row, and what it heard."""


class Task(NamedTuple):
    spec: str
    settings: dict[str, Any]
    agents: type
    share: float
    """How much of the gap, from the first graph to the best known, must be closed."""


TASKS = {
    "liars": Task("panel", {"size": 14}, tasks.Liars, 0.75),
    "liars, 100 agents": Task("panel", {"size": 100}, tasks.Liars, 0.5),
    "liars, judged": Task("panel", {"size": 14, "judged": 1}, tasks.Liars, 0.75),
    "experts": Task("panel", {"size": 12}, tasks.Experts, 0.5),
    "composition": Task("boards", {}, tasks.Composition, 0.5),
    "key edge": Task("signed", {"size": 8}, tasks.KeyEdge, 0.75),
    "pair of edges": Task("signed", {"size": 8}, tasks.KeyPair, 0.75),
    "correlated voters": Task("voters", {}, tasks.CorrelatedVoters, 0.5),
    "mixed helpers": Task("signed", {"size": 8}, tasks.MixedHelpers, 0.5),
    "revisers": Task("drafts", {}, tasks.Revisers, 0.5),
    "liars, 24 agents": Task("panel", {"size": 24}, tasks.Liars, 0.75),
    "experts, 20 agents": Task("panel", {"size": 20}, tasks.Experts, 0.5),
    "composition, 4 chains": Task("boards", {"chains": [3, 4, 4, 5]}, tasks.Composition, 0.5),
    "key edge, 12 agents": Task("signed", {"size": 12}, tasks.KeyEdge, 0.75),
    "pair of edges, 6 agents": Task("signed", {"size": 6}, tasks.KeyPair, 0.75),
}
FAMILIES = [name for name in TASKS if "," not in name]
"""One task of each kind. The others change its size or its output."""
FIRST_SEED = 2000
"""Seeds from here on are for reported figures. Tune on lower ones."""


class World(Provider):
    """A task with one seed, which is also the mock model that its spec calls.

    A reply changes with the draw and with the prompt, as a real one would.
    """

    traits = Traits("the mock", identity=None)

    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.seed = task, seed
        self.loaded = swarmlang.load(HERE / f"{task.spec}.swarm", set=task.settings).loaded
        self.wiring, swarm = self.loaded.wiring, self.loaded.swarm
        self.names = [node.name for node in swarm.nodes]
        self._calls_model = [swarm.op(node).calls_model for node in range(len(swarm.nodes))]
        self.agents = task.agents(
            [n for n in self.names if n.startswith("agents")], random.Random(seed)
        )
        self._scores: dict[object, tuple[float, float]] = {}
        self._rows = 200 if task.spec == "boards" else 500 if len(self.names) > 50 else 2000

    def study(self) -> Study:
        evaluator, splits = self._job(None, None)
        return Study(evaluator, splits.train, splits.validation, self.seed)

    async def optimize(
        self, max_calls: int | None = None, stage: Stage | None = None
    ) -> Optimization:
        return await optimize(*self._job(max_calls, stage), self.seed)

    def _job(self, max_calls: int | None, stage: Stage | None) -> tuple[Evaluator, Splits]:
        target = self.loaded.target
        target = target.model_copy(update={"stages": (stage,)}) if stage else target
        splits = split(target, reader_for(self.loaded, target))
        return evaluator_on({"mock": self}, self.loaded, target, max_calls), splits

    async def complete(self, request: Request) -> Reply:
        prompt = request.messages[-1].text
        rng = random.Random(seed_of(*request.draw, prompt))
        row, _, board = prompt.partition(" ")
        heard = [board] if self.task.spec == "boards" else request.heard
        said = self.agents.reply(request.draw.node, tasks.question(int(row)), heard, rng)
        return Reply(to_text(said), "stop", len(prompt), 1, 0.0)

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0.0

    def likely_seconds(self, input_tokens: int, output_tokens: int) -> float:
        return 0.0

    def held_out(self, edges: Iterable[Edge], rows: int | None = None) -> tuple[float, float]:
        """Returns the score and the calls per row on fresh rows, which skip the runtime."""
        rows = rows or self._rows
        if (key := (tuple(sorted(edges)), rows)) not in self._scores:
            order, rng = self.in_order(self.wiring.graph(key[0])), random.Random(0)
            results = [self._row(order, tasks.question(10**6 + row), rng) for row in range(rows)]
            self._scores[key] = (
                fmean(score for score, _ in results),
                fmean(calls for _, calls in results),
            )
        return self._scores[key]

    def reaches_goal(self, edges: tuple[Edge, ...]) -> bool:
        """A tenth of the rows is enough to rule out a graph that is far short."""
        return (
            self.held_out(edges, self._rows // 10)[0] > self.goal - 0.07
            and self.held_out(edges)[0] >= self.goal
        )

    def _row(self, order: Order, asked: tasks.Question, rng: random.Random) -> tuple[float, int]:
        values, calls = self.run(
            order, lambda name, _, heard: self.agents.reply(name, asked, heard, rng)
        )
        output = values.get(self.loaded.swarm.output)
        return 0.0 if output is None else self.score(output, asked, rng), calls

    def in_order(self, graph: Graph) -> Order:
        return [(node, [feed.source for feed in graph[node]]) for node in in_order(graph)]

    def run(self, order: Order, reply: Replier) -> tuple[dict[int, list[Any]], int]:
        """Returns each node's values and the calls of one row. It stops at the runtime's limit."""
        values, calls = dict[int, list[Any]](), 0
        for node, sources in order:
            heard, name = [v for source in sources for v in values[source]], self.names[node]
            if not self._calls_model[node]:
                values[node] = ["." * 10] if name == "blank" else heard
            elif self.task.spec != "boards":
                values[node], calls = [reply(name, 0, heard)], calls + 1
            elif (calls := calls + len(heard)) > 2000:
                break
            else:
                values[node] = [reply(name, item, [board]) for item, board in enumerate(heard)]
        return values, calls

    def score(self, values: list[Any], asked: tasks.Question, rng: random.Random) -> float:
        """Returns the score of a row whose output has these values, or is a vote among them."""
        if self.task.spec == "boards":
            return tasks.best_board(values)
        if self.task.spec == "drafts":
            return values[0]
        letters = [tasks.letter_of(value) for value in values]
        return float(bool(letters) and tasks.plurality(letters, rng) == asked.answer)

    @cached_property
    def goal(self) -> float:
        """The score that a method must reach."""
        space = EdgeSpace(self.wiring)
        by_names = {
            (self.names[e.source], self.names[e.target]): e
            for e in space.edges(np.arange(len(space)))
        }
        known = [[by_names[pair] for pair in ideal] for ideal in self.agents.ideals]
        if not known:
            # No best graph is known by construction, so the best of many dense ones stands in.
            rng = np.random.default_rng(0)
            drawn = [
                space.edges(space.forward_edges((), rng) & (rng.random(len(space)) < 0.25))
                for _ in range(30)
            ]
            known = sorted(drawn, key=lambda edges: self.held_out(edges, 20)[0])[-2:]
        first = self.held_out(self.wiring.start_edges())[0]
        return first + self.task.share * (max(self.held_out(edges)[0] for edges in known) - first)
