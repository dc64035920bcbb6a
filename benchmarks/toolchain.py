"""How quick the toolchain is: `python benchmarks/toolchain.py --peer-python PYTHON`.

PYTHON is an interpreter that has LangGraph. The sides of each ratio take turns, so that a busy
machine slows them alike, and each figure is a median.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import click
from lsprotocol import types
from pygls.lsp.client import LanguageClient

SWARM = [sys.executable, "-m", "swarmlang"]
EXAMPLE = Path(__file__).parents[1] / "examples/triage/triage.swarm"
SIZES = (1_250, 2_500, 5_000, 10_000)
START_TARGET, EDITOR_TARGET = 0.6, 0.050

TEAM = '''
type Review{n} = {{ passed: bool, problem: text? }}

op Draft{n}(role: text) {{
  about = "Drafts an answer in a role."
  gather notes: text
  system = "You are {{{{ role }}}}, in team {n}."
  prompt = """
    Question {n}: {{{{ input.question }}}}
    {{% for note in notes %}}
    A colleague wrote: {{{{ note | trim }}}}
    {{% endfor %}}
  """
}}

op Check{n} -> Review{n} {{
  each draft: text
  prompt = "Does this answer part {n} of {{{{ input.question }}}}?\\n{{{{ draft }}}}"
}}

op Fix{n} {{
  each review: Review{n}
  prompt = "Mend part {n}: {{{{ review.problem }}}}"
}}

agent Team{n} {{
  writers = [Draft{n}(role) for role in ["a lawyer", "a doctor"]]
  vote = decide.Majority()
  check = Check{n}()
  fix = Fix{n}()
  answer = decide.First()

  writers ~> writers
  writers -> vote -> check
  check -> fix when {{{{ not value.passed }}}}
  fix, vote -> answer
  output answer
}}
'''


def spec_of(lines: int) -> str:
    """One swarm of about that many lines. No two templates are the same, and all are used."""
    teams = range(round(lines / (TEAM.count("\n") + 2)))
    return (
        'import std.decide\n\nmodel m = openai("gpt-4o-mini")\n'
        + "".join(TEAM.format(n=n) for n in teams)
        + "\nswarm All {\n  input question: text\n  vote = decide.Majority()\n"
        + "".join(f"  team{n} = Team{n}()\n  team{n} ~> vote\n" for n in teams)
        + "  output vote\n}\n"
    )


def process(*words: object) -> Callable[[], object]:
    return partial(subprocess.run, [*map(str, words)], check=True, capture_output=True)


def take_turns(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Seconds for each job in each round, after a round that warms the caches."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: taken[1:] for name, taken in seconds.items()}


def start_up(peer_python: str, rounds: int) -> None:
    peer = "import langgraph.graph"
    jobs = {
        peer: process(peer_python, "-c", peer),
        "swarm check": process(*SWARM, "check", EXAMPLE),
        "swarm fmt --check": process(*SWARM, "fmt", "--check", EXAMPLE),
    }
    seconds = take_turns(jobs, rounds)
    print(f"whole process, as a ratio to `{peer}` (target: under {START_TARGET})")
    for name, taken in seconds.items():
        ratio = median(own / theirs for own, theirs in zip(taken, seconds[peer], strict=True))
        print(f"  {name:24}{median(taken) * 1000:6.0f} ms  {ratio:.2f}")


def growth(folder: Path, rounds: int) -> None:
    """The start-up is taken off, since it would make any growth look better than it is."""
    jobs = {}
    for lines in (40, *SIZES):
        (path := folder / f"{lines}.swarm").write_text(text := spec_of(lines))
        jobs[str(text.count("\n"))] = process(*SWARM, "check", path)
    times = [(int(lines), median(taken)) for lines, taken in take_turns(jobs, rounds).items()]
    (fewest, base), *rest = times
    per_line = [(taken - base) / (lines - fewest) for lines, taken in rest]
    print("swarm check, with the time per added line as a ratio to the first (linear: 1)")
    for (lines, taken), cost in zip(rest, per_line, strict=True):
        shown = f"{taken * 1000:6.0f} ms  {cost * 1e6:4.0f} µs a line  {cost / per_line[0]:.2f}"
        print(f"  {lines:6,} lines{shown}")


async def keystrokes(path: Path, count: int) -> list[float]:
    """Seconds from sending an edit to having its diagnostics, over standard input and output."""
    client, arrived = LanguageClient("benchmark", "1"), asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def published(params: types.PublishDiagnosticsParams) -> None:
        arrived.put_nowait(params)

    await client.start_io(*SWARM, "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    uri, text, seconds = path.as_uri(), spec_of(520), []
    item = types.TextDocumentItem(uri, "swarm", 0, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await arrived.get()
    for version in range(1, count + 1):
        # Each edit moves every line, and every other one misspells a field.
        wrong = version % 2
        edited = "\n" * version + text.replace("review.problem", "review.problm", wrong)
        document = types.VersionedTextDocumentIdentifier(version, uri)
        change = types.TextDocumentContentChangeWholeDocument(edited)
        start = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        found = await arrived.get()
        seconds.append(time.perf_counter() - start)
        assert (found.version, len(found.diagnostics)) == (version, wrong)
        await asyncio.sleep(0.05)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return seconds


def editor(folder: Path, rounds: int) -> None:
    seconds = asyncio.run(keystrokes(folder / "typed.swarm", 10 * rounds))
    lines = spec_of(520).count("\n")
    print(f"edit to diagnostics, {lines} lines, as a ratio to {EDITOR_TARGET * 1000:.0f} ms")
    for name, taken in {"median": median(seconds), "95%": quantiles(seconds, n=20)[-1]}.items():
        print(f"  {name:24}{taken * 1000:6.0f} ms  {taken / EDITOR_TARGET:.2f}")


@click.command(help=__doc__)
@click.option("--peer-python", default=sys.executable, help="An interpreter that has LangGraph.")
@click.option("--rounds", default=9, show_default=True)
@click.option("--only", type=click.Choice(["start", "editor", "growth"]))
def main(peer_python: str, rounds: int, only: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "start": partial(start_up, peer_python),
            "editor": partial(editor, Path(folder)),
            "growth": partial(growth, Path(folder)),
        }
        for name in [only] if only else parts:
            parts[name](rounds)


if __name__ == "__main__":
    main()
