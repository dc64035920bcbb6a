"""What a job keeps under each target on an imbalanced task, and how often it claims a false gain.

python -m benchmarks.scores.jobs [SEEDS]

Each kept graph is scored again on 2,000 new rows, which stand for its true figures.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import swarmlang
from benchmarks.scores.world import rows
from swarmlang.api.optimizing import Optimized
from swarmlang.evaluate.summary import Summary

TARGETS = ("accuracy", "macro_f1", "balanced_accuracy")
SEARCHES = {
    "voters": {"swarm": "Vote", "stage": "voters()"},
    "edges": {"swarm": "Vote", "stage": "edges()"},
    "choices": {"swarm": "One"},
}


def job(
    seed: int, target: str, swarm: str, count: int = 1_000, new_rows: int = 0, **lets: str
) -> tuple[Optimized, dict[str, Summary]]:
    """Returns the job's result, and the kept graph's metrics on that many new rows."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).parent, folder, dirs_exist_ok=True)
        spec = swarmlang.load(
            Path(folder, "imbalanced.swarm"),
            set={"target": f'"{target}"', **lets},
            swarm=swarm,
            seed=seed,
            progress=swarmlang.Progress(),
        )
        result = spec.optimize(rows(count, seed))
        return result, spec.evaluate(rows(new_rows, "new")).metrics if new_rows else {}


def kept_graphs(seeds: int) -> None:
    print("| Stage | Target | Accuracy | Macro-F1 | Balanced accuracy | Calls a row |")
    for stage, settings in SEARCHES.items():
        for target in TARGETS:
            found = [job(seed, target, new_rows=2_000, **settings)[1] for seed in range(seeds)]
            means = [f"{fmean(one[name].score for one in found):.2f}" for name in TARGETS]
            calls = fmean(one["accuracy"].calls_per_row for one in found)
            print(f"| `{stage}()` | {target} | {' | '.join(means)} | {calls:.1f} |", flush=True)


def false_gains(seeds: int) -> None:
    """The two models are equally good, and make their mistakes on different rows."""
    skill = "{{ common = 0.9, rare = 0.6, luck = {} }}".format
    alike = {"blunt_skill": skill(1), "keen_skill": skill(2)}
    for target in TARGETS[1:]:
        results = [job(seed, target, "One", 500, 0, **alike)[0] for seed in range(seeds)]
        changed = sum(result.kept.name != "start" for result in results)
        claimed = sum(result.improved for result in results)
        print(f"{target}: of {len(results)} jobs, {changed} changed and {claimed} claimed a gain")


if __name__ == "__main__":
    kept_graphs(seeds := int(sys.argv[1]) if sys.argv[1:] else 5)
    false_gains(20 * seeds)
