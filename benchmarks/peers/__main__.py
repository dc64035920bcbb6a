"""swarmlang beside LangGraph, DSPy and BAML, on one loopback server in one run.

The peers live in a virtual environment of their own. From the repository's root:

    python -m venv ../peers
    ../peers/bin/pip install langgraph langchain-openai dspy baml-py "openai[aiohttp]"
    python -m benchmarks.peers ../peers/bin/python [calls] [nodes] [waits] [branches]

It exits with 1 where a target is missed.
"""

import json
import math
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import swarmlang
from benchmarks.load import server as load_server
from benchmarks.load.process import SWARM, Measured, measure
from benchmarks.peers import common

OURS = "swarmlang"
CONTENDERS = (OURS, "LangGraph", "DSPy", "BAML")
MODEL = f'model m = openai("{common.MODEL}")\n'
VOTING = """
import std.decide
op Ask(role: text) -> "A" | "B" | "C" | "D" {
  system = "You are {{ role }}."
  prompt = "{{ input.question }}"
}
swarm S {
  input question: text
  agents = [Ask(role) for role in ROLES]
  vote = decide.Majority()
  agents -> vote
  output vote
}
""".replace("ROLES", json.dumps(common.ROLES))
BRANCHING = """
import std.decide
op Step(wait: int) {
  gather before: text
  prompt = "wait={{ wait }}"
}
swarm S {
  branches = [[Step(wait) for wait in waits] for waits in WAITS]
  end = decide.First()
  for steps in branches {
    for i in range(len(steps) - 1) { steps[i] -> steps[i + 1] }
    steps[-1] -> end
  }
  output end
}
""".replace("WAITS", json.dumps(common.BRANCHES))
IDLE_CHAIN = """
op Idle -> int {
  gather before: int
  BODY
}
swarm S {
  chain = COUNT * Idle()
  for i in range(COUNT - 1) { chain[i] -> chain[i + 1] }
  output chain[-1]
}
"""
IDLE_BODIES = {
    "expression": "value = {{ 1 }}",
    "pure function": 'python = "idle.py:plain"\n pure = true',
    "async function": 'python = "idle.py:awaited"',
    "function on a thread": 'python = "idle.py:plain"',
}


class Bench:
    def __init__(self, python: str, folder: Path, url: str) -> None:
        self.python, self.folder, self.url = python, folder, url
        self.missed = False
        (folder / "voting.swarm").write_text(MODEL + VOTING)
        (folder / "branching.swarm").write_text(MODEL + BRANCHING)
        (folder / "idle.py").write_text("def plain(): return 1\nasync def awaited(): return 1")
        self.peer("BAML", "generate")

    def peer(self, name: str, *arguments: object) -> Measured:
        module = f"benchmarks.peers.with_{name.lower()}"
        return measure([self.python, "-m", module, *map(str, arguments)], self.folder, self.url)

    def swarm(self, arguments: str) -> Measured:
        return measure([*SWARM, *arguments.split()], self.folder, self.url)

    def served(self, calls: int) -> float:
        """Seconds from the first request to the last reply, if exactly `calls` were made."""
        counts = load_server.counts(self.url)
        assert counts["answers"] == calls, counts
        return counts["seconds"]

    def voting(self, name: str, rows: int, wait: int) -> tuple[Measured, float]:
        if name != OURS:
            return self.peer(name, "voting", rows, wait), self.served(rows * common.AGENTS)
        lines = (json.dumps({"question": common.question(row, wait)}) for row in range(rows))
        (self.folder / "rows.jsonl").write_text("\n".join(lines))
        batch = "run voting.swarm --data rows.jsonl --out out.jsonl --overwrite"
        measured = self.swarm(f"{batch} --concurrency {common.IN_FLIGHT}")
        results = (self.folder / "out.jsonl").read_text().splitlines()
        assert [json.loads(line)["output"] for line in results] == ["B"] * rows
        return measured, self.served(rows * common.AGENTS)

    def target(self, what: str, ratio: float, least: float = 0, most: float = math.inf) -> None:
        met = least <= ratio <= most
        self.missed |= not met
        wanted = f"at least {least}" if least else f"at most {most}"
        print(f"  {what}: {ratio:.3f}× (target: {wanted}){'' if met else '  MISSED'}", flush=True)

    def calls(self) -> None:
        print("CPU per call in ms (range of 3), and of the whole process for 140 calls in s")
        few, many = 10, 410
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in CONTENDERS}
        for name in CONTENDERS * 3:
            small, large = (self.voting(name, rows, 0)[0].cpu for rows in (few, many))
            runs[name].append(((large - small) / (many - few) / common.AGENTS * 1e3, small))
        each = {name: median(ms for ms, _ in found) for name, found in runs.items()}
        for name, found in runs.items():
            spread = f"({min(found)[0]:.3f}–{max(found)[0]:.3f})"
            print(f"  {name:<10} {each[name]:.3f} {spread}  {median(s for _, s in found):.2f}")
        for name in ("LangGraph", "DSPy"):
            self.target(f"{name} over ours", each[name] / each[OURS], least=2.5)
        print(f"  BAML over ours: {each['BAML'] / each[OURS]:.2f}×")

    def nodes(self) -> None:
        print(f"CPU per node that does nothing, in µs, in chains of {common.NODE_COUNTS}")
        theirs = json.loads(self.peer("LangGraph", "nodes").stdout)
        ours = {
            kind: [self._idle_chain(body, count) for count in common.NODE_COUNTS]
            for kind, body in IDLE_BODIES.items()
        }
        for kind, times in (theirs | ours).items():
            print(f"  {kind:<26}", *(f"{time:7.1f}" for time in times))
        best = list(map(min, *theirs.values()))
        for kind in IDLE_BODIES:
            ratio = min(a / b for a, b in zip(best, ours[kind], strict=True))
            self.target(f"LangGraph's best over our {kind}", ratio, least=15)

    def _idle_chain(self, body: str, count: int) -> float:
        path, rows = self.folder / "idle.swarm", 15_000 // count
        path.write_text(IDLE_CHAIN.replace("BODY", body).replace("COUNT", str(count)))
        spec = swarmlang.load(path)
        assert spec.run().output == 1
        return common.microseconds_each(partial(spec.run_all, [{}] * rows), rows * count)

    def waits(self) -> None:
        ideal = math.ceil(2_800 / common.IN_FLIGHT) * 0.2
        print(f"2,800 calls of 200 ms, {common.IN_FLIGHT} at once, in s (ideal: {ideal:.2f})")
        seconds = {name: self.voting(name, 200, 200)[1] for name in CONTENDERS}
        print(*(f"  {name:<10} {time:.2f}" for name, time in seconds.items()), sep="\n")
        self.target("ours over the ideal", seconds[OURS] / ideal, most=1.05)

    def branches(self) -> None:
        critical = max(map(sum, common.BRANCHES)) / 1_000
        print(f"Two branches of uneven steps, in s (critical path: {critical:.2f})")
        runs = {
            OURS: partial(self.swarm, "run branching.swarm"),
            "LangGraph": partial(self.peer, "LangGraph", "branches", 0),
            "LangGraph, a subgraph for each branch": partial(self.peer, "LangGraph", "branches", 1),
        }
        seconds = {}
        for name, run in runs.items():
            run()
            seconds[name] = self.served(sum(map(len, common.BRANCHES)))
            print(f"  {name}: {seconds[name]:.3f}")
        self.target("ours over the critical path", seconds[OURS] / critical, most=1.05)


def main() -> None:
    python, *parts = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder, load_server.running() as url:
        bench = Bench(str(Path(python).absolute()), Path(folder), url)
        for part in parts or ("calls", "nodes", "waits", "branches"):
            getattr(bench, part)()
    sys.exit(bench.missed)


if __name__ == "__main__":
    main()
