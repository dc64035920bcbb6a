"""Many labels: `swarm optimize` beside scikit-learn, tracer-llm and DSPy, on rows that none saw.

    python -m benchmarks.labels classifier TRAIN.csv TEST.csv
    python -m benchmarks.labels cascade TRAIN.csv TEST.csv
    python benchmarks/local/server.py 8080 HuggingFaceTB/SmolLM2-135M-Instruct &
    python -m benchmarks.labels few-shot TRAIN.csv TEST.csv --url http://127.0.0.1:8080/v1

The files have the columns `text` and `intent`, as CLINC150 does. `cascade` needs `tracer-llm`, and
`few-shot` needs `dspy`. Every side gets the same vectors, from the default embedder.
"""

import argparse
import csv
import json
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any, Literal

import numpy as np

import swarmlang
from swarmlang.runtime.embedding import embed

Rows = list[dict[str, str]]

INSTRUCTION = "Name the intent of the request."
SPEC = """
import std.decide
import std.learn
type Intent = {options}
op Ask -> Intent {{
  model = {model}
  system = "{instruction}"
  prompt = "{{{{ input.text }}}}"
}}
op Pick -> Intent {{
  gather likely: Intent
  model = {model}
  system = "{instruction}"
  prompt = "{{{{ input.text }}}}"
  options = {{{{ likely }}}}
}}
swarm Intents {{
  input text: text
  {body}
}}
optimize Intents {{
  label intent: Intent
  train = "train.jsonl"
  test = "test.jsonl"
  maximize = {{{{ output == label.intent }}}}
  {settings}
}}
"""
GUESS = "guess = learn.Classify[Intent]()\n"
CASCADE = GUESS + "ask = Ask()\nvote = decide.Cascade()\nguess ~> vote\nask ~> vote\noutput vote"
TEACHER = "simulated(truth = {{ label.intent }}, accuracy = 1)"


def column(rows: Rows, name: str) -> list[str]:
    return [row[name] for row in rows]


def write_rows(name: str, rows: Sequence[dict[str, str]]) -> None:
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def optimized(train: Rows, test: Rows, body: str, settings: str = "", model: str = TEACHER) -> Any:
    """Runs a job with no lock file before it. `test` is used once, after the graph is chosen."""
    write_rows("train.jsonl", train)
    write_rows("test.jsonl", test)
    options = " | ".join(map(json.dumps, sorted({*column(train + test, "intent")})))
    parts = {"body": body, "settings": settings, "model": model, "instruction": INSTRUCTION}
    Path("s.swarm").write_text(SPEC.format(options=options, **parts))
    for lock in Path().glob("*.lock"):
        lock.unlink()
    return swarmlang.load("s.swarm").optimize()


def classifier(train: Rows, test: Rows, arguments: argparse.Namespace) -> None:
    from sklearn.linear_model import LogisticRegression

    vectors, fresh = embed(column(train, "text")), embed(column(test, "text"))
    for count in (len(train), len(train) // 5):
        began = time.process_time()
        score = optimized(train[:count], test, GUESS + "output guess").test["optimized"].score
        print(f"{count} rows: swarmlang {score:.3f} in {time.process_time() - began:.0f} s of CPU")
        for strength in (1, 10, 100, 1000):
            peer = LogisticRegression(C=strength, max_iter=1000)
            peer.fit(vectors[:count], column(train[:count], "intent"))
            print(f"  scikit-learn, C={strength}: {peer.score(fresh, column(test, 'intent')):.3f}")


def cascade(train: Rows, test: Rows, arguments: argparse.Namespace) -> None:
    """The teacher is simulated: it gives each row the data set's own label."""
    import tracer

    vectors, fresh = embed(column(train, "text")), embed(column(test, "text"))
    write_rows("traces.jsonl", [{"input": r["text"], "teacher": r["intent"]} for r in train])
    for target in arguments.targets:
        config = tracer.FitConfig(target, (target,), verbose=False, skip_candidates=arguments.skip)
        tracer.fit("traces.jsonl", ".tracer", vectors, config)
        try:
            router = tracer.load_router(".tracer")
        except ValueError:
            print(f"target {target}: tracer-llm deploys nothing, and so sends every row")
            agreement = target
        else:
            found = router.predict_batch(fresh)
            handled = np.array(found["handled"])
            right = np.array(found["labels"]) == np.array(column(test, "intent"))
            agreement = float((right | ~handled).mean())
            print(f"{target}: tracer-llm agrees {agreement:.3f}, sends {1 - handled.mean():.3f}")
        goal = f"as_good_as = {agreement:.4f}\ntolerance = 0"
        found = optimized(train, test, CASCADE, goal).test["optimized"]
        print(f"  swarmlang agrees {found.score:.3f}, sends {found.calls_per_row:.3f}")


def few_shot(train: Rows, test: Rows, arguments: argparse.Namespace) -> None:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import dspy

    options, test = tuple(sorted({*column(train, "intent")})), test[: arguments.test_rows]
    fields = {"text": (str, dspy.InputField()), "intent": (Literal[options], dspy.OutputField())}
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=True)
    # A name that DSPy knows to take a JSON schema, so that both sides get constrained replies.
    settings = {"api_base": arguments.url, "api_key": "none", "temperature": 0, "max_tokens": 40}
    dspy.configure(lm=dspy.LM("openai/gpt-6-luna", "chat", **settings), adapter=dspy.JSONAdapter())
    examples = [dspy.Example(**row).with_inputs("text") for row in train]
    # DSPy puts the field's name before each text. Without it, both sides have the same vectors.
    vectors = dspy.Embedder(
        lambda texts: embed([t.removeprefix("text: ") for t in texts]), caching=False
    )
    optimizer = dspy.KNNFewShot(4, examples, vectors, max_bootstrapped_demos=0, max_labeled_demos=4)
    program = optimizer.compile(dspy.Predict(dspy.Signature(fields, INSTRUCTION)))
    right = sum(program(text=row["text"]).intent == row["intent"] for row in test)
    print(f"DSPy's KNNFewShot: {right} of {len(test)}", flush=True)
    model = f'openai("small", base_url = "{arguments.url}", temperature = 0)'
    # A small budget, with which the job still chooses by itself among fixed and retrieved sets.
    budget = f"max_calls = {arguments.max_calls}"
    stages = '\nstages = [demos(embedder = "sentence-transformers/all-MiniLM-L6-v2")]'
    shortlist = "likely = learn.Shortlist[Intent]()\nask = Pick()\nlikely -> ask\noutput ask"
    for name, body, settings in [
        ("the model alone", "ask = Ask()\noutput ask", budget + stages),
        ("a short list", shortlist, budget),
    ]:
        found = optimized(train, test, body, settings, model)
        scores = {name: round(one.score * one.rows) for name, one in found.test.items()}
        print(
            f"swarmlang, {name}: kept {found.kept.name}; {scores}; {found.calls} calls", flush=True
        )


def main() -> None:
    parts = {"classifier": classifier, "cascade": cascade, "few-shot": few_shot}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("files", type=Path, nargs=2)
    parser.add_argument("--targets", type=float, nargs="+", default=[0.95, 0.98])
    parser.add_argument("--skip", nargs="*", default=["gbt", "rf", "et"], help="tracer's models")
    parser.add_argument("--url")
    parser.add_argument("--test-rows", type=int, default=20)
    parser.add_argument("--max-calls", type=int, default=100)
    arguments = parser.parse_args()
    train, test = (list(csv.DictReader(path.read_text().splitlines())) for path in arguments.files)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        parts[arguments.part](train, test, arguments)


if __name__ == "__main__":
    main()
