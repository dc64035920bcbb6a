"""Runs one of AgentOpt's selectors on a table. It runs in a Python that has `agentopt-py`.

It reads `{method, seed, sizes, scores, usd}` from standard input, and prints the combination that
was chosen and the cost of the distinct cells that were run.
"""

import contextlib
import io
import json
import sys
from typing import Any

from agentopt import ModelSelector


def main() -> None:
    job = json.load(sys.stdin)
    bought: dict[tuple[int, ...], float] = {}

    class Agent:
        def __init__(self, models: dict[str, str]) -> None:
            self.options = [int(option) for option in models.values()]

        def run(self, row: int) -> Any:
            score, usd = job["scores"], job["usd"]
            for index in (*self.options, row):
                score, usd = score[index], usd[index]
            bought[*self.options, row] = usd
            return score

    seeded = {"seed": job["seed"]} if job["method"] in ("random", "hill_climbing") else {}
    with contextlib.redirect_stdout(io.StringIO()):
        selector = ModelSelector(
            agent=Agent,
            models={f"role{n}": list(map(str, range(size))) for n, size in enumerate(job["sizes"])},
            eval_fn=lambda _, score: score,
            dataset=[(row, "") for row in range(job["rows"])],
            method=job["method"],
            **seeded,
        )
        best = selector.select_best().get_best_combo()
    print(json.dumps([[int(option) for option in best.values()], sum(bought.values())]))


if __name__ == "__main__":
    main()
