"""Does racing find a short tour sooner than one standard swarm? This runs examples/tour.

    python -m benchmarks.teams.racing

Time is counted in rounds: every task takes one, and 16 agents work at once. The clock would
measure only this machine's cores.
"""

import heapq
import json
import math
import tempfile
from pathlib import Path
from statistics import fmean, median, stdev

import swarmlang

SPEC = Path(__file__).parents[2] / "examples/tour/tour.swarm"
POLICIES, AGENTS, MAPS = ("standard", "independent", "racing"), 16, range(60, 84)
ROUNDS, GAPS = (10, 25, 50), (0.02, 0.01)


def best_by_round(policy: str, cities: int) -> list[float]:
    """The best score at the end of each round."""
    with tempfile.TemporaryDirectory() as folder:
        trace, settings = Path(folder, "t.jsonl"), {"policy": policy, "agents": AGENTS}
        swarmlang.load(SPEC, swarm="Tour", set=settings, trace=trace, seed=cities).run(
            cities=cities
        )
        lines = [json.loads(line) for line in trace.read_text().splitlines() if '"task",' in line]
    free, ends, best = [0] * AGENTS, {}, [0.0] * (max(ROUNDS) + 1)
    for task in sorted(
        (line for line in lines if line["kind"] == "task"), key=lambda t: t["started"]
    ):
        end = 1 + max([free[0], *(ends[task["part"], name] for name in task["after"])])
        heapq.heapreplace(free, ends.setdefault((task["part"], task["task"]), end))
        best[end:] = [max(score, task["score"]) for score in best[end:]]
    return best


def main() -> None:
    curves = {policy: [best_by_round(policy, cities) for cities in MAPS] for policy in POLICIES}
    tops = [max(own[number][-1] for own in curves.values()) for number in range(len(MAPS))]
    for policy, own in curves.items():
        pairs = list(zip(own, curves["standard"], tops, strict=True))
        print(policy)
        for end in ROUNDS:
            leads = [(curve[end] - other[end]) / top for curve, other, top in pairs]
            margin = 2.07 * stdev(leads) / len(leads) ** 0.5  # 95%, for 24 maps
            short, lead = fmean(1 - curve[end] / top for curve, _, top in pairs), fmean(leads)
            print(f"  round {end}: {short:.2%} short; {lead:+.2%} ± {margin:.2%} over standard")
        for gap in GAPS:
            times = [
                next((end for end, score in enumerate(curve) if score >= (1 - gap) * top), math.inf)
                for curve, _, top in pairs
            ]
            reached = sum(map(math.isfinite, times))
            print(f"  within {gap:.0%}: median round {median(times)}, on {reached} of {len(times)}")


if __name__ == "__main__":
    main()
