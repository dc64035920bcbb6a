"""Where the output is a label: its figures, its confusions, and a target over classes."""

import random
import re

import pytest
from sklearn import metrics

from benchmarks.scores.intervals import TASKS, rates
from swarmlang.diagnostics import UsageError
from swarmlang.evaluate.gains import metric_gains, paired_gain

FAILS = "!"


def echo(project, rows, maximize, classes="abcde", more="", private=""):
    """A swarm that gives the second of each pair of classes, or fails."""
    project.spec(f"""
        import std.score
        type Kind = {" | ".join(f'"{name}"' for name in classes) or "text"}
        op Echo -> Kind {{
          value = {{{{ input.said if input.said != "!" else input.said[9] }}}}
        }}
        swarm S {{ input n: int
          input {private} said: text
          echo = Echo()
          output echo }}
        optimize S {{ label kind: Kind
          test = "rows.jsonl"
          maximize = {maximize}
          {more} }}
    """)
    project.rows("rows.jsonl", [{"n": n, "kind": a, "said": b} for n, (a, b) in enumerate(rows)])
    return project.load()


def drawn(seed, count=60):
    """`d` is never predicted, `e` is no row's label, and some rows fail."""
    rng = random.Random(seed)
    labels = [*"abcd", *rng.choices("abcd", [8, 4, 2, 1], k=count - 4)]
    return [(a, a if a != "d" and rng.random() < 0.7 else rng.choice("abce!")) for a in labels]


def by_scikit_learn(rows, average="macro"):
    labels, outputs = zip(*rows, strict=True)
    return metrics.precision_recall_fscore_support(
        labels, outputs, labels=sorted(set(labels)), average=average, zero_division=0
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("score", ["{{ output == label.kind }}", "score.Exact({{ label.kind }})"])
def test_the_figures_need_no_setting_and_are_those_of_scikit_learn(project, seed, score):
    echo(project, rows := drawn(seed), score)
    found = project.ok("eval s.swarm --json").json
    classes = found["classes"]
    assert found["failed"] == sum(said == FAILS for _, said in rows) > 0
    assert classes["accuracy"]["score"] == pytest.approx(found["score"])
    figures = [classes[name] for name in ("precision", "recall", "macro_f1")]
    assert [one["score"] for one in figures] == pytest.approx(by_scikit_learn(rows)[:3])
    assert all(one["interval"][0] < one["score"] < one["interval"][1] for one in figures)
    keys = ("precision", "recall", "f1", "rows")
    for key, wanted in zip(keys, by_scikit_learn(rows, None), strict=True):
        assert [classes["by_class"][name][key] for name in "abcd"] == pytest.approx(wanted)
    mistakes = {(a, b): rows.count((a, b)) for a, b in rows if b not in (a, FAILS)}
    assert {(c["label"], c["output"]): c["count"] for c in classes["confusions"]} == mistakes
    assert classes["confusions"][0]["count"] == max(mistakes.values())


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_eval_and_its_gate_use_the_figure_itself(project):
    spec = echo(project, rows := drawn(0), "score.BalancedAccuracy({{ label.kind }})")
    wanted = metrics.balanced_accuracy_score(*zip(*rows, strict=True))
    assert spec.evaluate().score == pytest.approx(wanted)
    assert spec.evaluate(repeat=3).interval == pytest.approx(spec.evaluate().interval)

    echo(project, rows, "score.MacroF1({{ label.kind }})")
    f1, found = by_scikit_learn(rows)[2], project.ok("eval s.swarm --json").json
    assert (found["figure"], found["score"]) == ("macro_f1", pytest.approx(f1))
    assert found["classes"]["accuracy"]["score"] > f1 + 0.05
    assert "macro-F1" in project.ok(f"eval s.swarm --min-score {f1 - 0.01}").out.splitlines()[0]
    project.swarm(f"eval s.swarm --min-score {f1 + 0.01}").failed_with("below --min-score")


def test_the_gain_between_two_evaluations_is_that_of_the_figure(project):
    old = drawn(1, 300)
    new = [(a, a if a in "cd" else b) for a, b in old]
    target, more = "score.MacroF1({{ label.kind }})", "metrics = { a = {{ output == 'a' }} }"
    # The rows must have the same inputs, so the second swarm mends its output by itself.
    before = echo(project, old, target, more=more).evaluate()
    mended = [n for n, (a, _) in enumerate(old) if a in "cd"]
    truth = {n: old[n][0] for n in mended}
    source = project.read("s.swarm").replace(
        "{{ input.said if", f"{{{{ {truth}[input.n] if input.n in {mended} else input.said if"
    )
    project.write("s.swarm", source)
    after = project.load().evaluate()
    gain, (low, high), rows = paired_gain(after, before)
    assert gain == pytest.approx(by_scikit_learn(new)[2] - by_scikit_learn(old)[2])
    assert 0 < low < gain < high and rows == 300
    counts = [sum(said == "a" for _, said in pairs) for pairs in (new, old)]
    assert metric_gains(after, before)["a"].gain == pytest.approx((counts[0] - counts[1]) / 300)
    with pytest.raises(UsageError, match="by a mean of rows, and the new by macro-F1"):
        paired_gain(after, echo(project, old, "{{ output == label.kind }}").evaluate())


@pytest.mark.parametrize("figure", ["macro_f1", "balanced_accuracy"])
def test_intervals_cover_and_false_gains_are_rare(figure):
    found = rates(figure, *TASKS["2 classes, one of 5%, 200 rows"], draws=150)
    assert found.figure >= 0.93 and found.gain >= 0.93 and found.false_gain < 0.05


def test_a_field_of_a_record_and_free_text_can_be_the_class(project):
    project.spec("""
        import std.score
        op Echo -> { kind: text } { value = {{ dict(kind=input.said) }} }
        swarm S { input said: text
          echo = Echo()
          output echo }
        optimize S { label kind: text
          maximize = score.MacroF1({{ label.kind }}, predicted = {{ output.kind }}) }
    """)
    rows = [("Cat", "cat."), ("cat", "dog"), ("dog", " DOG"), ("dog", "no idea")]
    found = project.load().evaluate([{"kind": a, "said": b} for a, b in rows])
    assert found.score == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert [*found.confusion.classes] == ["cat", "dog", "no idea"]


def test_an_output_that_is_no_label_gets_no_classes(project):
    echo(project, [("a", "a"), ("b", "c")], "{{ output == label.kind }}", classes="")
    assert "classes" not in project.ok("eval s.swarm --json").json


@pytest.mark.parametrize(
    ("maximize", "more", "message"),
    [
        ('score.MacroF1("a")', "", "`gold` takes a `{{ }}`"),
        ("score.MacroF1({{ output }})", "", "can't read `output`"),
        ("score.MacroF1({{ label.kind }}, {{ label.kind }})", "", "can't read `label`"),
        ("score.MacroF1({{ label }})", "", "needs one class for each row"),
        ("score.MacroF1({{ label.kind }})", "on_failure = -1", "a row that fails is a miss"),
    ],
)
def test_a_target_over_classes_is_checked(project, maximize, more, message):
    with pytest.raises(Exception, match=re.escape(message)):
        echo(project, [], maximize, more=more)


def test_a_large_matrix_starts_with_the_worst_confusion(project):
    names = [f"<c{n}>" for n in range(150)]
    rows = [(name, name) for name in names] + 3 * [("<c77>", "<c140>")] + [("<c5>", FAILS)]
    spec = echo(project, rows, "{{ output == label.kind }}", names)
    page = spec.report(spec.evaluate())
    headings = re.findall(r'<th scope="col"><span>(.*?)</span>', page)
    assert headings[:3] == ["(failed)", "&lt;c77&gt;", "&lt;c140&gt;"] and len(headings) == 151
    assert 'class="wrong3" title="&lt;c77&gt; → &lt;c140&gt;">3<' in page
    assert "<c77>" not in page and len(page) < 400_000


@pytest.mark.parametrize(("classes", "is_shown"), [("", False), (["secret", "b"], True)])
def test_a_report_names_no_class_that_may_quote_a_private_input(project, classes, is_shown):
    target = "score.MacroF1({{ label.kind }})"
    spec = echo(project, [("b", "secret"), ("b", "b")], target, classes, private="private")
    assert ("taken for secret" in (page := spec.report(spec.evaluate()))) == is_shown
    assert is_shown or "secret" not in page
