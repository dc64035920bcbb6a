"""An op with a lazy port decides which of its sources run."""

import asyncio

import pytest

import swarmlang
from tests.support.server import error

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
