"""Time per call of `local(...)` beside plain `generate`, on the same model, prompts and rows.

    python benchmarks/local/speed.py ROWS.jsonl [--rows 48]

ROWS has `text` and `label`, as SNIPS does. The target is a third of `generate`'s time, or less.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import torch
import transformers

import swarmlang
from swarmlang.contracts import Message

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TARGET = 1 / 3

SPEC = """
model small = local("{model}", temperature = 0)
op Classify -> {options} {{
  system = {system}
  prompt = "{{{{ input.text }}}}"
}}
swarm Intents {{
  input text: text
  reader = Classify()
  output reader
}}
"""


def plain_generate(chats: list[tuple[Message, ...]]) -> tuple[float, list[str]]:
    """One `generate` a call, with the library's defaults, stopping at the end of the turn."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    replies, started = [], 0.0
    for number, chat in enumerate([chats[0], *chats]):
        if number == 1:  # the first call only warms up
            replies, started = [], time.perf_counter()
        turns = [{"role": message.role, "content": message.text} for message in chat]
        prompt = tokenizer.apply_chat_template(
            turns, add_generation_prompt=True, return_tensors="pt"
        )
        with torch.inference_mode():
            tokens = model.generate(**prompt, max_new_tokens=8, do_sample=False)
        replies.append(tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], True).strip())
    return (time.perf_counter() - started) / len(chats), replies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=48)
    arguments = parser.parse_args()
    every = [json.loads(line) for line in arguments.file.read_text().splitlines()]
    rows, examples = every[: arguments.rows], {row["label"]: row for row in every[arguments.rows :]}
    instruction = "Name the intent of the request."
    shown = "".join(f"\n{row['text']} -> {label}" for label, row in examples.items())
    options = " | ".join(map(json.dumps, sorted(examples)))
    for name, system in (("short prompt", instruction), ("with examples", instruction + shown)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "intents.swarm")
            path.write_text(SPEC.format(model=MODEL, options=options, system=json.dumps(system)))
            spec = swarmlang.load(path)
            chats = [spec.messages("reader", text=row["text"])["start"][0] for row in rows]
            spec.run(text="warm up")
            plain, _ = plain_generate(chats)
            for concurrency in (32, 1):
                started = time.perf_counter()
                spec.using(concurrency=concurrency).run_all(rows)
                ours = (time.perf_counter() - started) / len(rows)
                print(
                    f"{name}, {concurrency} at once: {ours:.3f} s a call against {plain:.3f} s, "
                    f"ratio {ours / plain:.2f} (target {TARGET:.2f})"
                )


if __name__ == "__main__":
    main()
