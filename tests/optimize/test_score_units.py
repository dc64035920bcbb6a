"""Nothing that a job decides or reports depends on the units of its score."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmlang.evaluate import statistics
from tests.optimize.test_prompt_stages import CHAIN, SOLO, needs_an_example
from tests.support.panel import GROWING, PANEL, coin, kept_edges, key, number, section, write_panel

UNITS = [(0.01, 0), (100, 0), (0.003, -7)]
RIGHT = "output == label.answer"
VOTERS = PANEL.replace("agents ~> agents", "").replace(
    '["honest", "liar", "liar", "honest", "liar"]', json.dumps([f"voter {n}" for n in range(9)])
)
FEW = PANEL.replace('"liar", "liar", "honest", "liar"', '"liar", "keen"')


def noisy(call):
    """Right six times in ten, and else wrong in one of three ways."""
    return key(number(call), 0 if coin(call) < 0.6 else 1 + int(coin(call) * 999) % 3)


def in_units(source, score, factor, shift):
    scaled = f"{{{{ ({score}) * {factor} + {shift} }}}}\non_failure = {shift}"
    return re.sub(r"maximize = .*", f"maximize = {scaled}", source)


def optimized(project, source, stages, rows):
    (project.folder / "s.swarm.lock").unlink(missing_ok=True)
    write_panel(project, f"stages = [{stages}]", rows=rows, source=source)
    report, found = project.ok("optimize s.swarm --json").json, section(project)
    for line in found.get("edges", ()):
        line.pop("why", None)  # it quotes scores
    return report, found


def assert_scaled(found, plain, factor, shift, within=1e-6):
    for name, moved in (("score", shift), ("interval", shift), ("gain", 0), ("gain_interval", 0)):
        if name in plain:
            ends, expected = (v if isinstance(v, list) else [v] for v in (found[name], plain[name]))
            assert [(end - moved) / factor for end in ends] == pytest.approx(expected, abs=within)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "score", "stages", "answer", "rows"),
    [
        (VOTERS, RIGHT, "edges(steps = 24)", noisy, 100),
        (FEW, f"({RIGHT}) * (1 + input.n % 3) / 3", "edges(steps = 24)", noisy, 40),
        (FEW, RIGHT, "edges()", lambda call: key(number(call), "liar" in call.system), 40),
        (CHAIN, RIGHT, "ucb1(iterations = 20, history = 4), demos(sets = 2)", needs_an_example, 40),
        (CHAIN, RIGHT, "online_demos()", needs_an_example, 40),
    ],
    ids=["votes", "graded", "stops when perfect", "ucb1 and demos", "online_demos"],
)
def test_a_job_keeps_the_same_graph_in_any_units(
    project, server, source, score, stages, answer, rows
):
    server.answer = answer
    plain, lock = optimized(project, in_units(source, score, 1, 0), stages, rows)
    if source is VOTERS:
        assert len(kept_edges(project)) >= 5

    for factor, shift in UNITS:
        found, locked = optimized(project, in_units(source, score, factor, shift), stages, rows)

        for name in ("edges", "nodes", "improved"):
            assert locked.get(name) == lock.get(name)
        assert [step["calls"] for step in found["steps"]] == [s["calls"] for s in plain["steps"]]
        assert (found["kept"], list(found["test"])) == (plain["kept"], list(plain["test"]))
        for name, figures in plain["test"].items():
            assert_scaled(found["test"][name], figures, factor, shift)
            assert_scaled(locked["test"][name], figures, factor, shift, within=2e-4)
        for candidate, figures in zip(found["candidates"], plain["candidates"], strict=True):
            assert_scaled(candidate, figures, factor, shift)


def test_the_charge_for_multiplied_calls_is_in_the_scores_units(project, server):
    server.answer = lambda call: call.prompt.partition(" ")[2] + "x" * (coin(call) < 0.7)
    source = GROWING.replace("SIZE", "4").replace("PRIOR", "0.2")
    plain, *others = (
        optimized(project, in_units(source, "output", *units), "edges(steps = 8)", 30)[1]["edges"]
        for units in [(1, 0), *UNITS]
    )
    assert others == [plain] * len(UNITS)


@pytest.mark.parametrize(
    ("factor", "change", "row"),
    [
        (
            0.01,
            "0.0000 to 0.0100 on 8 test rows (+0.0100; 95% interval +0.0035 to +0.0100)",
            "0.01000",
        ),
        (100, "0 to 100 on 8 test rows (+100; 95% interval +35 to +100)", "100.0"),
    ],
)
def test_figures_are_printed_to_a_hundredth_of_the_range(project, server, factor, change, row):
    server.answer = lambda call: key(number(call), not call.shown)
    source = in_units(SOLO, RIGHT, factor, 0).replace("data =", 'test = "t.jsonl"\ntrain =')
    write_panel(project, "stages = [demos(sets = 1)]", rows=40, source=source)
    project.rows("t.jsonl", [{"n": n, "answer": key(n)} for n in range(100, 108)])

    said = " ".join(project.ok("optimize s.swarm").out.split())

    assert change in said and f"optimized {row} " in said


@pytest.mark.parametrize("right", ["true", "input.n % 4 > 0", "input.n % 7 / 6"])
def test_the_interval_of_eval_moves_with_the_score(project, server, right):
    def scored(factor, shift):
        write_panel(project, "", rows=60, source=in_units(CHAIN, right, factor, shift))
        return project.ok("eval s.swarm --json").json

    server.answer = lambda call: "A"
    plain = scored(1, 0)
    for factor, shift in UNITS:
        assert_scaled(scored(factor, shift), plain, factor, shift)


def test_a_harsh_score_for_failures_does_not_make_all_graphs_tie(project, server):
    server.answer = lambda call: "?" if number(call) % 40 == 1 else noisy(call)
    source = VOTERS.replace("SETTINGS", "on_failure = -200\nSETTINGS")
    report, _ = optimized(project, source, "edges(steps = 24)", 100)
    assert report["test"]["optimized"]["calls_per_row"] >= 5


ROW = st.tuples(*[st.sampled_from([0, 0.25, 0.5, 1, 3])] * 2)


@settings(max_examples=150)
@given(st.lists(ROW, min_size=1, max_size=30), st.sampled_from(UNITS))
def test_intervals_and_evidence_move_with_any_scores(rows, units):
    factor, shift = units
    a, b = zip(*rows, strict=True)
    x, y = ([score * factor + shift for score in scores] for scores in (a, b))
    plain, moved = statistics.Scale(-1), statistics.Scale(shift - factor)

    found = [(end - shift) / factor for end in statistics.mean_interval(x, moved)]
    assert found == pytest.approx(statistics.mean_interval(a, plain), abs=1e-6)
    found = [end / factor for end in statistics.paired_interval(x, y, moved)]
    assert found == pytest.approx(statistics.paired_interval(a, b, plain), abs=1e-6)
    assert statistics.chance_of_lead(x, y) == pytest.approx(statistics.chance_of_lead(a, b))
