"""What the prompt stages share: runs of rows, and the demonstrations in them."""

from collections.abc import Sequence
from typing import NamedTuple

from swarmlang.data.examples import Example
from swarmlang.evaluate.statistics import Scale
from swarmlang.ir.overlay import Demonstration, Overlay, ShownCall
from swarmlang.optimize.study import Search
from swarmlang.runtime.results import Outcome

MAX_DEMONSTRATION_CHARACTERS = 8_000


class Run(NamedTuple):
    example: Example
    outcome: Outcome
    score: float


async def run_rows(search: Search, overlay: Overlay, rows: Sequence[Example]) -> list[Run]:
    """Like `Search.measure`, but it keeps what every node did."""
    plan, evaluator = search.runner.plan(overlay), search.evaluator

    graded: list[float] = []

    async def run_one(example: Example) -> Run:
        outcome = await evaluator.run(plan, example, search.seed)
        score, error = await evaluator.grade(outcome, example, search.seed)
        if error is None:
            graded.append(score)
        return Run(example, outcome, score)

    with search.budget.step():
        runs = await evaluator.map(run_one, rows)
    search.scale = search.scale.including(graded)
    return runs


def successes(runs: Sequence[Run], scale: Scale) -> list[Run]:
    """The runs in the top quarter of the scores seen, if those beat the lowest and a failure."""
    floor = max(scale.on_failure, scale.ends[0])
    scores = sorted(run.score for run in runs if run.score > floor)
    return [run for run in runs if scores and run.score >= scores[len(scores) * 3 // 4]]


def demonstrations_in(
    search: Search, node: int, run: Run, tool_results: bool = False
) -> list[Demonstration]:
    """A node's valid exchanges on one row. Images can't be kept in a lock file.

    A node with tools is shown only whole uses of them: an answer alone would teach it to guess.
    """
    found, result, example = [], run.outcome.results.get(node), run.example
    for exchange in result.exchanges if result else ():
        uses, prompt = [use for turn in exchange.turns for use in turn], exchange.messages[-1]
        clean = tool_results and uses and not any(use.images or use.warnings for use in uses)
        if exchange.valid and not prompt.images and (clean or not search.swarm.op(node).has_tools):
            calls = [ShownCall(tool=u.name, arguments=u.arguments, result=u.text) for u in uses]
            found.append(
                Demonstration(
                    row=example.row.public_key(search.swarm.private_inputs),
                    prompt=prompt.text,
                    calls=tuple(calls),
                    reply=exchange.value,
                )
            )
    return [shown for shown in found if size_of(shown) <= MAX_DEMONSTRATION_CHARACTERS]


def size_of(demonstration: Demonstration) -> int:
    calls = sum(len(str(call.arguments)) + len(call.result) for call in demonstration.calls)
    return len(demonstration.prompt) + calls + len(str(demonstration.reply))
