import json
import re
import runpy

import pytest

from tests.examples.copies import copy_example
from tests.support.panel import section

pytestmark = pytest.mark.slow

BLANK = {"words": 10 * ["_____"], "rejected": [], "passed": False}


@pytest.fixture
def boards(project):
    copy_example(project, "crosswords")
    return runpy.run_path("boards.py")


@pytest.fixture(autouse=True)
def _solver(project, server, boards):
    """A mock that knows one more row each time that it is asked; as gpt-5.4, all of them."""
    rows = {
        clues[0]: re.findall(".....", "".join(letters))
        for clues, letters in json.loads(project.read("sample.json"))
    }

    def answer(call):
        if "is wrong" in call.system:
            return "[]"
        words = next(words for clue, words in rows.items() if clue in call.prompt)
        unsolved = [i for i, line in enumerate(call.prompt.split("\n")[:5]) if "_" in line]
        known = unsolved if call.body["model"] == "gpt-5.4" else unsolved[:1]
        return json.dumps([guess(i + 1, words[i].lower()) for i in known])

    server.answer = answer


def guess(clue, word, confidence="high"):
    return {"clue": clue, "word": word, "confidence": confidence}


def test_it_learns_edges_then_demonstrations_and_moves_to_another_model(project, server):
    result = project.ok("optimize crosswords.swarm --json").json
    assert result["test"]["start"]["score"] == pytest.approx(0.3)  # the chain's three rows
    assert result["test"]["optimized"]["score"] == 1
    assert {step["stage"] for step in result["steps"]} == {"reinforce", "ucb1"}
    assert result["held_out"] is False
    moved = project.ok("""eval crosswords.swarm --set 'llm=openai("gpt-5.4")' --sample 2 --json""")
    assert moved.json["score"] == 1 and "was learned on openai:gpt-5.4-mini" in moved.err


def test_edges_between_the_agents_beat_the_best_of_the_three(project):
    apart, drawn, denser = (
        project.ok(f"eval crosswords.swarm --json {flags}").json
        for flags in ("", "--sample 3", "--sample 3 --set density=0.2")
    )
    assert (apart["score"], drawn["score"]) == pytest.approx((0.3, 0.84), abs=0.005)
    assert drawn["calls_per_row"] < denser["calls_per_row"]


def test_the_edges_can_be_learned_alone(project):
    result = project.ok("optimize crosswords.swarm --set 'search=[learn_edges]' --json").json
    assert [step["stage"] for step in result["steps"]] == 10 * ["reinforce"]
    # Few edges pass a half, so the graph that is kept needs some of the others too.
    kept = [
        edge["probability"]
        for edge in section(project, "crosswords.swarm.lock")["edges"]
        if edge["kept"]
    ]
    assert min(kept) < 0.5 and result["test"]["optimized"]["score"] == 1


def test_the_tree_doubles_at_each_level_as_planned(project, server):
    server.answer = lambda call: json.dumps(
        [1, 6] if "is wrong" in call.system else [guess(row, "aaaaa") for row in range(1, 6)]
    )
    clues = json.dumps(10 * ["clue"])
    run = project.ok(f"run crosswords.swarm 'clues={clues}' --json").json
    planned = project.ok("plan crosswords.swarm --json").json["run"]
    assert run["calls"] == planned["most_calls"] == (1 + 2 + 4) + 3 + 3
    assert len(run["output"]) == 8 + 2 + 1
    deep = project.ok("plan crosswords.swarm --set depth=8 --json").json["run"]
    assert deep["most_calls"] == 255 + 3 + 3


def test_the_three_ways_to_fill_a_board(boards):
    clashing = [guess(1, "heart", "high"), guess(6, "blast", "medium"), guess(7, "lunch", "medium")]
    reply = [*clashing, guess(8, "three", "medium"), guess(11, "extra"), guess(2, "toolong")]

    def tops(method):
        return [board["words"][0] for board in boards["fill"](BLANK, reply, method)]

    assert tops("branch") == ["HEART", "B____", "_L___", "__T__"]
    assert tops("greedy") == ["HEART"]
    assert tops("subset") == ["BLT__"]


def test_an_erased_word_leaves_its_crossings_and_is_not_tried_again(boards):
    [board] = boards["fill"](BLANK, [guess(1, "hoard"), guess(6, "heart")], "greedy")
    erased = boards["erase"](board, [1, 3, 99])
    assert (erased["words"][0], erased["rejected"]) == ("H____", ["1. HOARD"])
    assert boards["fill"](erased, [guess(1, "hoard")], "branch") == [erased]
    assert boards["best_share"]([BLANK, erased], list("HEARTEMBERABUSERESINTREND")) == 0.1
