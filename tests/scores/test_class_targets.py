"""Whole jobs that aim at a figure over classes."""

import pytest
from sklearn import metrics

import swarmlang
from benchmarks.scores.jobs import job
from benchmarks.scores.world import rows
from tests.support.project import ROOT

FOLDER = ROOT / "benchmarks/scores"


def figure_by_scikit_learn(summary):
    labels = [run.example.labels["kind"] for run in summary.runs]
    return metrics.balanced_accuracy_score(labels, [run.output for run in summary.runs])


def test_the_target_decides_which_model_is_kept():
    by_accuracy, blunt = job(0, "accuracy", "One", 600, new_rows=300)
    balanced, keen = job(0, "balanced_accuracy", "One", 600, new_rows=300)
    assert by_accuracy.kept.name == "start" and "keen" in balanced.kept.name
    assert keen["balanced_accuracy"].score > blunt["balanced_accuracy"].score + 0.2
    assert keen["accuracy"].score < blunt["accuracy"].score
    assert "Every score is balanced accuracy." in balanced.verdict


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["voters()", "edges()", "demos(sets = 2)"])
def test_no_reported_figure_is_the_score_that_guided_the_search(stage):
    result, _ = job(1, "balanced_accuracy", "Vote", 500, stage=stage)
    summaries = [*result.test.values(), *(entry.validation for entry in result.judged)]
    assert [one.score for one in summaries] == pytest.approx(
        list(map(figure_by_scikit_learn, summaries))
    )
    assert {run.score for one in result.test.values() for run in one.runs} == {0, 1}
    found, validated = result.to_json(), {entry.validation.score for entry in result.judged}
    assert {point["score"] for point in found["frontier"] if not point["single"]} <= validated
    assert {step["score"] for step in found["steps"]} <= {None}
    start, kept = (figure_by_scikit_learn(result.test[name]) for name in ("start", "optimized"))
    assert found["test"]["start"]["gain"] == pytest.approx(kept - start)
    if stage != "demos(sets = 2)":
        voters = [result.wiring.edge_name(edge) for edge in result.kept.overlay.edges]
        assert sum("keens" in name for name in voters) > 2 * sum("blunts" in n for n in voters)


@pytest.mark.slow
def test_as_good_as_is_held_to_the_figure_itself(project):
    project.write("world.py", (FOLDER / "world.py").read_text("utf-8"))
    source = (FOLDER / "imbalanced.swarm").read_text("utf-8").replace("Majority", "Cascade")
    project.write("s.swarm", source.replace("stages = [stage]", 'as_good_as = "single"'))
    spec = project.load(swarm="Vote", set={"target": '"balanced_accuracy"'})
    result = spec.optimize(rows(500, 0))
    # By accuracy, the best single agent would be a blunt one.
    assert result.tested["single"].about.startswith("keens")
    assert result.test["optimized"].calls_per_row < result.test["start"].calls_per_row
    single, kept = (figure_by_scikit_learn(result.test[n]) for n in ("single", "optimized"))
    assert result.margin[0] == pytest.approx(kept - single) and kept > 0.7
    assert "against calls" not in spec.report(result)


@pytest.mark.slow
def test_the_lock_file_gives_no_estimate_of_the_search_as_a_reason(project):
    for name in ("world.py", "imbalanced.swarm"):
        project.write(name, (FOLDER / name).read_text("utf-8"))
    spec = swarmlang.load("imbalanced.swarm", swarm="Vote", set={"target": '"balanced_accuracy"'})
    spec.optimize(rows(500, 0))
    lock = project.read("imbalanced.swarm.lock")
    assert '"why"' in lock and "estimates" not in lock
