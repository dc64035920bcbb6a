"""Demonstrations that are retrieved for each row, and the correction of a model's bias."""

import asyncio
import json
import math

import pytest

from swarmlang.contracts import Draw, Message, Progress, Request
from swarmlang.ir.models import LocalModel
from swarmlang.ir.types import Type
from swarmlang.models.local.provider import Local
from tests.learn.intents import MODEL_ONLY, TOPICS, requests, spec
from tests.support.server import error, with_logprobs


def copies_the_last(call):
    return call.shown[-1] if call.shown else "billing"


def learned(project):
    return json.loads(project.read("s.swarm.lock"))["swarms"]["S"]["nodes"]["ask"]


def test_the_nearest_rows_win_and_no_row_meets_itself(project, server):
    rows = requests(80)
    project.rows("rows.jsonl", rows + [row | {"text": row["text"].title() + "?"} for row in rows])
    server.answer = copies_the_last
    project.spec(spec(MODEL_ONLY, "stages = [demos(sets = 4)]"))
    done = project.ok("optimize s.swarm --json")
    assert done.json["test"]["optimized"]["score"] > 0.8
    assert learned(project)["pool"]["embedder"] == "words"
    assert "s.swarm.lock.data holds the text of" in done.err
    for call in server.calls:
        numbers = [t["content"].lower().strip("?").split()[-1] for t in call.turns[1::2]]
        assert len(set(numbers)) == len(numbers)
    assert "parcel" in project.ok('messages s.swarm ask text="courier postage"').out.lower()
    before, after = (project.ok(f"plan s.swarm --json {flag}").out for flag in ("--no-lock", ""))
    assert before != after


def test_retrieval_can_be_turned_off_and_a_partial_set_says_so(project, server):
    project.rows("rows.jsonl", requests(80))
    server.answer = copies_the_last
    project.spec(spec(MODEL_ONLY, "stages = [demos(keep = 3, sets = 4, retrieve = false)]"))
    assert "only 3 of its 4 labels, since `keep` is 3" in project.ok("optimize s.swarm").err
    assert not (project.folder / "s.swarm.lock.data").exists()


def biased(rows):
    """A model that leans to the right label, and far more to "billing"."""
    truth = {row["text"]: row["intent"] for row in rows}

    def answer(call):
        odds = {name: 1 + 3 * (name == truth[call.prompt]) for name in TOPICS}
        odds["billing"] *= 10
        chances = {name: share / sum(odds.values()) for name, share in odds.items()}
        tokens = [('{"answer":"', 1), ("bill", chances["billing"]), ("ing", 1), ('"}', 1)]
        raw = with_logprobs(call, *tokens)
        if call.body.get("top_logprobs"):
            rivals = [{"token": n[:4], "logprob": math.log(p)} for n, p in chances.items()]
            raw.body["choices"][0]["logprobs"]["content"][1]["top_logprobs"] = rivals
        return raw

    return answer


def test_a_bias_among_the_labels_is_corrected_by_default(project, server):
    project.rows("rows.jsonl", rows := requests(100))
    server.answer = biased(rows)
    found = project.load(spec(MODEL_ONLY)).optimize()
    assert found.test["start"].score < 0.5 and found.test["optimized"].score == 1
    bias = learned(project)["bias"]
    assert min(bias, key=bias.get) == "billing"
    other = next(row for row in rows if row["intent"] != "billing")
    assert project.load().run(text=other["text"]).output == other["intent"]


@pytest.mark.parametrize("refuses", [False, True])
def test_a_model_with_no_probabilities_costs_three_rows(project, server, refuses):
    project.rows("rows.jsonl", requests(100))
    server.answer = lambda call: (
        error(400, "top_logprobs must be at most 5")
        if refuses and "top_logprobs" in call.body
        else "billing"
    )
    found = project.load(spec(MODEL_ONLY, "stages = [debias()]")).optimize()
    assert found.kept.name == "start"
    assert len({call.prompt for call in server.calls if call.body.get("logprobs")}) == 3


@pytest.mark.real_model
def test_a_local_model_gives_each_options_probability(project):
    model = Local(
        LocalModel(name="HuggingFaceTB/SmolLM2-135M-Instruct"), project.folder, Progress()
    )
    type_ = Type(kind="enum", options=("pay", "payment plan", "return", "repair"))
    request = Request((Message("user", "My kettle broke."),), type_, 0, 20, Draw(0, "", ""))

    async def ask():
        await model.prepare()
        return await model.complete(request._replace(confidence=True, probabilities=True))

    reply = asyncio.run(ask())
    assert reply.probabilities.keys() == set(type_.options)
    assert reply.probabilities[reply.text] == pytest.approx(reply.confidence, abs=0.01)
