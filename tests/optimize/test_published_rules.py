"""The three stages that are GPTSwarm's own follow its rules to the letter."""

import math

import pytest

from tests.optimize.test_prompt_stages import SOLO
from tests.support.panel import PANEL, key, number, section, write_panel

CHECK = """
op Check -> bool {
  each letter: Letter
  value = {{ letter == "ABCD"[input.n * 7 % 4] }}
}
"""
ONE_NODE = CHECK + SOLO.replace('data = "quiz.jsonl"', 'train = "quiz.jsonl"\ntest = "quiz.jsonl"')


def learned(project, stage):
    """The node's demonstrations. With no validation, nothing but the stage has a say."""
    write_panel(project, f"stages = [{stage}]\nvalidate = none", rows=24, source=ONE_NODE)
    project.ok("optimize s.swarm")
    return section(project).get("nodes", {}).get("answer", {}).get("demonstrations", [])


def test_online_demos_tries_four_at_a_time_on_the_ten_latest_inputs(project, server):
    server.answer = lambda call: key(number(call))
    assert learned(project, "online_demos(signal = Check())") == []  # a tie keeps the old ones
    rows = [number(call) for call in server.calls if not call.shown]
    tried = [number(call) for call in server.calls if call.shown]
    assert max(len(call.shown) for call in server.calls) == 4
    assert len(tried) == 4 + 8 + 4 * 10 and set(tried[-4:]) <= set(rows[-12:])


def test_online_demos_adds_only_right_answers_and_keeps_at_most_four(project, server):
    server.answer = lambda call: key(number(call), number(call) % 6 > 1 + len(call.shown))
    kept = learned(project, "online_demos(signal = Check())")
    assert len(kept) == 4
    assert all(shown["reply"] == key(int(shown["prompt"].split()[1])) for shown in kept)


@pytest.mark.parametrize("stage", ["online_demos(signal = Check())", "ucb1(history = 3)"])
def test_demonstrations_that_do_harm_are_left_out(project, server, stage):
    server.answer = lambda call: key(number(call), bool(call.shown))
    assert learned(project, stage) == [] and any(call.shown for call in server.calls)


def test_ucb1_shows_a_node_one_demonstration_or_none(project, server):
    server.answer = lambda call: key(number(call), not call.shown)
    assert len(learned(project, "ucb1()")) == 1
    assert {len(call.shown) for call in server.calls} == {0, 1}


@pytest.mark.parametrize(("baseline", "move"), [(0.5, 0), (0.1, 0.4)])
def test_reinforce_takes_an_adam_step_on_the_score_less_its_baseline(
    project, server, baseline, move
):
    """Adam's first step is as long as its rate, and a score equal to the baseline says nothing."""
    server.answer = lambda call: "A"
    source = PANEL.replace("{{ output == label.answer }}", "{{ 0.5 }}")
    source = source.replace("agents ~> agents", "").replace("~> vote", "~> vote prior 0.75")
    stage = f"reinforce(steps = 1, samples = 21, lr = 0.4, baseline = {baseline})"
    write_panel(project, f"stages = [{stage}]", source=source)
    (step,) = project.load().optimize().steps
    logits = [math.log(p / (1 - p)) for p in step.probabilities.values()]
    assert [abs(logit - math.log(3)) for logit in logits] == pytest.approx(5 * [move], abs=1e-4)
