"""GPTSwarm's rule for HumanEval: each node keeps the demonstrations that help it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from swarmlang.contracts import RejectedError
from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, OutageError
from swarmlang.evaluate.evaluator import Scorer
from swarmlang.evaluate.statistics import Scale
from swarmlang.ir.overlay import Demonstration
from swarmlang.ir.target import OnlineDemosStage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.demonstrations import demonstrations_in, successes
from swarmlang.optimize.study import Candidate, RowRun, Stage, Study
from swarmlang.runtime.concurrency import gather
from swarmlang.semantics.fitting import fits
from swarmlang.semantics.values import Value


class _Online:
    def __init__(self, study: Study, stage: OnlineDemosStage, current: Candidate) -> None:
        self.study, self.stage, self.current = study, stage, current
        self.signal = Scorer(stage.signal, study.evaluator) if stage.signal else None
        takes = stage.signal_takes
        nodes = study.tunable_nodes(current)
        self.nodes = [
            node for node in nodes if not takes or fits(study.swarm.op(node).result, takes)
        ]
        self.latest: dict[int, deque[RowRun]] = defaultdict(lambda: deque(maxlen=stage.window))
        self._signal_scale = Scale()

    @property
    def _scale(self) -> Scale:
        """The range of whichever is in use, the signal or the score."""
        return self._signal_scale if self.signal else self.study.scale

    async def update(self, node: int, runs: list[RowRun], number: int) -> None:
        """Old demonstrations against old plus new successes, on the node's latest inputs."""
        name = self.study.runner.names[node]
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
            self.study.rng("online", name, number).sample(
                range(len(pool)), min(len(pool), self.stage.keep)
            )
        )
        rival = self.current.tuned(
            "online_demos", {name: {"demonstrations": tuple(pool[i] for i in kept)}}
        )
        lead = await self._merit(node, rival) - await self._merit(node, self.current)
        if self._scale.share(lead) > 0:
            self.current = rival

    async def _successes(self, node: int, runs: list[RowRun]) -> list[Demonstration]:
        if self.signal:
            with self.study.budget.step():
                scores = await gather(
                    self._signal(run.outcome.results[node].values, run.example) for run in runs
                )
            runs = [run._replace(score=score) for run, score in zip(runs, scores, strict=True)]
            self._signal_scale = self._signal_scale.including([0.0, *scores])
        good = successes(runs, self._scale)
        # Where a node made several calls, it is not known which of them earned the score.
        found = (demonstrations_in(self.study, node, run) for run in good)
        return [calls[0] for calls in found if len(calls) == 1]

    async def _merit(self, node: int, candidate: Candidate) -> float:
        study, latest = self.study, self.latest[node]
        if not self.signal:
            return (await study.measure(candidate, [run.example for run in latest])).score
        with study.budget.step():
            return fmean(await gather(self._again(node, candidate, run) for run in latest))

    async def _again(self, node: int, candidate: Candidate, run: RowRun) -> float:
        """The signal for one node run alone, on the inputs that it had in `run`."""
        runner, name = self.study.runner, self.study.runner.names[node]
        state = runner.state(run.example.row, self.study.seed)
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
            await self.signal(example, self.study.seed, {"output": value}) for value in values
        ]
        return fmean([0.0 if isinstance(score, str) else score for score in scores] or [0.0])


@dataclass
class OnlineDemos(Stage):
    settings: OnlineDemosStage
    name = "online_demos"

    def estimate(self, outline: Outline) -> Effort:
        stage = self.settings
        steps = stage.passes * outline.train_rows // stage.every
        return Effort(steps * (stage.every + 2 * stage.window), steps, stage.keep)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        stage = self.settings
        online = _Online(study, stage, current)
        if not online.nodes:
            study.progress.note("online_demos: no node can be tuned whose type fits the signal")
            return []
        rows = [row for turn in range(stage.passes) for row in study.shuffled(f"online {turn}")]
        study.progress.begin("online_demos")
        with suppress(BudgetError):
            for number, start in enumerate(range(0, len(rows), stage.every), 1):
                runs = await study.run(online.current, rows[start : start + stage.every])
                study.record("online_demos", number, fmean(run.score for run in runs))
                for node in online.nodes:
                    await online.update(node, runs, number)
        return [online.current]
