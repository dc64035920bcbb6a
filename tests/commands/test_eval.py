"""`swarm eval`, and the intervals behind it."""

import random

import pytest

from swarmlang.evaluate.statistics import mean_interval, paired_interval
from tests.support.panel import PANEL, key, number, play, write_panel

ONE = "--set 'roles=[\"honest\"]'"
SOLO = PANEL.replace("agents ~> agents", "")


@pytest.fixture
def quiz(project, server):
    server.answer = lambda call: key(number(call), number(call) % 2)
    write_panel(project, source=SOLO, rows=40)
    return project


def test_all_given_rows_are_scored_with_an_interval_and_broken_down(quiz):
    report = quiz.ok(f"eval s.swarm --data quiz.jsonl --by odd --json {ONE}").json
    assert (report["score"], report["rows"], report["calls_per_row"]) == (0.5, 40, 1)
    assert report["interval"] == pytest.approx([0.352, 0.648], abs=0.001)
    assert {name: group["score"] for name, group in report["by"].items()} == {"0": 1, "1": 0}
    quiz.swarm("eval s.swarm --by od").failed_with("no column `od`", "`odd`")


def test_min_score_sets_the_exit_code(quiz):
    quiz.ok(f"eval s.swarm --data quiz.jsonl --min-score 0.5 {ONE}")
    quiz.swarm(f"eval s.swarm --data quiz.jsonl --min-score 0.51 {ONE}").failed_with("below")


def test_repeats_are_new_draws_but_not_new_rows(quiz, server):
    once = quiz.ok(f"eval s.swarm --data quiz.jsonl --json {ONE}").json
    thrice = quiz.ok(f"eval s.swarm --data quiz.jsonl --json --repeat 3 {ONE}").json
    assert (thrice["rows"], thrice["interval"], thrice["calls"]) == (40, once["interval"], 80)


def test_sample_draws_graphs_from_the_learned_probabilities(quiz, server):
    server.answer = play
    before = quiz.ok("eval s.swarm --data quiz.jsonl --sample 5 --json").json
    quiz.ok("optimize s.swarm")
    after = quiz.ok("eval s.swarm --data quiz.jsonl --sample 5 --json").json
    assert before["calls_per_row"] == pytest.approx(2.5, abs=0.25)
    assert before["score"] < 0.5 and after["score"] > 0.8 and 1 < after["calls_per_row"] < 2.5


def test_a_budget_that_cannot_cover_the_rows_is_refused_first(quiz, server):
    quiz.swarm("eval s.swarm --data quiz.jsonl --max-calls 199").failed_with("takes 200 calls")
    assert not server.calls


def rescore(project, maximize, extra=""):
    write_panel(
        project, "", rows=40, source=extra + SOLO.replace("{{ output == label.answer }}", maximize)
    )
    return project.swarm(f"eval s.swarm --data quiz.jsonl --json {ONE}")


def test_a_recipe_can_be_the_score_and_its_calls_are_not_the_swarms(quiz, server):
    judge = (
        'op Judge(gold: text) -> bool { each said: Letter\n prompt = "{{ said }} {{ gold }}" }\n'
    )
    answer = server.answer
    server.answer = lambda call: (
        answer(call) if "Question" in call.prompt else str(len(set(call.prompt.split())) == 1)
    )
    report = rescore(quiz, "Judge({{ label.answer }})", judge).json
    assert (report["score"], report["calls_per_row"], report["calls"]) == (0.5, 1, 80)


def test_a_failed_row_scores_on_failure_and_a_score_can_charge_for_calls(quiz, server):
    server.answer = lambda call: "hm" if call.shown or number(call) % 2 else key(number(call))
    report = rescore(quiz, "{{ (output == label.answer) - 0.1 * calls }}\non_failure = -1").json
    assert (report["score"], report["failed"]) == (pytest.approx(-0.05), 20)


@pytest.mark.parametrize(
    ("maximize", "phrase"),
    [("{{ input.n - 5 }}", "on_failure"), ("{{ 1 / 0 }}", "failed on every row")],
)
def test_a_score_that_would_mislead_is_an_error(quiz, maximize, phrase):
    rescore(quiz, maximize).failed_with(phrase)


def test_python_with_effects_runs_once_for_a_row_however_often_it_is_scored(quiz):
    quiz.write("ops.py", "def check(said):\n open('log', 'a').write('x')\n return True")
    for _ in range(2):
        rescore(quiz, "Check()", 'op Check -> bool { each said: text\n python = "ops.py:check" }\n')
    assert quiz.read("log") == "x" * 40


@pytest.mark.parametrize("rows", [10, 40, 200])
@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda r: float(r.random() < 0.9), 0.9),
        (lambda r: r.betavariate(4, 1), 0.8),
        (lambda r: r.gauss(70, 10), 70),
    ],
)
def test_intervals_cover_and_a_gain_is_seldom_claimed_where_there_is_none(rows, draw, mean):
    rng, covered, claimed = random.Random(rows), 0, 0
    for _ in range(300):
        a, b = ([draw(rng) for _ in range(rows)] for _ in range(2))
        low, high = mean_interval(a)
        covered += low <= mean <= high
        claimed += paired_interval(a, b)[0] > 0
    assert covered >= 0.91 * 300 and claimed <= 0.05 * 300


@pytest.mark.parametrize("score", [0.0, 0.5, 1.0, 80.0])
def test_no_interval_has_zero_width(score):
    for low, high in (mean_interval([score] * 5), paired_interval([score] * 5, [score] * 5)):
        assert low < high


def test_an_op_that_lacks_what_every_row_needs_stops_the_job_and_is_no_score(quiz):
    quiz.write("ops.py", "import swarmlang\ndef check(said): swarmlang.require('absent', 'web')")
    op = 'op Check -> bool { each said: text\n python = "ops.py:check"\n on_error = "skip" }\n'
    finished = rescore(quiz, "Check()", op)
    finished.failed_with('pip install ".[web]"')
    assert "every row" not in finished.err


def test_a_scores_warning_reaches_the_user_once(quiz):
    quiz.write("ops.py", "def check(said, ctx):\n ctx.warn('odd label')\n return True")
    op = 'op Check -> bool { each said: text\n python = "ops.py:check" }\n'
    assert rescore(quiz, "Check()", op).err.count("score: odd label") == 1
