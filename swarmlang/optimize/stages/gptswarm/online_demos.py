"""GPTSwarm's rule for HumanEval: each node keeps the demonstrations that help it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from swarmlang.contracts import RejectedError
from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, OutageError
from swarmlang.evaluate.evaluator import Scorer
from swarmlang.evaluate.statistics import Scale
from swarmlang.ir.overlay import Demonstration
from swarmlang.ir.target import OnlineDemosStage
from swarmlang.optimize.demonstrations import Run, demonstrations_in, run_rows, successes
from swarmlang.optimize.study import Candidate, Search
from swarmlang.optimize.tunable import tunable_nodes
from swarmlang.runtime.concurrency import gather
from swarmlang.semantics.fitting import fits
from swarmlang.semantics.values import Value


class _Online:
    def __init__(self, search: Search, stage: OnlineDemosStage, current: Candidate) -> None:
        self.search, self.stage, self.current = search, stage, current
        self.signal = Scorer(stage.signal, search.evaluator) if stage.signal else None
        takes = stage.signal_takes
        nodes = tunable_nodes(search, current.overlay)
        self.nodes = [
            node for node in nodes if not takes or fits(search.swarm.op(node).result, takes)
        ]
        self.latest: dict[int, deque[Run]] = defaultdict(lambda: deque(maxlen=stage.window))
        self._signal_scale = Scale()

    @property
    def _scale(self) -> Scale:
        """The range of whichever is in use, the signal or the score."""
        return self._signal_scale if self.signal else self.search.scale

    async def update(self, node: int, runs: list[Run], number: int) -> None:
        """Old demonstrations against old plus new successes, on the node's latest inputs."""
        name = self.search.runner.names[node]
        ran = [
            run
            for run in runs
            if node in run.outcome.results and run.outcome.results[node].exchanges
        ]
        self.latest[node].extend(ran)
        old = self.current.tuning(name).demonstrations
        new = [found for found in await self._successes(node, ran) if found not in old]
        if not new:
            return
        pool = [*old, *new]
        kept = sorted(
            self.search.rng("online", name, number).sample(
                range(len(pool)), min(len(pool), self.stage.keep)
            )
        )
        rival = self.current.tuned(
            "online_demos", {name: {"demonstrations": tuple(pool[i] for i in kept)}}
        )
        lead = await self._merit(node, rival) - await self._merit(node, self.current)
        if self._scale.share(lead) > 0:
            self.current = rival

    async def _successes(self, node: int, runs: list[Run]) -> list[Demonstration]:
        if self.signal:
            with self.search.budget.step():
                scores = await gather(
                    self._signal(run.outcome.results[node].values, run.example) for run in runs
                )
            runs = [run._replace(score=score) for run, score in zip(runs, scores, strict=True)]
            self._signal_scale = self._signal_scale.including([0.0, *scores])
        good = successes(runs, self._scale)
        # Where a node made several calls, it is not known which of them earned the score.
        found = (demonstrations_in(self.search, node, run) for run in good)
        return [calls[0] for calls in found if len(calls) == 1]

    async def _merit(self, node: int, candidate: Candidate) -> float:
        search, latest = self.search, self.latest[node]
        if not self.signal:
            return (await search.measure(candidate.overlay, [run.example for run in latest])).score
        with search.budget.step():
            return fmean(await gather(self._again(node, candidate, run) for run in latest))

    async def _again(self, node: int, candidate: Candidate, run: Run) -> float:
        """The signal for one node run alone, on the inputs that it had in `run`."""
        runner, name = self.search.runner, self.search.runner.names[node]
        state = runner.state(run.example.row, self.search.seed)
        received = run.outcome.results[node].received
        result = await runner.ops[node].run(name, received, state, candidate.overlay.tunings)
        if isinstance(result.error, OutageError) and not isinstance(result.error, RejectedError):
            raise result.error
        if result.error:
            return 0.0
        return await self._signal(result.values, run.example)

    async def _signal(self, values: Sequence[Value], example: Example) -> float:
        assert self.signal
        scores = [
            await self.signal(example, self.search.seed, {"output": value}) for value in values
        ]
        return fmean([0.0 if isinstance(score, str) else score for score in scores] or [0.0])


async def run(search: Search, stage: OnlineDemosStage, current: Candidate) -> list[Candidate]:
    online = _Online(search, stage, current)
    if not online.nodes:
        search.progress.note("online_demos: no node can be tuned whose type fits the signal")
        return []
    rows = [row for turn in range(stage.passes) for row in search.shuffled(f"online {turn}")]
    search.progress.begin("online_demos")
    with suppress(BudgetError):
        for number, start in enumerate(range(0, len(rows), stage.every), 1):
            runs = await run_rows(search, online.current.overlay, rows[start : start + stage.every])
            search.record("online_demos", number, fmean(run.score for run in runs))
            for node in online.nodes:
                await online.update(node, runs, number)
    return [online.current]
