"""An op with a lazy port decides which of its sources run."""

import asyncio

import pytest

import swarmlang
from swarmlang.contracts import Row
from swarmlang.ir.overlay import Tuning
from tests.support.server import completion, error, with_logprobs

SPEC = """
    op Ask(name: text) { gather before: text
      prompt = "{{ name }}{{ before | join }}" }
    op Pick { lazy sources: text
      gather given: text
      python = "pick.py:pick" }
    swarm S { input want: text
      hint = Ask("hint")
      a = Ask("a")
      b = Ask("b")
      c = Ask("c")
      pick = Pick()
      hint -> b
      hint -> c
      [a, b, c] -> pick.sources
      EDGES
      output pick }
"""
IN_TURN = """
    async def pick(sources, input):
        by_name = {source.name: source for source in sources}
        return " ".join([v for name in input["want"] for v in await by_name[name].ask()])
"""
AT_ONCE = """
    import asyncio
    async def pick(sources):
        return " ".join(sum(await asyncio.gather(*(s.ask() for s in sources)), []))
"""


def load(project, python=IN_TURN, edges="", **options):
    project.write("pick.py", python)
    return project.load(SPEC.replace("EDGES", edges), **options)


@pytest.mark.parametrize(
    ("want", "output", "asked"),
    [
        ("", "", []),
        ("a", "a", ["a"]),
        ("b", "bhint", ["hint", "bhint"]),
        ("cbc", "chint bhint chint", ["hint", "chint", "bhint"]),
    ],
)
def test_only_what_is_asked_for_runs_and_it_runs_once(project, server, want, output, asked):
    server.answer = lambda call: call.prompt
    result = load(project, concurrency=1).run(want=want)
    assert (result.output, result.calls) == (output, len(asked))
    assert [call.prompt for call in server.calls] == asked


def test_a_source_that_another_edge_needs_runs_anyway_and_only_once(project, server):
    server.answer = lambda call: call.prompt
    spec = load(project, edges="a -> pick.given")
    assert [spec.run(want=want).calls for want in ("", "a", "ab")] == [1, 1, 3]


def test_a_condition_filters_what_a_source_gives(project, server):
    server.answer = lambda call: call.prompt
    project.write("pick.py", AT_ONCE)
    guarded = SPEC.replace("pick.sources", 'pick.sources when {{ "hint" in value }}')
    assert project.load(guarded.replace("EDGES", "")).run(want="").output == "bhint chint"


@pytest.mark.parametrize(("python", "seconds"), [(IN_TURN, 3), (AT_ONCE, 2)])
def test_the_time_of_a_row_follows_the_order_of_asking(project, python, seconds):
    project.write("pick.py", python)
    project.spec(SPEC.replace("EDGES", ""), "model m = simulated(seconds = 1)")
    assert project.load().run(want="ab").seconds == seconds


def test_a_node_that_ran_already_is_not_waited_for_twice(project):
    project.write("pick.py", IN_TURN)
    project.spec(SPEC.replace("EDGES", "a -> pick.given"), "model m = simulated(seconds = 1)")
    results = [project.load().run(want=want) for want in ("a", "b", "bc", "cab")]
    assert [(r.calls, r.seconds) for r in results] == [(1, 1), (3, 3), (4, 4), (4, 4)]


def test_sources_asked_together_are_one_wave_where_runs_share_them(project):
    project.write("pick.py", AT_ONCE)
    project.spec(SPEC.replace("EDGES", ""), "model m = simulated(seconds = 1)")

    async def twice():
        async with project.load().open() as session:
            runner, row, shared = session.runner, Row.of({"want": ""}), {}
            return [await runner.run(session.plan, runner.state(row, 0), shared) for _ in "12"]

    assert [outcome.seconds for outcome in asyncio.run(twice())] == [2, 2]


def test_two_asks_at_once_run_a_source_once(project, server):
    python = AT_ONCE.replace("for s in sources", "for s in [sources[0]] * 2")
    result = load(project, python).run(want="")
    assert (result.output, result.calls, len(server.calls)) == ("ok ok", 1, 1)


def test_a_row_costs_what_was_asked(project, server):
    project.write("pick.py", IN_TURN)
    project.spec(
        SPEC.replace("EDGES", ""), 'model m = openai("x", price = { input = 1, output = 5 })'
    )
    costs = [project.load().run(want=want).usd for want in ("", "a", "b")]
    assert costs == pytest.approx([0, 20e-6, 40e-6])


SURVIVOR = """
    import swarmlang
    async def pick(sources):
        for source in reversed(sources):
            try:
                if values := await source.ask():
                    return values[0]
            except swarmlang.RunError:
                pass
"""


@pytest.mark.parametrize(
    ("fault", "calls", "warning"),
    [
        (completion("ch", "length"), 3, "c: the reply was cut off"),
        (error(400, "No."), 2, "pick: it went on without `c`"),
    ],
)
def test_an_op_can_go_on_without_a_source(project, server, fault, calls, warning):
    server.answer = lambda call: fault if call.prompt == "chint" else call.prompt
    result = load(project, SURVIVOR).run(want="")
    assert (result.output, result.calls) == ("bhint", calls)
    assert [text[: len(warning)] for text in result.warnings] == [warning]
    project.ok("run s.swarm want=x --trace trace.jsonl --report report.html")


def test_an_outage_fails_the_row_even_if_the_op_goes_on(project, server):
    server.answer = lambda call: error(500, "Down.") if call.prompt == "chint" else call.prompt
    with pytest.raises(swarmlang.RunError, match="Down"):
        load(project, SURVIVOR).run(want="")


PANEL = """
    model cheap = openai("x", price = { input = 1, output = 1 })
    model dear = openai("x", price = { input = 5, output = 5 })
    model free = openai("x", price = { input = 0, output = 0 })
    model unknown = openai("x")
    model small = local("nobody/Tiny-135M")
    model large = local("nobody/Tiny-1.7B")
    model rented = local("nobody/Tiny-135M", price = { input = 2, output = 2 })
    op Ask { gather before: text
      prompt = "{{ before | join }}?" }
    op Same { each given: text
      value = {{ given }} }
    op Pick { lazy sources: text
      python = "pick.py:pick" }
    swarm S { pick = Pick()
      NODES
      output pick }
"""
BY_COST = """
    async def pick(sources):
        return " ".join(source.name for source in sorted(sources, key=lambda s: s.cost))
"""


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("model = cheap", "model = dear"),
        ("model = dear", "model = cheap, samples = 6"),
        ("model = cheap, max_tokens = 5", "model = cheap"),
        ("model = free", "model = free, samples = 2"),
        ("model = unknown", "model = unknown, samples = 2"),
        ("model = free", "model = unknown"),
        ("model = small", "model = large"),
        ("model = large", "model = cheap"),
        ("model = cheap", "model = rented"),
    ],
)
def test_cost_orders_the_sources_before_any_is_asked(project, server, a, b):
    project.write("pick.py", BY_COST)
    nodes = f"a = Ask({a})\nb = Ask({b})\n[b, a] -> pick"
    assert project.load(PANEL.replace("NODES", nodes)).run().output == "a b"
    assert not server.calls


def test_cost_covers_what_a_source_needs_and_follows_a_tuning(project, server):
    project.write("pick.py", BY_COST)
    nodes = """first = Ask(model = choose(dear, free))
        a = Same()
        b = Ask(model = cheap)
        first -> a
        [a, b] -> pick"""

    async def order(tunings):
        async with project.load(PANEL.replace("NODES", nodes)).open() as session:
            runner = session.runner
            return (
                await runner.run(runner.plan_of((), tunings), runner.state(Row.of({}), 0))
            ).output

    assert asyncio.run(order({})) == "b a"
    assert asyncio.run(order({"first": Tuning(model="free")})) == "a b"


def test_a_source_has_a_confidence_once_it_is_asked(project, server):
    server.answer = lambda call: with_logprobs(call, ("yes", 0.5))
    project.write(
        "pick.py",
        """
        async def pick(sources):
            before = [source.confidence for source in sources]
            for source in sources:
                await source.ask()
            return str([*set(before), *(s.confidence and round(s.confidence, 2) for s in sources)])
        """,
    )
    nodes = """a = Ask()
        several = Ask(samples = 2)
        inner = Ask()
        relay = Same()
        filtered = Ask()
        inner -> relay
        [a, several, relay] -> pick
        filtered -> pick when {{ value == "no" }}"""
    output = project.load(PANEL.replace("NODES", nodes)).run().output
    assert output == "[None, 0.5, None, 0.5, None]"


@pytest.mark.parametrize("prior", [0.1, 0.9])
def test_who_asks_for_a_confidence_does_not_depend_on_the_edges_that_are_on(project, server, prior):
    server.answer = lambda call: call.prompt
    project.write("pick.py", IN_TURN)
    edges = f"""d = Ask("d")
        d -> pick.given
        d ~> pick.sources prior {prior}"""
    project.load(SPEC.replace("EDGES", edges)).run(want="b")
    asked = {call.prompt: call.body.get("logprobs") for call in server.calls}
    assert asked == {"d": True, "hint": None, "bhint": True}


def test_a_failure_behind_a_source_fails_the_row_and_does_not_hang(project, server):
    server.answer = lambda call: error(400, "No.") if call.prompt == "hint" else call.prompt
    good, bad = load(project).run_all([{"want": "a"}, {"want": "ab"}])
    assert good.error is None and "`hint`" in bad.error and bad.calls == 1


def test_a_limit_that_a_source_meets_stops_the_job(project, server):
    with pytest.raises(swarmlang.BudgetError):
        load(project, max_calls=1).run(want="ab")


def test_a_timeout_leaves_no_row_waiting(project, server):
    project.write("pick.py", "import asyncio\nasync def pick(sources): await asyncio.sleep(60)")
    spec = project.load(SPEC.replace("EDGES", "").replace("python =", "timeout = 0.05\npython ="))
    with pytest.raises(swarmlang.RunError, match="no result after"):
        asyncio.run(spec.arun(want=""))


def test_plan_gives_the_range_and_a_trace_what_was_asked(project, server):
    run = load(project).plan().run
    assert (run.least_calls, run.most_calls, run.calls_are) == (0, 4, "an estimate")
    project.ok("run s.swarm want=a --trace trace.jsonl --report report.html")
    nodes = {x["node"]: x for x in project.lines("trace.jsonl") if x["kind"] == "node"}
    assert nodes.keys() == {"a", "pick"} and nodes["pick"]["received"]["sources"] == ["ok"]
    assert "pick" in project.read("report.html")


def test_mistakes_are_named(project, server):
    with pytest.raises(swarmlang.SwarmError, match="must be an `async def`"):
        load(project, "def pick(sources): ...").run(want="")
    project.spec(SPEC.replace("EDGES", "").replace('python = "pick.py:pick"', 'prompt = "?"'))
    project.swarm("check s.swarm").failed_with("s.swarm:3:", "an op with a lazy port has `python`")
