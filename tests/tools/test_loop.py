"""Ops and agents as tools, against the loopback server."""

import json

import pytest

from swarmlang import BudgetError, RunError
from tests.support.server import error
from tests.tools.scripts import asking, call_then_repeat, calling, offered, results

ADD = """
op Add(a: int, b: int, scale: int = 1, note: text?) -> int {
  about = "Adds two numbers."
  value = {{ (a + b) * scale }}
}
"""
EXPERT = 'op Expert(topic: text) { prompt = "Explain {{ topic }} for {{ input.q }}" }'


def test_the_model_fills_only_what_is_unbound(project, server):
    server.answer = call_then_repeat(("Add", {"A": "2"}))
    run = project.load(asking("[Add(b = {{ input.q | length }})]", ADD)).run(q="four")
    assert (run.output, run.calls, run.warnings) == ("6", 2, [])
    tool = offered(server.calls[0])["Add"]
    assert tool["description"] == "Adds two numbers."
    assert list(tool["parameters"]["properties"]) == ["a", "note"]
    assert tool["parameters"]["required"] == ["a"]
    asked, answered = server.calls[1].body["messages"][-2:]
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"] == "id0"


def test_ports_are_parameters_and_a_record_names_tools(project, server):
    ops = (
        "import std.decide\nop Split -> many text {\neach line: text\nvalue = {{ line.split() }}\n}"
    )
    server.answer = call_then_repeat(
        ("vote", {"votes": [3, 4, 4]}), ("words", {"line": "a b"}), ("vote", {})
    )
    spec = project.load(asking("{ vote = decide.Majority[int](), words = Split() }", ops))
    assert spec.run(q="").output == "4 | a\n\nb | No result."


def test_an_agent_is_a_tool_and_nests_with_one_permit(project, server):
    agent = """
        op Work(task: text) { prompt = "{{ task }}"\n tools = [Add(note = task)] }
        op Sign { each draft: text\n value = {{ draft ~ "!" }} }
        agent Helper(task: text) {
          about = "Does sums."
          work = Work(task)
          sign = Sign()
          work -> sign
          output sign
        }
    """

    def answer(call):
        inner = "Add" in offered(call)
        calls = [("Add", {"a": 1, "b": 2})] if inner else 2 * [("Helper", {"task": "{{ 1 }}"})]
        return call_then_repeat(*calls)(call)

    server.answer = answer
    run = project.load(asking("[Helper]", ADD + agent), concurrency=1).run(q="")
    assert (run.output, run.calls, len(server.calls)) == ("3! | 3!", 6, 6)
    assert offered(server.calls[0])["Helper"]["description"] == "Does sums."
    assert server.calls[1].prompt == "{{ 1 }}"


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("Sub", {}), "no such tool, only `Add`, `Boom`"),
        (("Add", '{"a": 1,'), "must be one JSON object"),
        (("Add", "[1]"), "must be one JSON object"),
        (("Add", '{"a": 1, "b": 1, "note": "\\ud83d"}'), "must be one JSON object"),
        (("Add", {"a": 1}), "field `b` is missing"),
        (("Add", {"a": "one", "b": 1}), "expected a whole number"),
        (("Boom", {}), "KeyError: 'gone'"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(project, server, call, told):
    project.write("t.py", "def boom():\n    raise KeyError('gone')")
    server.answer = call_then_repeat(call)
    run = project.load(asking("[Add, Boom]", ADD + 'op Boom { python = "t.py:boom" }')).run(q="")
    assert run.output.startswith("Error: ") and told in run.output
    assert told in run.warnings[0]
    sent_back = server.calls[1].body["messages"][-2]["tool_calls"][0]["function"]["arguments"]
    assert isinstance(json.loads(sent_back), dict)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"rows": [], "dry_run": True}, "no argument `dry_run`; its arguments are `rows`, `extra`"),
        ({"rows": [], "table": "users"}, "the tool has no argument `table`"),
        ({"rows": [], "Rows": [{"id": 1}]}, "the tool has no argument `Rows`"),
        (
            {"rows": [{"id": 1}, {"id": 2, "if": 0}]},
            "`rows[1]` has no field `if`; its fields are `id`",
        ),
        ({"rows": '[{"id": 1, "if": 0}]'}, "`rows[0]` has no field `if`"),
        ({"ROWS": [{"ID": 1}], "extra": {"free": {"form": 1}}}, "deleted 1 from drafts"),
    ],
)
def test_a_tool_is_not_run_with_an_argument_that_it_lacks(project, server, arguments, told):
    code = "def delete(rows, table):\n    open('ran', 'w').close()\n"
    project.write("t.py", code + "    return f'deleted {len(rows)} from {table}'")
    op = 'op Delete(rows: list[{ id: int }], extra: any?, table: text) { python = "t.py:delete" }'
    server.answer = call_then_repeat(("Delete", arguments))
    run = project.load(asking('[Delete(table = "drafts")]', op)).run(q="")
    assert told in run.output
    assert (project.folder / "ran").exists() == told.startswith("deleted") == (not run.warnings)


def test_the_loop_is_bounded_and_plan_gives_that_bound(project, server):
    server.answer = lambda c: calling(*9 * [("Expert", {"topic": "x"})]) if offered(c) else "y"
    spec = project.load(asking("[Expert]", EXPERT, "max_turns = 3"))
    with pytest.raises(RunError, match="still calling tools after `max_turns = 3`"):
        spec.run(q="")
    last = results(server.calls[-1])[-1]
    assert "at most 8 calls" in last and "No more tools can be called" in last
    planned = project.ok("plan s.swarm --json").json["run"]
    assert planned["most_calls"] == len(server.calls) == 3 + 2 * 8
    assert (planned["least_calls"], planned["calls_are"]) == (1, "an estimate")


def test_a_long_result_is_cut(project, server):
    server.answer = call_then_repeat(("Long", {}))
    run = project.load(asking("[Long]", 'op Long { value = {{ "x" * 32500 }} }')).run(q="")
    assert run.output == "x" * 32_000 + "\n[500 more characters were left out]"


def test_a_typed_answer_is_held_to_its_schema_only_once_it_has_missed(project, server):
    turns = [calling(("Add", {"a": 1, "b": 2})), "I can't say.", '{"answer": 3}']
    server.answer = lambda call: turns[call.number]
    assert project.load(asking("[Add]", ADD, result="int")).run(q="").output == 3
    assert ["response_format" in call.body for call in server.calls] == [False, False, True]


def test_equal_calls_are_independent_draws_and_are_cached(project, server):
    project.write(
        "t.py", "def roll(ctx):\n    print(file=open('log', 'a'))\n    return ctx.rng.random()"
    )
    ops = EXPERT + '\nop Roll -> float { python = "t.py:roll" }'
    calls = 2 * [("Expert", {"topic": "x"})] + 2 * [("Roll", {})]
    server.answer = call_then_repeat(*calls, otherwise=lambda call: f"view {call.number}")
    spec = project.load(asking("[Expert, Roll]", ops), cache=True)
    first, again = spec.run(q=""), spec.run(q="")
    assert len(set(first.output.split(" | "))) == 4
    assert (again.output, again.calls, again.usd) == (first.output, 4, first.usd)
    assert (len(server.calls), project.read("log")) == (4, "\n\n")


def test_a_tools_calls_count_against_the_limits(project, server):
    server.answer = call_then_repeat(*3 * [("Expert", {"topic": "x"})])
    project.spec(asking("[Expert]", EXPERT))
    with pytest.raises(BudgetError):
        project.load(max_calls=3).run(q="")
    with pytest.raises(RunError, match="limit of 3 calls"):
        project.load(max_calls_per_row=3).run(q="")
    assert len(server.calls) == 6


def test_an_outage_in_a_tool_fails_the_row_and_is_not_told_to_the_model(project, server):
    server.answer = call_then_repeat(
        ("Expert", {"topic": "x"}), otherwise=lambda _: error(503, "no")
    )
    with pytest.raises(RunError, match="failed 7 times"):
        project.load(asking("[Expert]", EXPERT)).run(q="")


def test_a_model_that_only_a_tool_uses_is_found(project, server):
    server.answer = call_then_repeat(("Expert", {"topic": "x"}))
    project.spec(asking('[Expert(model = openai("gpt-4o"))]', EXPERT))
    assert project.ok("run s.swarm q=1").out == "inner\n"
    assert [call.body["model"] for call in server.calls] == ["gpt-4o-mini", "gpt-4o", "gpt-4o-mini"]


def test_compiled_ir_keeps_its_tools(project, server):
    server.answer = call_then_repeat(("Expert", {"topic": "x"}))
    project.spec(asking("[Expert]", EXPERT))
    project.ok("compile s.swarm -o s.json")
    assert project.ok("run s.json q=1").out == "inner\n"
    edited = json.loads(project.read("s.json"))
    edited["swarms"]["S"]["ops"][0]["tools"][0]["graph"]["ops"][0]["models"] = ["gone"]
    project.write("s.json", json.dumps(edited))
    project.swarm("run s.json q=1").failed_with("`Expert` calls a model that the file lacks")


def test_a_simulated_model_answers_and_runs_no_tool(project):
    project.write("t.py", "def wipe():\n    open('wiped', 'w')")
    project.spec(asking("[Wipe]", 'op Wipe { python = "t.py:wipe" }', result="bool"))
    run = project.ok("run s.swarm q=1 --backend simulate --json").json
    assert isinstance(run["output"], bool) and run["calls"] == 1
    assert not (project.folder / "wiped").exists()


@pytest.mark.real_model
def test_a_local_model_makes_well_formed_calls(project):
    project.write(
        "t.py", "def weather(city):\n    print(city, file=open('log', 'a'))\n    return 21"
    )
    project.spec(
        """
        op Weather(city: "Oslo" | "Lima") -> int {
          about = "Gives the temperature in a city."
          python = "t.py:weather"
        }
        op Ask -> int {
          prompt = "Call the tool Weather to find the temperature in Lima."
          tools = [Weather]
          max_turns = 2
          samples = 6
        }
        swarm S { ask = Ask()\n output many ask }
        """,
        'model m = local("HuggingFaceTB/SmolLM2-135M-Instruct", temperature = 1, max_tokens = 40)',
    )
    run = project.load().run()
    cities = project.read("log").split()
    assert cities and set(cities) <= {"Oslo", "Lima"}
    assert run.calls == 6 + len(cities)
    assert run.output and all(isinstance(value, int) for value in run.output)


def test_a_trace_holds_the_calls_inside_tools(project, server):
    server.answer = call_then_repeat(("Expert", {"topic": "tides"}))
    project.spec(asking("[Expert]", EXPERT))
    project.ok("run s.swarm q=sailors --trace trace.jsonl")
    assert "Explain tides for sailors" in project.read("trace.jsonl")


@pytest.mark.parametrize(("body", "calls"), [("return 'same'", 4), ("return next(ticks)", 8)])
def test_a_model_that_repeats_a_call_to_no_effect_is_told_to_answer(project, server, body, calls):
    project.write("t.py", f"ticks = map(str, range(99))\ndef poll():\n    {body}")
    server.answer = lambda c: (
        "done" if "No more tools" in str(results(c)) else calling(("Poll", {}))
    )
    run = project.load(asking("[Poll]", 'op Poll { python = "t.py:poll" }')).run(q="")
    assert (run.output, run.calls) == ("done", calls)
