"""How often the gate of `swarm compare` fails a change, and how long it takes on cached rows.

From the repository's root: python -m benchmarks.compare gate|speed

It exits with 1 where a target is missed.
"""

import json
import tempfile
from pathlib import Path

import click

import swarmlang
from benchmarks.load.process import SWARM, measure

MOST_FALSE_ALARMS = 0.05
MOST_OVER_TWO_EVALS = 1.5

_SPEC = """import std.decide
import std.score
model m = {model}
op Ask(role: text) -> "a" | "b" | "c" {{ prompt = "{{{{ role }}}}: {{{{ input.n }}}}" }}
swarm S {{
  input n: int
  {body}
}}
optimize S {{
  label answer: "a" | "b" | "c"
  test = "rows.jsonl"
  maximize = {score}
}}
"""
_SCORES = {
    "accuracy": "{{ output == label.answer }}",
    "macro_f1": "score.MacroF1({{ label.answer }})",
}
_PROVIDER = """import random
from swarmlang import Provider, Reply

class Guesser(Provider):
    async def complete(self, request):
        rng = random.Random(str((request.draw, request.messages[-1].text)))
        return Reply(rng.choice("aaaabc"), input_tokens=20, output_tokens=1)
"""


def _write_rows(folder: Path, count: int) -> None:
    rows = ({"n": n, "answer": "aaaaaabbbc"[n % 10]} for n in range(count))
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _one_agent(folder: Path, node: str, accuracy: float, score: str) -> swarmlang.Spec:
    """A simulated model's draws follow its node's name."""
    model = f"simulated(truth = {{{{ label.answer }}}}, accuracy = {accuracy})"
    path = folder / f"{node}{accuracy}.swarm"
    body = f'{node} = Ask("a")\n  output {node}'
    path.write_text(_SPEC.format(model=model, body=body, score=_SCORES[score]))
    return swarmlang.load(path, progress=swarmlang.Progress())


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--rows", multiple=True, type=int, default=[12, 50, 200, 500], show_default=True)
@click.option("--seeds", default=400, show_default=True)
@click.option("--score", type=click.Choice(list(_SCORES)), default="accuracy", show_default=True)
@click.option("--change", "changes", multiple=True, default=["equal", "redrawn", "nested"])
def gate(rows: tuple[int, ...], seeds: int, score: str, changes: tuple[str, ...]) -> None:
    """The share of seeds on which a change to an agent with an accuracy of 0.8 is called worse.

    `equal` draws every answer anew. `redrawn` does so at 0.71. `nested` is at 0.71 too, and only
    breaks rows that were right.
    """
    kinds = {"equal": ("other", 0.8), "redrawn": ("other", 0.71), "nested": ("agent", 0.71)}
    missed = False
    with tempfile.TemporaryDirectory() as name:
        old = _one_agent(folder := Path(name), "agent", 0.8, score)
        for count in rows:
            _write_rows(folder, count)
            shares = {}
            for change in changes:
                new = _one_agent(folder, *kinds[change], score)
                failed = sum(new.using(seed=seed).compare(old).worse for seed in range(seeds))
                shares[change] = failed / seeds
            missed |= shares.get("equal", 0) > MOST_FALSE_ALARMS
            click.echo(f"{count:,} rows: " + ", ".join(f"{k} {v:.1%}" for k, v in shares.items()))
    raise SystemExit(missed)


@main.command()
@click.option("--rows", default=10_000, show_default=True)
def speed(rows: int) -> None:
    """Compares two votes of three, of which one voter differs, once every reply is cached."""
    with tempfile.TemporaryDirectory() as name:
        _write_rows(folder := Path(name), rows)
        (folder / "toy.py").write_text(_PROVIDER)
        for version in ("old", "new"):
            voters = f'voters = [Ask(role) for role in ["a", "b", "{version}"]]'
            body = f"{voters}\n  vote = decide.Majority()\n  voters -> vote\n  output vote"
            model = 'provider("toy.py:Guesser", "toy")'
            source = _SPEC.format(model=model, body=body, score=_SCORES["accuracy"])
            (folder / f"{version}.swarm").write_text(source)
        compare = "compare old.swarm new.swarm"
        commands = [f"{compare} --json", compare, f"{compare} --report r.html", "eval new.swarm"]
        first, *cached = [measure([*SWARM, *command.split()], folder) for command in commands]
    click.echo(f"with an empty cache: {json.loads(first.stdout)['calls']:,} calls")
    for command, found in zip(commands[1:], cached, strict=True):
        click.echo(f"{command}: {found.cpu:.1f} s of CPU, {found.megabytes:.0f} MB")
    raise SystemExit(cached[0].cpu > MOST_OVER_TWO_EVALS * 2 * cached[-1].cpu)


main()
