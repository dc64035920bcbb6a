"""Measures `swarm optimize` on recorded replies: `python -m benchmarks.cost FOLDER`.

FOLDER is a clone of github.com/WildEval/ZeroEval. Each seed draws 400 labelled rows, runs whole
jobs with default settings, and scores what they keep on all the other rows.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import swarmlang
from benchmarks.cost import recordings
from benchmarks.cost.panels import PANELS
from benchmarks.cost.recordings import Recording
from benchmarks.cost.rivals import Rivals
from swarmlang.optimize.goal import LIMIT_MARGIN

LABELLED_ROWS = 400
LIMITS = (0.05, 0.1, 0.2, 0.4, 0.7)
"""As multiples of the best model's cost."""
TARGETS = "within 1 point of the best model, 5× cheaper, and a job of at most 0.4 of the grid"

_SPEC = """
import std.decide

op Answer {{ prompt = "{{{{ input.question }}}}" }}

swarm Panel {{
  input question: text
  panel = [Answer(model = m) for m in [{names}]]
  vote = decide.{vote}()
  panel ~> vote
  output vote
}}

optimize Panel {{
  label answer: text
  data = "labelled.jsonl"
  maximize = {{{{ output == label.answer }}}}
  {goal}
}}
"""


class Project:
    """A folder as a user would have it, for one recording and one draw of its rows."""

    def __init__(self, folder: Path, recording: Recording, seed: int, vote: str) -> None:
        self.folder, self.recording, self._seed, self._vote = folder, recording, seed, vote
        order = np.random.default_rng(seed).permutation(len(recording.questions))
        self.labelled, self.fresh = order[:LABELLED_ROWS], order[LABELLED_ROWS:]
        questions = [question.strip() for question in recording.questions]
        for name, rows in (("labelled", self.labelled), ("fresh", self.fresh)):
            lines = [{"question": questions[row], "answer": recording.labels[row]} for row in rows]
            (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
        replies = {
            question: {
                model: [recording.answers[row, m], int(recording.read[row]), int(tokens)]
                for m, (model, tokens) in enumerate(
                    zip(recording.models, recording.written[row], strict=True)
                )
            }
            for row, question in enumerate(questions)
        }
        (folder / "replies.json").write_text(json.dumps(replies))
        shutil.copy(Path(__file__).with_name("player.py"), folder)

    def job(self, goal: str) -> dict[str, float]:
        """Optimizes from no lock file, and scores what is then in use on the fresh rows."""
        recording, path = self.recording, self.folder / "panel.swarm"
        models = [
            f'model m{m} = provider("player.py:Player", "{name}", '
            f"price = {{ input = {read:.6f}, output = {written:.6f} }})"
            for m, (name, (read, written)) in enumerate(
                zip(recording.models, recording.prices, strict=True)
            )
        ]
        names = ", ".join(f"m{m}" for m in range(len(models)))
        path.write_text("\n".join(models) + _SPEC.format(names=names, vote=self._vote, goal=goal))
        for left in ("panel.swarm.lock", "bill.txt"):
            (self.folder / left).unlink(missing_ok=True)
        began, quiet = time.process_time(), swarmlang.Progress()
        result = swarmlang.load(path, seed=self._seed, progress=quiet).optimize()
        seconds = time.process_time() - began
        bill = sum(map(float, (self.folder / "bill.txt").read_text().split()))
        # With no cache, so that a later job can't read what this paid for.
        fresh = swarmlang.load(path, cache=False, progress=quiet).evaluate(
            self.folder / "fresh.jsonl"
        )
        return self.against_best(fresh.score, fresh.usd_per_row) | {
            "grid": bill / recording.usd[self.labelled].sum(),
            "written": result.written,
            "claims": result.as_good is True,
            "seconds": seconds,
        }

    @property
    def best_model(self) -> int:
        """The best on all the rows, which no job can know."""
        return int(self.recording.scores.mean(axis=0).argmax())

    def against_best(self, score: float, usd: float) -> dict[str, float]:
        best = (self.fresh, self.best_model)
        gain = score - self.recording.scores[best].mean()
        return {"gain": gain, "cost": usd / self.recording.usd[best].mean()}


def measure(project: Project, limits: bool) -> dict[str, dict[str, float]]:
    found = {'as_good_as = "single"': project.job('as_good_as = "single"')}
    rivals = Rivals(project.recording, project.labelled, project.fresh) if limits else None
    for share in LIMITS if rivals else ():
        usd = share * project.recording.usd[:, project.best_model].mean()
        methods = {
            "swarmlang": project.job(f"subject_to = {{{{ usd <= {usd:.12f} }}}}"),
            "single model": project.against_best(*rivals.best_under(usd, LIMIT_MARGIN, False)),
            "agreement": project.against_best(*rivals.best_under(usd, LIMIT_MARGIN, True)),
            "agreement, no margin": project.against_best(*rivals.best_under(usd, 0, True)),
        }
        unit = project.recording.usd[project.fresh, project.best_model].mean()
        for name, figures in methods.items():
            found[f"{share}× {name}"] = figures | {"over": figures["cost"] * unit > usd}
    return found


def show(title: str, runs: list[dict[str, float]]) -> None:
    column = {key: np.array([run[key] for run in runs], float) for key in runs[0]}
    gain, error = 100 * column["gain"].mean(), 100 * column["gain"].std() / len(runs) ** 0.5
    cells = [f"{gain:+.2f} ± {error:.2f} points", f"{np.exp(np.log(column['cost']).mean()):.3f}×"]
    if "over" in column:
        cells.append(f"over the limit {column['over'].sum():.0f}/{len(runs)}")
    if "grid" in column:
        false = (column["claims"] * (column["gain"].round(9) < -0.01)).sum()
        cells += [
            f"paid {column['grid'].mean():.3f} of the grid",
            f"not written {(1 - column['written']).sum():.0f}",
            f"false claims {false:.0f}",
            f"{column['seconds'].mean():.1f} s",
        ]
    print(f"{title:52}", ", ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", default=["crux", "gsm"])
    parser.add_argument("--panels", nargs="+", default=["all"], choices=PANELS)
    parser.add_argument("--vote", default="Cascade", choices=["Cascade", "Majority"])
    parser.add_argument("--limits", action="store_true", help="also run five limits on cost")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=2000)
    options = parser.parse_args()
    print(f"The replies are recorded. Targets: {TARGETS}.")
    for panel in options.panels:
        overall = []
        for task in options.tasks:
            full, found = recordings.load(options.folder, task), defaultdict(list)
            for seed in range(options.first_seed, options.first_seed + options.seeds):
                recording = PANELS[panel](full, np.random.default_rng(seed))
                with tempfile.TemporaryDirectory() as folder:
                    project = Project(Path(folder), recording, seed, options.vote)
                    for name, figures in measure(project, options.limits).items():
                        found[name].append(figures)
            for name, runs in found.items():
                show(f"{panel}, {task}, {name}", runs)
            overall += next(iter(found.values()))
        show(f"{panel}, all tasks", overall)


if __name__ == "__main__":
    main()
