"""What `memory.Search` finds by each method, and how long it takes.

From the repository's root:

    python -m benchmarks.search handbook
    python -m benchmarks.search intents TRAIN.csv TEST.csv
    python -m benchmarks.search speed [--method hybrid]
"""

import csv
import json
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

import swarmlang
from benchmarks.load.process import SWARM, measure

HANDBOOK = Path(__file__).parents[2] / "examples/handbook"
METHODS = ("bm25", "embeddings", "hybrid")
_SPEC = """import std.memory
let method = "bm25"
let top = 3
let hide = true
swarm S {
  input question: text
  found = memory.Search({{ input.question }}, ["docs"], top, method = method, hide_own_row = hide)
  output found
}
optimize S {
  label answer: text
  label source: text
  maximize = {{ label.answer in output
    | selectattr("source", "eq", label.source) | join(" ", "text") }}
}
"""


@contextmanager
def _project() -> Iterator[Path]:
    """Yields a spec, beside an empty folder of documents."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "docs").mkdir()
        (spec := Path(folder, "s.swarm")).write_text(_SPEC)
        yield spec


def _recall(spec: Path, rows: list[dict[str, str]], **settings: object) -> str:
    return f"{swarmlang.load(spec, set=settings).evaluate(rows).score:.3f}"


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@click.group()
def main() -> None: ...


@main.command()
def handbook() -> None:
    """How often the passage with the answer is the first, and among the first three."""
    rows = _rows(HANDBOOK / "questions.csv")
    with _project() as spec:
        shutil.copytree(HANDBOOK / "docs", spec.with_name("docs"), dirs_exist_ok=True)
        for method in METHODS:
            for wording in ("same", "other"):
                some = [row for row in rows if row["wording"] == wording]
                found = [_recall(spec, some, method=method, top=top) for top in (1, 3)]
                click.echo(f"{method}, {len(some)} questions in {wording} words: {found}")


@main.command()
@click.argument("train", type=Path)
@click.argument("test", type=Path)
def intents(train: Path, test: Path) -> None:
    """How often the nearest training row has the right intent. The columns are text and intent."""

    def sample(path: Path) -> list[dict[str, str]]:
        return [
            {"question": row["text"], "answer": f"intent: {row['intent']}", "source": "docs/a.csv"}
            for row in random.Random(0).sample(_rows(path), 500)
        ]

    with _project() as spec:
        shutil.copy(train, spec.with_name("docs") / "a.csv")
        for method in METHODS:
            held_out = _recall(spec, sample(test), method=method, top=1)
            own = [
                _recall(spec, sample(train), method=method, top=1, hide=h) for h in (False, True)
            ]
            click.echo(f"{method}: test rows {held_out}; training rows, shown and hidden {own}")


@main.command()
@click.option("--method", default="bm25")
def speed(method: str) -> None:
    """CPU seconds of a first command, of a second, and of a query once the index is made."""
    rng = random.Random(0)
    words = " ".join(path.read_text("utf-8") for path in HANDBOOK.glob("docs/*/*.md")).split()
    for count in (10, 1000):
        with _project() as spec:
            files = [spec.with_name("docs") / f"{n // 50}/{n}.md" for n in range(count)]
            for file in files:
                file.parent.mkdir(exist_ok=True)
                parts = (f"## Part {n}\n\n{' '.join(rng.choices(words, k=80))}" for n in range(3))
                file.write_text("\n\n".join(parts))
            command = [*SWARM, "run", str(spec), "question=paid leave", "--set", f"method={method}"]
            found = {"files": count}
            found |= {name: measure(command, spec.parent).cpu for name in ("first", "second")}
            loaded = swarmlang.load(spec, set={"method": method})
            loaded.run(question="warm up")
            started = time.process_time()
            list(loaded.run_all([{"question": f"leave in week {n}"} for n in range(50)]))
            found["query"] = (time.process_time() - started) / 50
            files[0].write_text("Paid leave")
            started = time.process_time()
            loaded.run(question="paid leave")
            found["after an edit"] = time.process_time() - started
            click.echo(json.dumps({name: round(value, 4) for name, value in found.items()}))


if __name__ == "__main__":
    main()
