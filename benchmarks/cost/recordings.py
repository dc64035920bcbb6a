"""Reads real models' recorded replies: from a clone of ZeroEval, or from tables made from one."""

import ast
import gzip
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from swarmlang.answers.replies import read_reply
from swarmlang.ir.types import ANY, record
from swarmlang.semantics.coercion import MisfitError

PRICES = {
    "claude-3-5-haiku": (0.8, 4),
    "claude-3-5-sonnet": (3, 15),
    "claude-3-haiku": (0.25, 1.25),
    "deepseek-v2.5": (0.14, 0.28),
    "gemini-1.5-flash": (0.075, 0.3),
    "gemini-1.5-pro": (1.25, 5),
    "gemma-2-27b": (0.65, 0.65),
    "gemma-2-9b": (0.07, 0.07),
    "gpt-3.5-turbo": (0.5, 1.5),
    "gpt-4-turbo": (10, 30),
    "gpt-4o": (2.5, 10),
    "gpt-4o-mini": (0.15, 0.6),
    "grok-2": (2, 10),
    "llama-3.1-405b": (0.8, 0.8),
    "llama-3.1-70b": (0.72, 0.72),
    "llama-3.1-8b": (0.05, 0.08),
    "mistral-large-2": (2, 6),
    "qwen2-72b": (0.9, 0.9),
    "qwen2.5-72b": (0.36, 0.4),
    "qwen2.5-7b": (0.1, 0.2),
}
"""Dollars for a million tokens in and out, from genai-prices 0.4.2. Open ones are OpenRouter's."""
_INSTRUCTION_TOKENS = 80


@dataclass(frozen=True)
class Recording:
    """One task. The arrays have a row for each question and a column for each model."""

    models: list[str]
    questions: list[str]
    labels: np.ndarray
    answers: np.ndarray
    """Texts, or None where a reply gave no answer."""
    read: np.ndarray
    written: np.ndarray
    prices: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return (self.answers == self.labels[:, None]).astype(float)

    @property
    def usd(self) -> np.ndarray:
        return (self.read[:, None] * self.prices[:, 0] + self.written * self.prices[:, 1]) / 1e6

    def only(self, columns: np.ndarray) -> "Recording":
        return replace(
            self,
            models=[self.models[column] for column in columns],
            answers=self.answers[:, columns],
            written=self.written[:, columns],
            prices=self.prices[columns],
        )


def load(folder: Path, task: str) -> Recording:
    """`folder` holds ZeroEval's `result_dirs`, or a table `TASK.jsonl.gz`."""
    if (table := folder / f"{task}.jsonl.gz").exists():
        with gzip.open(table, "rt", encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines]
    else:
        rows = _zeroeval_rows(folder / "result_dirs" / task, task)
    models = sorted(rows[0]["replies"])
    cells = [[row["replies"][model] for model in models] for row in rows]
    return Recording(
        models,
        [row["question"] for row in rows],
        np.array([row["answer"] for row in rows], object),
        np.array([[cell["answer"] for cell in row] for row in cells], object),
        np.array([row["tokens"] for row in rows]),
        np.array([[cell["tokens"] for cell in row] for row in cells]),
        np.array([PRICES[model] for model in models], float),
    )


def _zeroeval_rows(folder: Path, task: str) -> list[dict]:
    """The questions that every model answered. Of a model's files, the last by name is read."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    files = {}
    for path in sorted(folder.glob("*.json")):
        if names := [name for name in PRICES if name in path.stem.lower()]:
            files[max(names, key=len)] = path
    if not files:
        raise SystemExit(f"{folder} has no results of a model with a known price")
    rows: dict[str, dict] = {}
    for model, path in files.items():
        for item in json.loads(path.read_text(encoding="utf-8")):
            question, text = item["question"], item["output"][0]
            row = {
                "question": question,
                "answer": _normal(item["answer"], task),
                "tokens": len(tokenizer.tokenize(question)) + _INSTRUCTION_TOKENS,
                "replies": {},
            }
            reply = {"answer": _answer_in(text, task), "tokens": len(tokenizer.tokenize(text))}
            rows.setdefault(item["id"], row)["replies"][model] = reply
    return [row for row in rows.values() if len(row["replies"]) == len(files)]


def _answer_in(text: str, task: str) -> str | None:
    try:
        return _normal(read_reply(text, record({"answer": ANY}))["answer"], task)
    except MisfitError:
        return None


def _normal(answer: object, task: str) -> str:
    """One spelling for each answer. The marks around code keep its spaces and case significant."""
    text = str(answer).strip()
    if task == "gsm":
        with suppress(ValueError):
            return f"{float(text.strip('#$% ').replace(',', '')):.12g}"
        return text
    with suppress(ValueError, SyntaxError, TypeError):
        text = str(ast.literal_eval(text))
    return f"«{text}»"
