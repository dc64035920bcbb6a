"""What a job keeps, writes and says: costs, losses, the constant answer, and lucky leads."""

import json

import pytest

from tests.optimize.test_prompt_stages import SOLO
from tests.support.panel import PANEL, kept_edges, key, number, section
from tests.support.server import completion

TRAIN, VALIDATE, TEST = range(60), range(100, 130), range(200, 240)
FILES = 'train = "train.jsonl"\nvalidate = "validate.jsonl"\ntest = "test.jsonl"'
CHOICE = SOLO.replace("gather notes", "model = choose(first, second)\ngather notes")
PAIR = PANEL.replace("agents ~> agents", "").replace(
    '"honest", "liar", "liar", "honest", "liar"', '"lead", "b", "c"'
)
FREE, PAID, DEAR = (f", price = {{ input = {n}, output = {n} }}" for n in (0, 10, 50))
UNKNOWN = ""


def write(project, source, settings, label=key, validate=True, **model):
    for name, numbers in (("train", TRAIN), ("validate", VALIDATE), ("test", TEST)):
        project.rows(f"{name}.jsonl", [{"n": n, "answer": label(n)} for n in numbers])
    files = FILES if validate else FILES.replace('"validate.jsonl"', "none")
    project.spec(
        source.replace('data = "quiz.jsonl"', files).replace("SETTINGS", settings), **model
    )


def models(*prices):
    names = ("first", "second", "third", "fourth", "fifth")
    return "\n".join(f'model {n} = openai("{n}"{p})' for n, p in zip(names, prices, strict=False))


def choose(project, server, prices, is_right, settings="", flags="", **options):
    """Optimizes a choice of two models. `is_right` takes a model's name and a row's number."""
    server.answer = lambda call: key(number(call), not is_right(call.body["model"], number(call)))
    write(project, CHOICE, f"stages = [models()]\n{settings}", model=models(*prices), **options)
    return project.swarm(f"optimize s.swarm --json {flags}")


def chosen_model(project):
    return section(project).get("nodes", {}).get("answer", {}).get("model", "first")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prices", "cost"),
    [
        ((FREE, PAID), "$0.00012 a row against $0 a row"),
        ((PAID, FREE), "$0 a row against $0.00012 a row"),
        ((PAID, UNKNOWN), "an unknown price against $0.00012 a row"),
        ((UNKNOWN, PAID), "$0.00012 a row against an unknown price"),
        ((FREE, UNKNOWN), "an unknown price against $0 a row"),
        ((UNKNOWN, UNKNOWN), "1× the tokens, with dearer models"),
        ((PAID, DEAR), "5× the cost"),
    ],
)
def test_costs_are_compared_in_one_unit(project, server, prices, cost):
    """The second model is better on the validation rows, and the same on the test rows."""
    done = choose(project, server, prices, lambda model, n: model == "second" or n in TEST)

    verdict = done.json["verdict"]
    assert f"at 1 call a row against 1, and {cost}" in verdict
    assert ("It is cheaper" in verdict) == (prices == (PAID, FREE))


@pytest.mark.parametrize(
    ("prices", "cheapest"),
    [
        ((FREE, PAID), "first"),
        ((PAID, FREE), "second"),
        ((DEAR, PAID), "second"),
        ((UNKNOWN, FREE), "second"),
        ((PAID, UNKNOWN), "first"),
        ((UNKNOWN, UNKNOWN), "first"),
    ],
)
def test_a_tie_goes_to_the_cheaper_and_an_unknown_price_is_not_zero(
    project, server, prices, cheapest
):
    choose(project, server, prices, lambda model, n: True)
    assert chosen_model(project) == cheapest


def test_the_frontier_from_free_to_paid_is_in_dollars(project, server):
    done = choose(project, server, (FREE, PAID), lambda model, n: model == "second" or n % 2)
    assert [found["frontier"] for found in done.json["candidates"]] == [True, True]


def misleading(model, n):
    """The second model is the better one everywhere but on the test rows."""
    return (model == "second") != (n in TEST)


@pytest.mark.parametrize("validate", [True, False])
def test_a_loss_on_the_test_rows_writes_nothing_and_exits_with_1(project, server, validate):
    done = choose(
        project, server, (PAID, DEAR), misleading, flags="--report r.html", validate=validate
    )

    done.failed_with("below the spec as written", "nothing was written to s.swarm.lock")
    report = done.json
    assert (report["written"], report["worse_than"], report["improved"]) == (False, "start", False)
    assert "1.00 to 0.00" in report["verdict"] and "no lock file was written" in report["verdict"]
    assert "no lock file was written" in project.read("r.html")
    result = project.load().optimize()
    assert not result.written and "Wrote nothing to s.swarm.lock" in str(result)
    assert not (project.folder / "s.swarm.lock").exists()


@pytest.mark.parametrize(("limit", "code"), [(0.0002, 0), (0.01, 1)])
def test_only_a_limit_that_the_start_fails_asks_for_a_loss(project, server, limit, code):
    settings = f"subject_to = {{{{ usd <= {limit} }}}}"
    done = choose(project, server, (DEAR, PAID), misleading, settings)

    assert done.code == code and (project.folder / "s.swarm.lock").exists() == (code == 0)
    assert ("It gives up score to meet `subject_to`" in done.json["verdict"]) == (code == 0)


def test_a_score_that_reads_cost_has_made_its_trade_already(project, server):
    server.answer = lambda call: key(number(call), not misleading(call.body["model"], number(call)))
    source = CHOICE.replace("output == label.answer", "(output == label.answer) - 10 * usd")
    write(project, source, "stages = [models()]\non_failure = -1", model=models(DEAR, PAID))
    project.swarm("optimize s.swarm").failed_with("nothing was written")


@pytest.fixture
def locked(project, server):
    """A lock file that has the second model. The replies are then forgotten."""
    choose(project, server, (PAID, DEAR), lambda model, n: model == "second")
    for path in (project.folder / ".swarm").glob("cache*"):
        path.unlink()
    return project.read("s.swarm.lock")


def test_a_loss_against_the_lock_file_leaves_it_as_it_was(project, server, locked):
    done = choose(project, server, (PAID, DEAR), lambda model, n: not misleading(model, n))

    done.failed_with("below the lock file")
    assert project.read("s.swarm.lock") == locked
    assert done.json["worse_than"] == "previous" and done.json["test"]["previous"]["score"] == 1


def test_a_lock_file_that_loses_to_the_spec_is_said_to(project, server, locked):
    done = choose(project, server, (PAID, DEAR), misleading)

    assert done.code == 1 and "delete that file" in done.json["verdict"]
    assert project.read("s.swarm.lock") == locked


def test_a_lock_file_over_a_new_limit_is_replaced_by_a_worse_graph(project, server, locked):
    limit = "subject_to = {{ usd <= 0.0002 }}"
    done = choose(project, server, (PAID, DEAR), lambda model, n: model == "second", limit)

    assert done.code == 0 and chosen_model(project) == "first"
    assert "replaces scores 1.00, but doesn't meet `subject_to`" in done.json["verdict"]


def test_a_loss_leaves_a_stale_lock_file_and_says_that_it_is_stale(project, server, locked):
    server.answer = lambda call: key(number(call), not misleading(call.body["model"], number(call)))
    project.write("s.swarm", project.read("s.swarm").replace("a student", "a pupil"))

    project.swarm("optimize s.swarm").failed_with("is still stale")

    assert project.read("s.swarm.lock") == locked


def test_no_lock_never_replaces_a_lock_file_that_is_shown_to_be_better(project, server, locked):
    project.write("s.swarm", project.read("s.swarm").replace("[models()]", "[]"))
    project.swarm("optimize s.swarm --no-lock").failed_with("below the lock file")
    assert project.read("s.swarm.lock") == locked


@pytest.mark.parametrize(("lead", "kept"), [(40, "second"), (1, "second"), (-1, "first")])
def test_with_no_validation_the_test_rows_guard_the_lock_file(project, server, locked, lead, kept):
    """`lead` is how many more test rows the lock file's model gets right."""
    loser = "first" if lead > 0 else "second"
    server.answer = lambda call: key(
        number(call), call.body["model"] == loser and number(call) in TEST[: abs(lead)]
    )
    write(project, CHOICE, "stages = []", validate=False, model=models(PAID, DEAR))

    done = project.swarm("optimize s.swarm --json")

    assert chosen_model(project) == kept and done.code == (lead > 0)
    assert (project.read("s.swarm.lock") == locked) == (lead > 0)
    assert "the test rows chose between the two" in done.json["verdict"]


def mostly_a(n):
    return "B" if n % 20 == 0 else "A"


def test_a_graph_that_always_gives_the_common_class_is_no_real_gain(project, server):
    server.answer = lambda call: "A" if call.shown else key(number(call))
    write(project, SOLO, "stages = [demos(sets = 1)]", mostly_a)

    report = project.ok("optimize s.swarm --json").json

    assert report["test"]["optimized"]["score"] == 0.95
    assert not report["improved"] and not section(project)["improved"]
    assert 'not shown to beat a constant answer (always "A": 0.95)' in report["verdict"]
    assert "The gain is real" not in report["verdict"] and "Commit" not in report["verdict"]
    assert report["test"]["constant"]["calls_per_row"] == 0


@pytest.mark.parametrize(
    ("changes", "label", "about", "score"),
    [
        ({}, lambda n: "C" if n in TEST else "D", 'always "D"', 0),
        (
            {"output == label.answer": '(output == label.answer) * (1 + 99 * (output == "B"))'},
            mostly_a,
            'always "B"',
            5,
        ),
        (
            {
                "answer: Letter": "answer: int",
                "output == label.answer": '(output > "B") == label.answer',
            },
            lambda n: 1,
            'always "C"',
            1,
        ),
        (
            {
                "-> Letter": "-> text",
                "answer: Letter": "answer: list[text]",
                "== label": "in label",
            },
            lambda n: [f"only {n}", "any"],
            'always "any"',
            1,
        ),
        (
            {
                "-> Letter": "-> text",
                "answer: Letter": "answer: text",
                "input n": "input private n",
            },
            mostly_a,
            "always the same answer",
            0.95,
        ),
    ],
    ids=["not from test rows", "by the score", "no label fits", "accepted answers", "private"],
)
def test_the_constant_is_the_best_by_the_specs_score(project, server, changes, label, about, score):
    server.answer, source = lambda call: "A", SOLO
    for old, new in changes.items():
        source = source.replace(old, new)
    write(project, source, "stages = []", label)

    constant = project.load().optimize().tested["constant"]

    assert (constant.about, constant.summary.score) == (about, score)


JUDGED = SOLO.replace("{{ output == label.answer }}", "Grade({{ label.answer }})") + (
    'op Grade(gold: text) -> bool { each said: Letter\n prompt = "Grade {{ said }} {{ gold }}" }\n'
)


def graded(call):
    if call.prompt.startswith("Grade"):
        return json.dumps(len(set(call.prompt.split()[1:3])) == 1)
    return key(number(call), not call.shown)


def test_a_paid_judge_is_asked_little_about_constants(project, server):
    server.answer = graded
    write(project, JUDGED, "stages = []", mostly_a)

    report = project.ok("optimize s.swarm --json").json

    assert report["test"]["constant"]["score"] == 0.95
    assert len(server.calls) <= 2 * (len(VALIDATE) + len(TEST)) + 3 * 12 + len(TEST)


def test_no_gain_is_called_real_where_the_budget_left_out_the_constant(project, server):
    server.answer = graded
    write(project, JUDGED, "stages = [demos(sets = 1)]\nmax_calls = 340")

    report = project.ok("optimize s.swarm --json").json

    assert report["test"]["start"]["gain"] == 1 and not report["improved"]
    assert "could not be compared with a constant answer" in report["verdict"]


def test_controls_that_repeat_another_are_left_out(project, server):
    server.answer = lambda call: key(number(call), "lead" not in call.system)
    write(project, PAIR, "stages = [edges(steps = 16)]")
    report = project.ok("optimize s.swarm --json").json
    assert list(report["test"]) == ["optimized", "start", "constant", "single", "random"]
    assert report["same_as"] == {"voted": "single", "full": "start"}

    write(project, PAIR, "stages = []")
    (project.folder / "s.swarm.lock").unlink()
    report = project.ok("optimize s.swarm --json").json
    assert report["same_as"] == {"random": "optimized", "full": "optimized"}


EVERY_MODEL = """
from swarmlang import Stage

class Every(Stage):
    async def propose(self, study, current):
        return [current.tuned(m, {"answer": {"model": m}}) for m in study.swarm.op(0).models[1:]]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows_won", "rivals", "kept"),
    [(2, 1, "first"), (3, 1, "first"), (4, 1, "second"), (4, 4, "first"), (7, 4, "second")],
)
def test_a_dearer_model_needs_more_rows_the_more_rivals_there_are(
    project, server, rows_won, rivals, kept
):
    server.answer = lambda call: key(
        number(call), call.body["model"] != "second" and number(call) in VALIDATE[:rows_won]
    )
    offered = ", ".join(["second", "third", "fourth", "fifth"][:rivals])
    source = CHOICE.replace("first, second", f"first, {offered}")
    project.write("every.py", EVERY_MODEL)
    write(
        project, source, 'stages = [stage("every.py:Every")]', model=models(PAID, *[DEAR] * rivals)
    )

    done = project.ok("optimize s.swarm")

    assert chosen_model(project) == kept
    assert ("that lead may be luck" in done.err) == (kept == "first")


@pytest.mark.parametrize(("helped", "is_kept"), [(VALIDATE[:3], False), (range(0, 240, 10), True)])
def test_training_rows_settle_a_small_lead_of_demonstrations(project, server, helped, is_kept):
    server.answer = lambda call: completion(
        key(number(call), not call.shown and number(call) in helped),
        usage=(10 + 10 * len(call.shown), 2),
    )
    write(project, SOLO, "stages = [demos(sets = 3)]")
    project.ok("optimize s.swarm")
    assert ("nodes" in section(project)) == is_kept


def test_training_rows_settle_a_small_lead_of_a_dearer_model(project, server):
    done = choose(project, server, (PAID, DEAR), lambda model, n: model == "second" or n % 10)
    assert [found["score"] for found in done.json["candidates"]] == [0.9, 1]
    assert chosen_model(project) == "second"


def test_the_graph_in_use_is_not_given_up_for_a_cheaper_one_that_trails(project, server):
    server.answer = lambda call: key(number(call), number(call) == VALIDATE[len(call.system) % 9])
    write(project, PAIR.replace('"c"', '"cc"'), "stages = [edges(steps = 16)]")
    report = project.ok("optimize s.swarm --json").json
    assert len(report["candidates"]) > 1 and len(kept_edges(project)) == 3
