"""`swarm optimize` beside DSPy's BootstrapFewShotWithRandomSearch, on one server and the same rows.

    python benchmarks/local/server.py &
    python benchmarks/optimizer/few_shot.py TRAIN.jsonl TEST.jsonl --url http://127.0.0.1:8080/v1

The rows have `text` and `label`, as SNIPS does. It needs `dspy`, and `swarm` on the PATH. DSPy
goes first; swarmlang then gets as many calls as DSPy paid for, and half as many. The target is
DSPy's score with the half.
"""

import argparse
import json
import random
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Literal
from urllib.request import urlopen

import dspy

INSTRUCTION = "Name the intent of the request."
TRAINING_ROWS = 120

SPEC = """
model small = openai("small", base_url = "{url}", temperature = 0)
type Intent = {options}
op Classify -> Intent {{
  system = "{instruction}"
  prompt = "{{{{ input.text }}}}"
}}
swarm Intents {{
  input text: text
  reader = Classify()
  output reader
}}
optimize Intents {{
  label label: Intent
  train = "train.jsonl"
  test = "few.jsonl"
  maximize = {{{{ output == label.label }}}}
}}
"""

Rows = list[dict[str, str]]


def calls_so_far(url: str) -> int:
    with urlopen(f"{url}/calls") as response:
        return int(response.read())


def with_dspy(
    train: Rows, test: Rows, url: str, candidates: int, adapter: str
) -> tuple[int, float]:
    """The calls that optimizing paid for, and the test score."""
    options = tuple(sorted({row["label"] for row in train}))
    fields = {"text": (str, dspy.InputField()), "label": (Literal[options], dspy.OutputField())}
    program = dspy.Predict(dspy.Signature(fields, INSTRUCTION))
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=True)
    # A name that DSPy knows to take a JSON schema, so that both sides get constrained replies.
    # For a name of the GPT-5 family, it refuses so few `max_tokens`.
    lm = dspy.LM(
        "openai/gpt-6-luna", "chat", api_base=url, api_key="none", temperature=0, max_tokens=40
    )
    dspy.configure(lm=lm, adapter=getattr(dspy, adapter)())

    def examples(rows: Rows) -> list[Any]:
        return [dspy.Example(**row).with_inputs("text") for row in rows]

    def metric(example: Any, prediction: Any, trace: Any = None) -> bool:
        return bool(example.label == prediction.label)

    optimizer = dspy.BootstrapFewShotWithRandomSearch(
        metric, num_candidate_programs=candidates, num_threads=16, max_errors=1000
    )
    quarter, before = len(train) // 4, calls_so_far(url)
    best = optimizer.compile(
        program, trainset=examples(train[quarter:]), valset=examples(train[:quarter])
    )
    paid = calls_so_far(url) - before
    scoring = dspy.Evaluate(devset=examples(test), metric=metric, num_threads=16, max_errors=1000)
    return paid, scoring(best).score / 100


def with_swarm(files: dict[str, Rows], url: str, budget: int, seed: int) -> tuple[int, float]:
    """Its own few test rows are paid for out of the budget too."""
    options = " | ".join(map(json.dumps, sorted({row["label"] for row in files["train"]})))
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in files.items():
            Path(folder, f"{name}.jsonl").write_text(
                "".join(json.dumps(row) + "\n" for row in rows)
            )
        Path(folder, "s.swarm").write_text(
            SPEC.format(url=url, options=options, instruction=INSTRUCTION)
        )

        def swarm(*words: str) -> Any:
            command = ["swarm", *words, "--json", f"--seed={seed}"]
            return json.loads(
                subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
            )

        paid = swarm("optimize", "s.swarm", f"--max-calls={budget}")["calls"]
        return paid, swarm("eval", "s.swarm", "--data=test.jsonl")["score"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--url", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--test-rows", type=int, default=100)
    parser.add_argument("--candidates", type=int, default=6)
    parser.add_argument("--adapter", choices=["JSONAdapter", "ChatAdapter"], default="JSONAdapter")
    arguments = parser.parse_args()
    pool, held_out = (
        list(map(json.loads, p.read_text().splitlines())) for p in (arguments.train, arguments.test)
    )
    pool = [row for row in pool if row not in held_out]
    for seed in range(arguments.seeds):
        rng = random.Random(seed)
        *train, few = rng.sample(pool, TRAINING_ROWS + 1)
        test = rng.sample(held_out, arguments.test_rows)
        paid, score = with_dspy(train, test, arguments.url, arguments.candidates, arguments.adapter)
        print(f"seed {seed}: DSPy scored {score:.2f} after {paid} calls", flush=True)
        for budget in (paid // 2, paid):
            files = {"train": train, "few": [few], "test": test}
            calls, score = with_swarm(files, arguments.url, budget, seed)
            print(
                f"seed {seed}: swarmlang scored {score:.2f} after {calls} of {budget} calls",
                flush=True,
            )


if __name__ == "__main__":
    main()
