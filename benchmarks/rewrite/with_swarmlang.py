"""A whole `optimize` job with `rewrite()`, and then `evaluate` on the fresh rows."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import swarmlang
from benchmarks.rewrite.meter import Meter
from benchmarks.rewrite.tasks import Task
from swarmlang.contracts import Progress

SPEC = """
model task = openai("task", base_url = "{url}", temperature = 0, timeout = 3600)
type Label = {options}
op Classify -> Label {{
  model = task
  system = "{instruction}"
  prompt = "{{{{ input.text }}}}"
}}
swarm Reader {{
  input text: text
  reader = Classify()
  output reader
}}
optimize Reader {{
  label label: Label
  train = "train.jsonl"
  validate = "validation.jsonl"
  test = "test.jsonl"
  maximize = {{{{ output == label.label }}}}
  stages = [rewrite(model = openai("writer", base_url = "{url}", timeout = 3600){settings})]
}}
"""


def with_swarmlang(
    meter: Meter, job: str, task: Task, budget: int, seed: int, settings: str
) -> tuple[float, Counter[str]]:
    """The score and the bill. A job must have a test row, so it gives up one to train on."""
    options = " | ".join(map(json.dumps, task.options))
    files = {"train": task.train[1:], "test": task.train[:1], "validation": task.validation}
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in files.items():
            lines = "".join(json.dumps(row) + "\n" for row in rows)
            Path(folder, f"{name}.jsonl").write_text(lines)
        (path := Path(folder, "s.swarm")).write_text(
            SPEC.format(
                url=meter.url(job), options=options, instruction=task.instruction, settings=settings
            )
        )
        spec = swarmlang.load(path, seed=seed, progress=Progress())
        spec.using(max_calls=budget).optimize()
        bill = meter.bills[job].copy()
        return spec.evaluate(task.fresh).score, bill
