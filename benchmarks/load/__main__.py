"""Large jobs: a batch with faults, many callers, wide and deep graphs, a long spec, a cluster.

From the repository's root:

    python -m benchmarks.load [batch] [callers] [check] [source] [chain] [cluster]

It exits with 1 where a target is missed.
"""

import inspect
import json
import math
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.commands.inputs import Size, spec_of
from benchmarks.load import server as load_server
from benchmarks.load.callers import WAYS
from benchmarks.load.process import SWARM, Measured, measure
from swarmlang.extras import require

MODEL = 'model m = openai("gpt-5.4-mini")\n'
ECHO = """
op Ask -> int { prompt = "echo={{ input.n }} {{ input.note }}" }
swarm S {
  input n: int
  input note: text
  ask = Ask()
  output ask
}
"""
VOTE = """
import std.decide
op Ask(number: int) -> int { prompt = "Agent {{ number }}: echo={{ input.n }} {{ input.note }}" }
swarm S {
  input n: int
  input note: text
  agents = [Ask(i) for i in range(14)]
  vote = decide.Majority()
  agents -> vote
  output vote
}
"""
ALL_PAIRS = """
import std.decide
let n = 10
op Ask(number: int) {
  gather others: text
  prompt = "You are agent {{ number }}. {{ input.question }} {{ others }}"
}
swarm S {
  input question: text
  agents = AGENTS
  vote = decide.Majority()
  agents ~> agents
  agents ~> vote
  output vote
}
"""
CHAIN = """
op Next -> int {
  gather before: int
  value = {{ before | sum + 1 }}
}
swarm S {
  chain = 10000 * Next()
  for i in range(9999) { chain[i] -> chain[i + 1] }
  output chain[-1]
}
"""
HEAVY = """
op Crunch -> int { python = "heavy.py:crunch" }
swarm S {
  input n: int
  crunch = Crunch()
  output crunch
}
"""


def swarm(arguments: str, folder: Path, *url: str) -> Measured:
    return measure([*SWARM, *arguments.split()], folder, *url)


def write_rows(folder: Path, count: int) -> None:
    with (folder / "rows.csv").open("w") as file:
        file.write("n,note\n")
        file.writelines(f"{n},{'word ' * 200}\n" for n in range(count))


def outputs(folder: Path) -> list[tuple[int, object]]:
    with (folder / "out.jsonl").open() as file:
        return [(line["row"], line["output"]) for line in map(json.loads, file)]


def batch(folder: Path) -> bool:
    (folder / "s.swarm").write_text(MODEL + ECHO)
    peaks = []
    with load_server.running(fault_share=0.1) as url:
        for rows in (10_000, 100_000):
            write_rows(folder, rows)
            command = "run s.swarm --data rows.csv --out out.jsonl --overwrite --concurrency 256"
            run, counts = swarm(command, folder, url), load_server.counts(url)
            assert outputs(folder) == [(n, n) for n in range(rows)] and counts["answers"] == rows
            peaks.append(run.megabytes)
            print(
                f"{rows:,} rows of 1 kB, {counts['faults']:,.0f} faults, each row answered once: "
                f"{run.seconds:.1f} s, {run.cpu:.1f} s of CPU, peak {run.megabytes:.1f} MB",
                flush=True,
            )
    return peaks[1] <= 1.1 * peaks[0]


def callers(folder: Path) -> bool:
    """A session and plain `arun` calls beside a batch. The ways take turns, a process each."""
    ratios, module = [], [sys.executable, "-m", "benchmarks.load.callers"]
    with load_server.running() as url:
        for spec, rows, calls in ((ECHO, 4_000, 1), (VOTE, 300, 14)):
            (folder / "s.swarm").write_text(MODEL + spec)
            lines = (json.dumps({"n": n, "note": "word " * 20}) for n in range(rows))
            (folder / "rows.jsonl").write_text("\n".join(lines))
            best = dict.fromkeys(WAYS, math.inf)
            for way in WAYS * 3:
                best[way] = min(best[way], float(measure([*module, way], folder, url).stdout))
                assert load_server.counts(url)["answers"] == (rows + 1) * calls
            for way, cpu in best.items():
                ratios.append(ratio := cpu / best["run_all"])
                each = f"{cpu / rows / calls * 1e3:.3f} ms of CPU a call"
                print(f"{rows:,} rows of {calls} calls, {way}: {each}, {ratio:.2f}×", flush=True)
    return max(ratios) <= 1.5


def check(folder: Path) -> bool:
    ratios = []
    for agents in ("n * Ask(1)", "[Ask(i) for i in range(n)]"):
        (folder / "s.swarm").write_text(MODEL + ALL_PAIRS.replace("AGENTS", agents))
        few, many = (
            min(swarm(f"check s.swarm --set n={n}", folder).seconds for _ in range(5))
            for n in (10, 1_000)
        )
        ratios.append(many / few)
        print(f"check of {agents}: {few:.2f} s at 10, {many:.2f} s at 1,000: {many / few:.2f}×")
    return max(ratios) <= 3


def source(folder: Path) -> bool:
    """The start-up is taken off, since it would make any growth look better than it is."""
    sizes = []
    for agents in (2, 180, 720):
        (folder / "s.swarm").write_text(text := spec_of(Size(agents, 200)))
        cpu = min(swarm("check s.swarm", folder).cpu for _ in range(5))
        sizes.append((text.count("\n"), cpu))
    (fewest, base), *rest = sizes
    costs = [(cpu - base) / (lines - fewest) for lines, cpu in rest]
    for (lines, cpu), cost in zip(rest, costs, strict=True):
        print(f"check of {lines:,} lines: {cpu:.2f} s of CPU, {cost * 1e6:.0f} µs a line")
    return costs[1] <= 1.25 * costs[0]


def chain(folder: Path) -> bool:
    (folder / "s.swarm").write_text(CHAIN)
    run = swarm("run s.swarm", folder)
    print(f"a chain of 10,000 nodes, compiled and run: {run.seconds:.2f} s, {run.megabytes:.0f} MB")
    return run.stdout == "10000\n"


def crunch(input: dict[str, int]) -> int:
    return sum(i * i % 7 for i in range(3_000_000 + input["n"]))


def cluster(folder: Path) -> bool:
    distributed = require("distributed", "cluster")

    (folder / "s.swarm").write_text(HEAVY)
    (folder / "heavy.py").write_text(inspect.getsource(crunch))
    write_rows(folder, 200)
    command = "run s.swarm --data rows.csv --out out.jsonl --overwrite"
    alone, expected = swarm(command, folder), outputs(folder)
    with distributed.LocalCluster(
        n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as workers:
        shared = swarm(f"{command} --cluster {workers.scheduler_address}", folder)
    started = time.perf_counter()
    with ProcessPoolExecutor(2) as pool:  # the best that this machine can do
        bare = list(enumerate(pool.map(crunch, ({"n": n} for n in range(200)))))
    print(
        f"200 CPU-bound rows: {alone.seconds:.1f} s alone, {shared.seconds:.1f} s on 2 workers, "
        f"{time.perf_counter() - started:.1f} s in a bare pool of 2 processes"
    )
    return outputs(folder) == expected == bare


def main() -> None:
    parts = {part.__name__: part for part in (batch, callers, check, source, chain, cluster)}
    with tempfile.TemporaryDirectory() as folder:
        missed = [name for name in sys.argv[1:] or parts if not parts[name](Path(folder))]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
