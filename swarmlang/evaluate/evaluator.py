"""Runs rows through a graph and scores them. Labels go to the score, and never to the swarm."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from swarmlang.contracts import Progress, Simulated
from swarmlang.data.examples import Example
from swarmlang.diagnostics import OutageError, SwarmError
from swarmlang.evaluate.statistics import Scale
from swarmlang.evaluate.summary import Scored, limit_traces
from swarmlang.ir.graph import Swarm
from swarmlang.ir.overlay import Overlay
from swarmlang.ir.target import Target
from swarmlang.runtime.results import Outcome
from swarmlang.runtime.scheduler import Memo, Plan, Runner
from swarmlang.runtime.concurrency import for_each
from swarmlang.semantics.privacy import privacy_of
from swarmlang.semantics.reading import as_template, templates_of, variables_of
from swarmlang.semantics.values import Inputs, Value, shorten
from swarmlang.semantics.wiring import Wiring
from swarmlang.usercode import takes_input

Result = TypeVar("Result")
_WARNINGS_SHOWN = 5
_COSTS = ("calls", "usd", "seconds")


class Scorer:
    """A small graph that turns an output into one number."""

    def __init__(self, graph: Swarm, runner: Runner, progress: Progress) -> None:
        self._progress, self._said = progress, set[str]()
        self.runner = Runner(Wiring(graph), runner.gateway, runner.folder, runner.max_calls_per_row)
        self.plan = self.runner.plan(Overlay(edges=self.runner.wiring.start_edges()))
        read = {
            name for op in graph.ops for text in templates_of(op) for name in variables_of(text)
        }
        self.costs = [name for name in _COSTS if name in read]
        self.is_free = graph.is_free

    async def __call__(
        self, example: Example, seed: int, variables: dict[str, Value]
    ) -> float | str:
        """The score, or why there is none."""
        outcome = await self.runner.run(self.plan, self.runner.state(example.row, seed, variables))
        if isinstance(outcome.error, OutageError):
            raise outcome.error
        if outcome.error:
            return outcome.error.message
        for warning in outcome.warnings if len(self._said) < _WARNINGS_SHOWN else ():
            if warning not in self._said:
                self._said.add(warning)
                self._progress.note(f"{example.place}: {warning}")
        if not isinstance(outcome.output, int | float):
            found = shorten(outcome.output)
            raise SwarmError(f"{example.place}: a score is a number or a bool, and this is {found}")
        return float(outcome.output)


class Evaluator:
    def __init__(self, runner: Runner, target: Target, progress: Progress) -> None:
        self.runner, self.target, self.progress = runner, target, progress
        self.scorer = Scorer(target.score, runner, progress)
        self.on_failure = target.on_failure or 0.0
        self.privacy = privacy_of(runner.wiring, target.score, partial(takes_input, runner.folder))
        self.scale = Scale(self.on_failure)
        """The score's range before any row is scored."""
        gateway = runner.gateway
        self._simulated = [
            model for model in gateway.models.values() if isinstance(model, Simulated)
        ]
        if "usd" in self.scorer.costs:
            gateway.need_prices("a score that reads `usd`")
        if target.subject_to and "usd" in variables_of(as_template(target.subject_to.code)):
            gateway.need_prices("`subject_to`")

    async def run(
        self, plan: Plan, example: Example, seed: int, memo: Memo | None = None
    ) -> Outcome:
        """An outage says nothing of the graph, so it stops the job and is never scored."""
        for model in self._simulated:
            model.tell(example.row, example.labels)
        outcome = await self.runner.run(plan, self.runner.state(example.row, seed), memo)
        if isinstance(outcome.error, OutageError):
            raise outcome.error
        return outcome

    async def grade(
        self, outcome: Outcome, example: Example, seed: int
    ) -> tuple[float, str | None]:
        """The score of an outcome, and why it is `on_failure` where it is."""
        if outcome.error:
            return self.on_failure, outcome.error.message
        return await self.grade_value(outcome.output, outcome, example, seed)

    async def grade_value(
        self, output: Value, outcome: Outcome, example: Example, seed: int
    ) -> tuple[float, str | None]:
        """The score that `outcome` would have with this output."""
        variables = {"output": output, "label": Inputs(example.labels)}
        for name in self.scorer.costs:
            variables[name] = getattr(outcome, name)
        score = await self.scorer(example, seed, variables)
        if isinstance(score, str):
            return self.on_failure, score
        if score < 0 and self.target.on_failure is None:
            raise SwarmError(
                f"{example.place}: the score is {score:g}, so a failed row, at 0, would beat it",
                "state the score of a row that fails in the `optimize` block: on_failure = ...",
            )
        return score, None

    async def scored(self, outcome: Outcome, example: Example, seed: int) -> Scored:
        score, error = await self.grade(outcome, example, seed)
        costs = (outcome.calls, outcome.usd, outcome.tokens, outcome.seconds)
        return Scored(example, score, outcome.output, error, *costs, outcome.warnings)

    async def score(self, plan: Plan, example: Example, seed: int, trace: bool = True) -> Scored:
        outcome = await self.run(plan, example, seed)
        scored = await self.scored(outcome, example, seed)
        return scored._replace(trace=outcome) if trace else scored

    async def score_all(self, plan: Plan, examples: Sequence[Example], seed: int) -> list[Scored]:
        """With no traces: the search scores many passes that no report shows."""
        return await self.map(partial(self.score, plan, seed=seed, trace=False), examples)

    async def map(
        self, work: Callable[[Example], Awaitable[Result]], examples: Sequence[Example]
    ) -> list[Result]:
        """Works on enough rows at once to keep the models busy, and returns results in order."""
        results: dict[int, Any] = {}
        traced: list[int] = []

        async def work_on(index: int) -> None:
            found = results[index] = await work(examples[index])
            if isinstance(found, Scored) and found.trace:
                traced.append(index)
                limit_traces(results, traced)
            self.progress.advance()

        width = min(len(examples), 2 * self.runner.gateway.concurrency)
        await for_each(range(len(examples)), work_on, width)
        return [results[index] for index in range(len(examples))]


def check_scorable(runs: Sequence[Scored]) -> None:
    """A score that fails on every output is a mistake in the spec, not a result of zero."""
    with_output = [run for run in runs if run.output is not None]
    if with_output and all(run.error for run in with_output):
        first = with_output[0]
        raise SwarmError(f"the score failed on every row; at {first.example.place}: {first.error}")
