"""The Python API as a notebook shows it."""

import pytest

import swarmlang
from tests.support.panel import key, play, write_panel


@pytest.fixture
def spec(project, server):
    server.answer = play
    write_panel(project, rows=40)
    return project.load()


def test_results_print_as_their_commands_do(project, spec):
    def trimmed(text):
        return [line.rstrip() for line in text.splitlines()]

    assert trimmed(str(spec.plan())) == trimmed(project.ok("plan s.swarm").out)
    spec.evaluate()
    assert trimmed(str(spec.evaluate())) == trimmed(project.ok("eval s.swarm").out)
    result = spec.optimize()
    assert result.verdict[:40] in str(result) and "Wrote s.swarm.lock" in str(result)


def test_a_spec_and_its_graph_show_as_pictures_and_a_report_as_a_frame(spec):
    assert repr(spec) == "<Spec s.swarm: Panel>"
    assert spec.graph().startswith("digraph")
    assert spec._repr_svg_() == spec.graph()._repr_svg_() == spec.graph(format="svg")
    frame = spec.report(spec.run(n=1))._repr_html_()
    assert frame.startswith("<iframe sandbox") and frame.count("<") == 2


def test_rows_in_memory_can_be_optimized_on(project, spec):
    rows = [{"n": n, "answer": key(n)} for n in range(1000, 1060)]
    result = spec.optimize(rows)
    assert all(run.example.row.inputs["n"] >= 1000 for run in result.test["optimized"].runs)
    project.rows("more.jsonl", rows)
    again = project.ok("optimize s.swarm --data more.jsonl --no-lock --json").json
    assert (again["calls"], again["verdict"]) == (0, result.verdict)


def test_an_error_shows_without_swarmlangs_frames(spec):
    with pytest.raises(swarmlang.UsageError) as caught:
        spec.run(m=1)
    assert caught.value._render_traceback_()[0].startswith("UsageError: `Panel` has no input `m`")


def test_a_program_hears_notes_through_logging(spec, caplog):
    spec.run(n=1)
    spec.run(n=2)
    assert [record.name for record in caplog.records] == ["swarmlang"]
    assert "not optimized" in caplog.text
