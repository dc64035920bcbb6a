"""Scores the HumanEval example with a mock model, to measure the harness and the sandboxes.

    python benchmarks/sandbox/humaneval.py HumanEval.jsonl.gz

The mock gives each problem's reference solution, or a stub. No figure here is a model's.
"""

import gzip
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import swarmlang

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from tests.support.server import ChatServer  # noqa: E402

Problem = dict[str, str]
REPLIES: dict[str, Callable[[Problem], str]] = {
    "reference": lambda p: f"```python\n{p['prompt']}{p['canonical_solution']}```",
    "reference, body only": lambda p: p["canonical_solution"],
    "stub": lambda p: f"```python\n{p['prompt']}    pass\n```",
}


def measure(data: Path, problems: list[Problem], sandbox: str, replies: str) -> None:
    with ChatServer() as server, tempfile.TemporaryDirectory() as folder:
        server.answer = lambda call: REPLIES[replies](
            next(p for p in problems if p["prompt"].strip() in call.prompt)
        )
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="none")
        # A copy, so that it starts with no cache and no lock file.
        copy = shutil.copy(ROOT / "examples/humaneval/humaneval.swarm", folder)
        started = time.perf_counter()
        result = swarmlang.load(copy, set={"sandbox": sandbox}).evaluate(data=data)
        seconds = time.perf_counter() - started
    runs = result.runs
    passed, rewritten = sum(run.score for run in runs), sum(run.calls > 1 for run in runs)
    print(
        f"{sandbox:<11}{replies:<22}{passed:>4.0f} of {len(runs)} pass, "
        f"{rewritten} rewritten, {result.failed} stopped, {seconds:.0f} s"
    )
    for run in [run for run in runs if run.error][:5]:
        print(f"    {run.example.place}: {run.error}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    data = Path(sys.argv[1]).resolve()
    with gzip.open(data, "rt", encoding="utf-8") as file:
        problems = [json.loads(line) for line in file]
    for sandbox in ("bubblewrap", "monty"):
        for replies in REPLIES:
            measure(data, problems, sandbox, replies)


if __name__ == "__main__":
    main()
