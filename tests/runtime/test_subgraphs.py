"""A user's own op that is given an op or an agent, and runs it from Python."""

import pytest

from swarmlang import RunError, SwarmError
from tests.support.server import error

SPEC = """
    op Ask(question: text) { prompt = "{{ question }}" }
    op Shout { each said: text
      value = {{ said | upper }} }
    agent Loud(question: text) { ask = Ask(question)
      shout = Shout()
      ask -> shout
      output shout }
    op Host(%s) -> any { python = "host.py:host" }
    swarm S { host = Host(%s)
      output host }
"""


def load(project, code, parameters="step: op", arguments="Ask()", **options):
    project.write("host.py", code)
    return project.load(SPEC % (parameters, arguments), **options)


def test_python_runs_an_agent_in_a_loop_and_its_calls_are_the_row_s(project, server):
    server.answer = lambda call: call.prompt + "a"
    code = """
        async def host(step):
            said = ""
            for _ in range(3):
                (said,) = await step.run(question=said + "-")
            return said
    """
    result = load(project, code, arguments="Loud()", trace="t.jsonl").run()
    assert (result.output, result.calls) == ("-A-A-A", 3)
    lines = project.lines("t.jsonl")
    tasks, calls = ([line for line in lines if line["kind"] == kind] for kind in ("task", "call"))
    assert {line["inner"] for line in tasks} == {line["run"] for line in calls}
    assert result.seconds == pytest.approx(sum(line["own_seconds"] for line in calls))


def test_equal_runs_are_draws_of_their_own_and_come_from_the_cache(project, server):
    server.answer = lambda call: str(call.number)
    code = """
        import asyncio
        async def host(steps, spare):
            runs = (step.run(question="?") for step in steps for _ in range(2))
            return [spare, *await asyncio.gather(*runs)]
    """
    given = ("steps: list[op], spare: op? = none", "[Ask(), Ask()], temperature = 0.5")
    spec = load(project, code, *given, cache=True)
    first = spec.run().output
    assert first[0] is None and sorted(first[1:]) == [["0"], ["1"], ["2"], ["3"]]
    assert spec.run().output == first
    assert [call.body["temperature"] for call in server.calls] == [0.5] * 4


def test_a_failure_that_is_caught_warns_but_an_outage_fails_the_row(project, server):
    code = """
        from swarmlang import RunError
        async def host(step):
            try:
                return await step.run("only", question="?")
            except RunError:
                return "went on"
    """
    server.answer = lambda call: error(400, "not this one")
    result = load(project, code).run()
    assert result.output == "went on"
    assert "host: its run `only` of `step` failed" in result.warnings[0]
    server.answer = lambda call: error(503, "down")
    with pytest.raises(RunError, match=r"failed .* times"):
        load(project, code).run()


def test_a_run_that_is_never_waited_for_is_still_counted(project, server):
    result = load(project, 'async def host(step): return step.start("a", question="?") or 1').run()
    assert (result.output, result.calls) == (1, 1)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def host(step): ...", "must be an `async def`"),
        ("async def host(step): await step.run(query='?')", "takes `question`, and not `query`"),
        ("async def host(step): await step.run(question=[])", "the arguments of `step`"),
        ("async def host(step): await step.next()", "`start` one first"),
        ("async def host(step): [step.start('a', question='?') for _ in 'ab']", "its own key"),
    ],
)
def test_a_mistake_in_the_function_is_named(project, server, code, message):
    with pytest.raises(SwarmError, match=message):
        load(project, code).run()
