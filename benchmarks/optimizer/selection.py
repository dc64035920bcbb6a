"""How often a job keeps a dearer graph: where that graph is no better, and where it is.

python -m benchmarks.optimizer.selection [FIRST_SEED SEEDS]

The models are mocks whose errors are independent, so each graph's true score is known.
"""

import asyncio
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import swarmlang
from benchmarks.optimizer.in_process import evaluator_on
from swarmlang import Provider
from swarmlang.api.loading import Loaded
from swarmlang.contracts import Reply, Request, Row, Traits
from swarmlang.data.examples import Example
from swarmlang.data.splits import Splits
from swarmlang.optimize.job import optimize
from swarmlang.semantics.values import seed_of

SPEC = """
import std.decide
type Letter = "A" | "B" | "C" | "D"
op Answer -> Letter {{ gather heard: Letter\n prompt = "{{{{ input.n }}}} {{{{ heard | join }}}}" }}
swarm Quiz {{ input n: int\n {body} }}
optimize Quiz {{
  label answer: Letter
  maximize = {{{{ output == label.answer }}}}
  stages = [{stage}]
}}
"""
VOTE = "vote = decide.Majority()\nagents ~> vote\noutput vote"
VALIDATION_ROWS = (30, 100)


class Case(NamedTuple):
    accuracies: tuple[float, ...]
    """One for each model, from cheap to dear."""
    body: str
    stage: str
    taught: float = 0
    """What demonstrations add to a model's accuracy."""


def _choice(*accuracies: float) -> Case:
    models = ", ".join(f"m{number}" for number in range(len(accuracies)))
    return Case(accuracies, f"agent = Answer(model = choose({models}))\noutput agent", "models()")


def _demos(gain: float) -> Case:
    return Case((0.7,), "agent = Answer()\noutput agent", "demos()", gain)


CASES = {
    "no better: a dearer model": _choice(0.7, 0.7),
    "no better: four dearer models": _choice(0.7, 0.7, 0.7, 0.7, 0.7),
    "no better: demonstrations": _demos(0),
    "no better: advisers": Case(
        (0.7,),
        "agents = 3 * Answer()\nlast = Answer()\nagents ~> last prior 0.4\noutput last",
        "edges(steps = 16)",
    ),
    "better by 0.1: a dearer model": _choice(0.7, 0.8),
    "better by 0.2: a dearer model": _choice(0.7, 0.9),
    "better by 0.4: a dearer model": _choice(0.5, 0.9),
    "better by 0.2: demonstrations": _demos(0.2),
    "better by 0.1: three voters among four liars": Case(
        (0.0, 0.84),
        f"agents = [Answer(model = m) for m in [m1, m0, m0, m1, m0, m1, m0]]\n{VOTE}",
        "edges(steps = 48)",
    ),
}


class Mock(Provider):
    """Right by chance, anew for each model and prompt. Each model costs five times the last."""

    traits = Traits("the mock", identity=None)

    def __init__(self, case: Case, number: int) -> None:
        self.case, self.number = case, number

    async def complete(self, request: Request) -> Reply:
        texts = [message.text for message in request.messages]
        rng = random.Random(seed_of(*request.draw, self.number, *texts))
        accuracy = self.case.accuracies[self.number] + self.case.taught * (len(texts) > 2)
        off_by = 0 if rng.random() < accuracy else rng.randint(1, 3)
        letter, tokens = "ABCD"[(int(texts[-1].split()[0]) + off_by) % 4], 10 * len(texts)
        return Reply(letter, "stop", tokens, 1, self.price(tokens, 1))

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 5.0**self.number * (input_tokens + output_tokens) / 1e6


def load(case: Case) -> Loaded:
    models = "".join(f"model m{n} = simulated()\n" for n in range(len(case.accuracies)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "quiz.swarm")
        path.write_text(SPEC.format(body=case.body, stage=case.stage) + models)
        return swarmlang.load(path).loaded


async def keeps_dearer(case: Case, loaded: Loaded, validation_rows: int, seed: int) -> bool:
    """Whether the job chose anything but one plain call. The test rows have no say, so few do."""
    rows = [
        Example(Row.of({"n": n}), {"answer": "ABCD"[n % 4]}, f"row {n}")
        for n in range(4 * validation_rows + 4)
    ]
    splits = Splits(rows[4 + validation_rows :], rows[4 : 4 + validation_rows], rows[:4])
    models = {f"m{number}": Mock(case, number) for number in range(len(case.accuracies))}
    result = await optimize(evaluator_on(models, loaded, loaded.target), splits, seed)
    return bool(result.kept.overlay.tunings) or result.test["optimized"].calls_per_row > 1


async def main(seeds: Sequence[int]) -> None:
    print(f"Of {len(seeds)} seeds, those that kept a dearer graph, by validation rows")
    for name, case in CASES.items():
        loaded, cells = load(case), []
        for rows in VALIDATION_ROWS:
            kept = [await keeps_dearer(case, loaded, rows, seed) for seed in seeds]
            cells.append(f"{sum(kept)} with {rows}")
        print(f"{name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:] or (100, 40))
    asyncio.run(main(range(first, first + count)))
