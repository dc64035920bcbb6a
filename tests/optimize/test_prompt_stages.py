"""The stages that tune prompts and choose models."""

import json
import random
import re
import shutil
from collections import Counter

import pytest

from swarmlang.contracts import Message
from swarmlang.optimize.stages.gptswarm.ucb1 import Bandit
from swarmlang.semantics.estimates import likely_tokens
from tests.support.panel import PANEL, coin, kept_edges, key, number, section, write_panel

pytestmark = pytest.mark.slow

SOLO = """
type Letter = "A" | "B" | "C" | "D"

op Think {
  system = "Think."
  prompt = "Consider {{ input.n }}"
}

op Answer(role: text = "a student") -> Letter {
  about = "Answers the quiz."
  gather notes: text
  system = "You are {{ role }}."
  prompt = "Question {{ input.n }} {{ notes | join }}"
}

swarm Quiz {
  input n: int
  answer = Answer()
  output answer
}

optimize Quiz {
  label answer: Letter
  data = "quiz.jsonl"
  maximize = {{ output == label.answer }}
  SETTINGS
}
"""
CHAIN = SOLO.replace("output answer", "think = Think()\n  think -> answer\n  output answer")


def demonstrations(project, node="answer"):
    return section(project).get("nodes", {}).get(node, {}).get("demonstrations", [])


def needs_an_example(call):
    """Right on a third of the rows, and on all once it has been shown a right answer."""
    if "Question" not in call.prompt:
        return "A thought."
    return key(number(call), not call.shown and number(call) % 3 != 0)


def test_demos_come_from_labels_spread_over_the_classes(project, server):
    server.answer = lambda call: key(number(call), len(set(call.shown)) < 4)
    write_panel(project, "", source=SOLO)

    finished = project.ok("optimize s.swarm")

    shown = demonstrations(project)
    counts = Counter(found["reply"] for found in shown)
    assert sorted(counts) == list("ABCD") and len(set(counts.values())) == 1
    assert all(found["reply"] == key(int(found["prompt"].split()[1])) for found in shown)
    assert "0.00 to 1.00" in finished.out and f"{len(shown)} training rows" in finished.err


def test_a_row_is_never_shown_its_own_answer(project, server):
    server.answer = needs_an_example
    write_panel(project, "", source=SOLO)
    project.ok("optimize s.swarm")
    project.ok("eval s.swarm --data quiz.jsonl")
    prompts = [
        [m["content"] for m in call.body["messages"] if m["role"] == "user"]
        for call in server.calls
    ]
    assert max(map(len, prompts)) > 1 and all(len(asked) == len(set(asked)) for asked in prompts)


@pytest.mark.parametrize(
    "stages",
    [
        "demos()",
        "online_demos()",
        "ucb1(iterations = 40, history = 6)",
        "ucb1(iterations = 9, history = 6), rewrite(), demos(), online_demos()",
    ],
)
def test_each_stage_finds_the_gain_alone_and_together(project, server, stages):
    server.answer = lambda call: "Be right." if "improve" in call.system else needs_an_example(call)
    write_panel(project, f"stages = [{stages}]", source=CHAIN)
    result = project.load().optimize()
    assert result.test["optimized"].score == 1 > 0.6 > result.test["start"].score
    assert demonstrations(project)[0]["prompt"].endswith("A thought.")
    assert {step.stage for step in result.steps} >= {stages.partition("(")[0]}


def test_online_demos_learns_from_a_signal_that_needs_no_label(project, server):
    server.answer = needs_an_example
    checker = (
        "op Check -> bool { each letter: Letter\n"
        ' value = {{ letter == "ABCD"[input.n * 7 % 4] }} }\n'
    )
    settings = "stages = [online_demos(keep = 2, signal = Check())]\nvalidate = none"
    source = checker + CHAIN.replace(
        'data = "quiz.jsonl"', 'train = "quiz.jsonl"\ntest = "quiz.jsonl"'
    )
    write_panel(project, settings, rows=24, source=source)
    result = project.load().optimize()
    assert result.test["optimized"].score > 0.9 and "not held out" in result.verdict
    assert 1 <= len(demonstrations(project)) <= 2 and not demonstrations(project, "think")


def test_ucb1_settles_on_the_best_arm():
    rng = random.Random(0)
    bandit, pulls = Bandit([(), (), ()], rng), []
    for _ in range(600):
        pulls.append(arm := bandit.choose())
        bandit.reward(arm, rng.random() < [0.3, 0.7, 0.4][arm])
    assert sorted(pulls[:3]) == [0, 1, 2] and bandit.best() == 1 and pulls.count(1) > 400


@pytest.mark.parametrize(
    "source",
    [
        SOLO.replace("input n: int", "input private n: int"),
        CHAIN.replace("input n: int", "input n: int\ninput private odd: int").replace(
            "Consider {{ input.n }}", "{{ input }}"
        ),
        SOLO.replace("gather notes", "tune = false\ngather notes"),
    ],
    ids=["private", "private by way of another node", "tune = false"],
)
def test_private_and_untuned_nodes_get_nothing(project, server, source):
    server.answer = needs_an_example
    write_panel(project, "stages = [demos(), ucb1(iterations = 3), rewrite()]", source=source)
    project.ok("optimize s.swarm")
    assert "nodes" not in section(project) and not any(call.shown for call in server.calls)


def test_rewrite_keeps_a_text_that_helps_as_plain_text(project, server):
    better = "Count in {{ sevens }}."

    def answer(call):
        if call.body["model"] == "writer":
            assert "Answers the quiz." in str(call.body) and "You are a student." in str(call.body)
            return better if call.shown else "x" * 2000
        return key(number(call), better not in call.system)

    server.answer = answer
    write_panel(project, 'stages = [rewrite(model = openai("writer"))]', source=SOLO)
    assert project.load().optimize().improved
    assert section(project)["nodes"] == {"answer": {"instruction": better}}
    sent = project.ok("messages s.swarm answer n=3 --json").json
    assert [sent[name][0][0]["content"].partition("\n")[0] for name in sent] == [
        "You are a student.",
        better,
    ]
    project.ok("run s.swarm n=3")
    assert server.calls[-1].body["messages"] == sent["optimized"][0]


def test_rewrite_shows_the_same_failures_in_any_units(project, server):
    server.answer = lambda call: (
        "Hm." if "improve" in call.system else key(n := number(call), n % 16 == 0)
    )
    shown = []
    for units in ("0.01", "1", "100"):
        source = SOLO.replace("output == label.answer", f"{units} * (output == label.answer)")
        write_panel(project, "stages = [rewrite(rounds = 1)]", source=source)
        project.ok("optimize s.swarm --no-lock")
        shutil.rmtree(".swarm")
        shown.append([call.prompt for call in server.calls if "improve" in call.system][-1])
    assert shown[0] == shown[1] == shown[2]
    assert {int(n) % 16 for n in re.findall(r"Question (\d+).*\nIt replied", shown[0])} == {0}


@pytest.mark.parametrize(("score", "asked"), [("0.5", False), ("0", True), ("7", False)])
def test_rows_that_all_score_alike_are_failures_only_at_on_failure(project, server, score, asked):
    server.answer = lambda call: "A"
    source = SOLO.replace("output == label.answer", score)
    write_panel(project, "stages = [rewrite(rounds = 1)]", source=source)
    project.ok("optimize s.swarm")
    assert any("improve" in call.system for call in server.calls) == asked


@pytest.mark.parametrize(
    ("source", "proposal"),
    [
        (SOLO, "Short."),
        (SOLO.replace("You are {{ role }}.", "You are {{ role }} on {{ input.n }}."), "sevens"),
        (
            SOLO.replace("input n: int", "input n: int\ninput odd: text"),
            "sevens: one two three four five",
        ),
    ],
    ids=["no better", "reads the input", "copies a row"],
)
def test_rewrite_leaves_the_text_alone(project, server, source, proposal):
    server.answer = lambda call: (
        proposal if "improve" in call.system else key(number(call), "sevens" not in call.system)
    )
    write_panel(project, "stages = [rewrite(rounds = 1)]", source=source)
    project.rows(
        "quiz.jsonl",
        [{"n": n, "answer": key(n), "odd": "One two three four five"} for n in range(40)],
    )
    project.ok("optimize s.swarm")
    assert "nodes" not in section(project)


@pytest.mark.parametrize(
    ("needs_strong", "limit"),
    [(["answer"], ""), (["think", "answer"], ""), ([], "subject_to = {{ usd < 0.0001 }}")],
)
def test_the_strong_model_is_kept_only_where_it_earns_its_price(
    project, server, needs_strong, limit
):
    def answer(call):
        strong = call.body["model"] == "strong"
        if call.system.startswith("Think"):
            return "good" if strong or "think" not in needs_strong else "bad"
        return key(number(call), not (strong and "good" in call.prompt))

    server.answer = answer
    models = (
        'model cheap = openai("cheap", price = { input = 1, output = 1 })\n'
        'model strong = openai("strong", price = { input = 20, output = 20 })'
    )
    source = CHAIN.replace("Think()", "Think(model = choose(cheap, strong))").replace(
        "gather notes", "model = choose(cheap, strong)\ngather notes"
    )
    write_panel(project, f"stages = [models()]\n{limit}", source=source, model=models)

    project.ok("optimize s.swarm")

    assert section(project).get("nodes", {}) == {node: {"model": "strong"} for node in needs_strong}
    assert (json.loads(project.ok("run s.swarm n=1 --json").out)["output"] == key(1)) == bool(
        needs_strong
    )


TEAM = PANEL.replace("  agents ~> agents\n", "").replace(
    '"honest", "liar", "liar", "honest", "liar"', '"lead", "b", "c", "d", "e"'
)


def test_agents_that_help_only_once_taught_come_back(project, server):
    def answer(call):
        """Untaught, only the lead is of use. Taught, each is right 65% of the time by itself."""
        if call.shown:
            return key(number(call), 0 if coin(call) < 0.65 else 1 + int(coin(call) * 999) % 3)
        return key(number(call), "lead" not in call.system or coin(call) < 0.6)

    server.answer = answer
    write_panel(project, "", rows=500, source=TEAM)

    test = project.ok("optimize s.swarm --json").json["test"]

    assert len(kept_edges(project)) >= 3
    assert test["optimized"]["score"] > 0.75 > test["single"]["score"]


def test_controls_are_taught_like_the_graph_that_is_kept(project, server):
    write_panel(project, "stages = [edges(), demos()]", source=TEAM)
    server.answer = lambda call: key(
        number(call), not call.shown and ("lead" not in call.system or number(call) % 2)
    )

    test = project.ok("optimize s.swarm --json").json["test"]

    assert kept_edges(project) == ["agents[0] -> vote"]
    assert (test["start"]["score"], test["full"]["score"], test["random"]["score"]) == (0, 1, 1)


def test_plan_counts_the_demonstrations_that_optimize_will_send(project, server):
    server.answer = needs_an_example
    write_panel(project, "", rows=300, source=SOLO)
    planned = project.ok("plan s.swarm --json").json["optimize"]

    project.ok("optimize s.swarm")

    sent = [[Message(m["role"], m["content"]) for m in c.body["messages"]] for c in server.calls]
    assert planned["calls"] == pytest.approx(len(sent), rel=0.5)
    assert planned["input_tokens"] == pytest.approx(sum(map(likely_tokens, sent)), rel=0.5)


def test_racing_sets_share_one_run_of_a_python_op(project, server):
    project.write(
        "t.py",
        """
        import time, uuid
        def live(input):
            with open("log", "a") as log:
                print(input["n"], file=log)
            time.sleep(0.01)
            return uuid.uuid4().hex
        """,
    )
    live = 'op Live { python = "t.py:live" }\n'
    server.answer = needs_an_example
    write_panel(project, "", rows=150, source=live + CHAIN.replace("= Think()", "= Live()"))

    project.ok("optimize s.swarm")
    first, ran = project.read("s.swarm.lock"), project.read("log").split()

    assert len(ran) == len(set(ran))
    project.ok("optimize s.swarm --offline --no-lock")
    assert project.read("s.swarm.lock") == first


def test_with_no_right_answer_at_all_no_agent_is_dropped(project, server):
    server.answer = lambda call: key(number(call), 1)
    write_panel(project, "", source=TEAM)

    done = project.ok("optimize s.swarm")

    assert len(kept_edges(project)) == 5
    assert "every graph scored 0 on every validation row" in done.err


def test_eval_on_the_rows_that_were_learned_from_says_so(project, server):
    server.answer = needs_an_example
    write_panel(project, "", source=SOLO)
    project.ok("optimize s.swarm")

    assert "not held out" not in project.ok("eval s.swarm").err
    assert "not held out" in project.ok("eval s.swarm --data quiz.jsonl").err
