"""`voters()`, `as_good_as`, `tolerance` and `subject_to`, on models of unequal price and skill."""

import json
import random
import re

import pytest

from tests.support.panel import kept_edges, number, section
from tests.support.server import completion, with_logprobs

pytestmark = pytest.mark.slow

SPEC = """
import std.decide
type Word = text
op Answer -> Word { prompt = "Question {{ input.n }}" }
swarm Quiz {
  input n: int
  panel = [Answer(model = m) for m in [NAMES]]
  vote = decide.Cascade()
  panel ~> vote
  output vote
}
optimize Quiz {
  label answer: Word
  data = "quiz.jsonl"
  maximize = {{ output == label.answer }}
  SETTINGS
}
"""
# The price of each model, and the hardest question that it knows. Questions go from 0 to 1.
PANEL = {
    "tiny": (1, 0.7),
    "small": (1.5, 0.72),
    "medium": (3, 0.78),
    "overpriced": (90, 0.5),
    "big": (60, 0.93),
}
CALL = 12e-6
"""The dollars of one call at a price of 1."""
GRID = 400 * CALL * sum(price for price, _ in PANEL.values())


def key(n, off_by=0):
    return f"Word{n + off_by}"


def reply(model, n, panel=PANEL):
    """A model that doesn't know gives a wrong answer, which others seldom share."""
    knows = random.Random(n).random() <= panel[model][1]
    return key(n, 0 if knows else random.Random(f"{model} {n}").randint(1, 30))


def write(project, server, settings, spec=SPEC, panel=PANEL, rows=400):
    server.answer = lambda call: reply(call.body["model"], number(call), panel)
    project.rows("quiz.jsonl", [{"n": n, "answer": key(n)} for n in range(rows)])
    project.rows("fresh.jsonl", [{"n": n, "answer": key(n)} for n in range(1000, 1500)])
    models = "\n".join(
        f'model {name} = openai("{name}", price = {{ input = {price}, output = {price} }})'
        for name, (price, _) in panel.items()
    )
    project.spec(spec.replace("NAMES", ", ".join(panel)).replace("SETTINGS", settings), models)


def bill(server, panel=PANEL):
    return CALL * sum(panel[call.body["model"]][0] for call in server.calls)


def fresh(project):
    found = project.ok("eval s.swarm --data fresh.jsonl --json").json
    return found["score"], found["usd_per_row"] / CALL


def alone(model):
    return sum(reply(model, n) == key(n) for n in range(1000, 1500)) / 500


def test_it_finds_a_cheap_cascade_that_is_as_good_for_a_part_of_the_grid(project, server):
    write(project, server, 'as_good_as = "single"')
    report = project.ok("optimize s.swarm --json").json

    assert report["usd"] == pytest.approx(bill(server)) and bill(server) < 0.4 * GRID
    assert report["verdict"].startswith("Against the best single agent, panel[4] (big), the")
    assert report["gains"][0]["stage"] == "voters" and report["as_good"] is None
    saved = report["test"]["single"]["usd_per_row"] - report["test"]["optimized"]["usd_per_row"]
    assert report["pays_back_after_rows"] == pytest.approx(report["usd"] / saved, rel=0.06)
    assert report["loss_ruled_out"] == -report["test"]["single"]["gain_interval"][0]
    assert {point["name"] for point in report["frontier"] if point["single"]} == {*PANEL}
    score, price = fresh(project)
    assert score >= alone("big") - 0.015 and price < 60 / 2.5


def test_the_lock_file_the_graph_the_plan_and_the_report_show_the_rule(project, server):
    write(project, server, 'as_good_as = "single"')
    out = project.ok("optimize s.swarm --report r.html").out

    waves = section(project)["nodes"]["vote"]["arguments"]["waves"]
    assert waves[0]["reached"] == 1 and waves[-1]["models"] == ["big"]
    assert json.dumps(waves[-1]) in project.read("s.swarm.lock")
    server.calls.clear()
    project.ok("eval s.swarm --data fresh.jsonl")
    asked = sum(call.body["model"] == "big" for call in server.calls) / 500
    assert waves[-1]["reached"] == pytest.approx(asked, abs=0.07)
    share = f"{waves[-1]['reached']:.0%}"
    assert f"wave {len(waves)}, {share} of rows" in project.ok("graph s.swarm --format dot").out
    assert share in out and "The rule of vote" in project.read("r.html")
    row = project.ok("plan s.swarm --json").json["run"]
    assert row["least_calls"] == len(waves[0]["ask"])
    assert row["most_calls"] == sum(len(wave["ask"]) for wave in waves)
    assert row["calls"] == pytest.approx(len(server.calls) / 500, rel=0.1)


@pytest.mark.parametrize("vote", ["Cascade", "Majority"])
def test_a_limit_that_one_agent_meets_is_met_and_another_needs_no_new_search(project, server, vote):
    scores = []
    for limit, model in ((70, "big"), (25, "medium"), (3.2, "medium"), (1, "tiny"), (70, "big")):
        goal = f"subject_to = {{{{ usd <= {limit * CALL * 1.000001:.12f} }}}}"
        write(project, server, goal, SPEC.replace("Cascade", vote))
        server.calls.clear()
        report = project.ok("optimize s.swarm --json").json
        if scores:  # no more than running its graph on the rows that it had not yet seen
            assert bill(server) <= 160 * limit * CALL
        score, price = fresh(project)
        assert price <= limit * 1.000001 and score >= alone(model) - 0.005, report["verdict"]
        scores.append(score)
    assert scores[0] == scores[-1] > scores[-2]


def test_a_limit_that_nothing_meets_is_an_error(project, server):
    write(project, server, "subject_to = {{ usd <= 0.000001 }}", rows=80)
    project.swarm("optimize s.swarm").failed_with("no graph that was found meets", "$1.2e-05")


def test_a_limit_on_calls_steers_the_search(project, server):
    write(project, server, "subject_to = {{ calls <= 1.2 and usd < 0.0003 }}")
    assert project.ok("optimize s.swarm --json").json["kept"] == "medium"


@pytest.mark.parametrize(
    ("goal", "control", "least", "dearest"),
    [
        ('as_good_as = "panel[2]"', "reference", 0.75, 3),
        ('as_good_as = "start"', "start", 0.75, 16),
        ("as_good_as = 0.6", "single", 0.6, 1),
        ('as_good_as = "single"\ntolerance = 0.35', "single", 0.6, 1),
    ],
)
def test_as_good_as_takes_a_node_the_start_or_a_number(
    project, server, goal, control, least, dearest
):
    write(project, server, goal)
    assert control in project.ok("optimize s.swarm --json").json["test"]
    score, price = fresh(project)
    assert score >= least and price <= dearest + 1e-6


def test_a_score_that_is_out_of_reach_writes_nothing(project, server):
    write(project, server, "as_good_as = 1.5", rows=100)
    done = project.swarm("optimize s.swarm --json")
    done.failed_with("what `as_good_as` names")
    assert done.json["as_good"] is False and not (project.folder / "s.swarm.lock").exists()


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ('as_good_as = "panel[9]"', "`Quiz` has no node `panel[9]`"),
        ("as_good_as = true", "`as_good_as` can't take"),
        ("tolerance = -1", "`tolerance` must be greater than or equal to 0"),
    ],
)
def test_a_goal_that_names_nothing_is_a_compile_error(project, server, goal, message):
    write(project, server, goal, rows=10)
    project.swarm("check s.swarm").failed_with(message)


def test_a_dear_start_is_tested_on_a_sample(project, server):
    write(project, server, 'as_good_as = "single"', SPEC.replace("Cascade", "Majority"))
    test = project.ok("optimize s.swarm --json").json["test"]
    assert 10 <= test["start"]["rows"] < test["optimized"]["rows"] / 2
    assert bill(server) < 0.5 * GRID


def test_confidence_lets_one_cheap_model_answer_the_easy_rows(project, server):
    panel = {"tiny": PANEL["tiny"], "big": PANEL["big"]}
    write(project, server, 'as_good_as = "single"', panel=panel)

    def answer(call):
        model, n = call.body["model"], number(call)
        sure = 1 - 0.5 * random.Random(n).random() ** 2
        return with_logprobs(call, (reply(model, n), sure))

    server.answer = answer
    project.ok("optimize s.swarm")
    assert section(project)["nodes"]["vote"]["arguments"]["by_confidence"]
    score, price = fresh(project)
    assert score >= alone("big") - 0.02 and price < 60 / 2.5


def test_it_learns_that_spelling_counts_where_the_score_says_so(project, server):
    write(project, server, 'as_good_as = "single"')

    def answer(call):
        model, n = call.body["model"], number(call)
        return key(n).lower() if model == "tiny" and n % 5 == 0 else reply(model, n)

    server.answer = answer
    project.ok("optimize s.swarm")
    assert section(project)["nodes"]["vote"]["arguments"]["exact"]
    assert fresh(project)[0] >= alone("big") - 0.02


def test_a_score_that_charges_for_dollars_gets_the_rule_that_is_best_after_the_charge(
    project, server
):
    spec = SPEC.replace("{{ output == label.answer }}", "{{ (output == label.answer) - X * usd }}")
    prices = []
    for charge in (20, 3000):
        write(project, server, "on_failure = -9", spec.replace("X", str(charge)))
        project.ok("optimize s.swarm --no-lock")
        prices.append(fresh(project)[1])
    assert prices[0] > 10 and prices[1] < 3.5


def test_a_cascade_that_feeds_another_node_is_learned_too(project, server):
    spec = SPEC.replace(
        "swarm Quiz", "op Tidy -> Word { each said: Word\nvalue = {{ said }} }\nswarm Quiz"
    ).replace("~> vote\n  output vote", "-> vote\ntidy = Tidy()\nvote -> tidy\noutput tidy")
    write(project, server, 'as_good_as = "single"', spec)
    project.ok("optimize s.swarm")
    score, price = fresh(project)
    assert score >= alone("big") - 0.015 and price < 60 / 2.5


def test_voters_are_chosen_again_once_demonstrations_have_helped_them(project, server):
    write(project, server, 'as_good_as = "single"')
    # The untaught cascade must leave something to mend for demonstrations to be tried.
    panel = PANEL | {"big": (60, 0.8), "taught": (0, 0.97)}
    server.answer = lambda c: reply("taught" if c.shown else c.body["model"], number(c), panel)
    report = project.ok("optimize s.swarm --json").json

    assert [gain["stage"] for gain in report["gains"]] == ["voters", "demos", "demos", "voters"]
    assert kept_edges(project) == ["panel[0] -> vote"] and fresh(project)[0] > 0.9


def test_a_teacher_in_the_panel_is_paid_for_once(project, server):
    spec = SPEC.replace("answer: Word", "answer: Word = Answer(model = big)")
    write(project, server, 'as_good_as = "single"\ntolerance = 0.05', spec)
    report = project.ok("optimize s.swarm --json").json

    assert sum(call.body["model"] == "big" and not call.shown for call in server.calls) == 400
    assert report["test"]["single"]["score"] == 1 and "agreement with" in report["verdict"]
    assert report["test"]["optimized"]["usd_per_row"] < 60 * CALL / 2


@pytest.mark.parametrize("limit", ["max_usd = 1.2", "max_calls = 900"])
def test_a_budget_holds_and_concurrency_changes_nothing(project, server, limit):
    locks = []
    for concurrency in (1, 32):
        write(project, server, f'as_good_as = "single"\n{limit}')
        server.calls.clear()
        server.answer = lambda c: completion(reply(c.body["model"], number(c)), usage=(10, 110))
        project.ok(
            f"optimize s.swarm --cache-dir c{concurrency} --no-lock --concurrency {concurrency}"
        )
        assert 10 * bill(server) <= 1.2 if "usd" in limit else len(server.calls) <= 900
        locks.append(project.read("s.swarm.lock"))
    assert locks[0] == locks[1] and "waves" in locks[0]


def test_the_units_of_the_score_change_nothing(project, server):
    rules = []
    for score in ("output == label.answer", "(output == label.answer) * 0.001"):
        write(
            project, server, 'as_good_as = "single"', SPEC.replace("output == label.answer", score)
        )
        project.ok("optimize s.swarm --no-lock")
        rules.append(section(project)["nodes"])
    assert rules[0] == rules[1]


def simulated(project, accuracies, prices, settings, vote, rows):
    models = "\n".join(
        f"model m{m} = simulated(truth = {{{{ label.answer }}}}, accuracy = {accuracy}, "
        f"price = {{ input = {price}, output = {price} }})"
        for m, (accuracy, price) in enumerate(zip(accuracies, prices, strict=True))
    )
    names = ", ".join(re.findall(r"m\d+", models))
    spec = SPEC.replace("NAMES", names).replace("SETTINGS", settings).replace("Cascade", vote)
    project.spec(spec.replace("Word = text", 'Word = "A" | "B" | "C" | "D"'), models)
    project.rows("quiz.jsonl", [{"n": n, "answer": "ABCD"[n % 4]} for n in range(rows)])


def test_three_honest_voters_among_four_liars_are_found_on_nine_seeds_of_ten(project):
    simulated(project, [0.1, 0.84, 0.1, 0.84, 0.1, 0.84, 0.1], [1] * 7, "", "Majority", 400)
    kept = [project.load(seed=seed, lock=False).optimize().kept.name for seed in range(10)]
    assert kept.count("a vote of m1, m3, m5") >= 9, kept


def test_as_good_is_seldom_claimed_where_it_is_false(project):
    """Only the dear model is within the tolerance, and the cheap one is just outside it."""
    goal = 'as_good_as = "single"\ntolerance = 0.1\nstages = [voters()]'
    simulated(project, [0.79, 0.9], [1, 100], goal, "Majority", 200)
    results = [project.load(seed=seed, lock=False).optimize() for seed in range(40)]
    cheap = [result for result in results if result.kept.name == "m0"]
    assert len(cheap) >= 5 and sum(result.as_good is True for result in cheap) <= 2
