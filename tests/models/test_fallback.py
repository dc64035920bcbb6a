"""`fallback(a, b)`, with both models on one server on loopback."""

import asyncio
import socket
import threading

import pytest

from swarmlang.runtime.calls.fallbacks import FIRST_REST
from swarmlang.serve.schemas import result_schema
from tests.support.hosted import SIGNATURE, Turn, failure, in_place_of_the_services
from tests.support.server import completion, error
from tests.tools.scripts import asking, calling

SPEC = """
    op Ask { prompt = "{{ input.q }}" }
    swarm S { input q: text
      ask = Ask()
      output ask }
    optimize S { label answer: text
      data = "rows.jsonl"
      maximize = {{ output == label.answer }} }
"""
MODELS = """
model m = fallback(a, b)
model a = openai("first", price = { input = 1, output = 1 })
model b = openai("second", price = { input = 100, output = 100 }, max_tokens = 9)
"""
ROWS = 60


@pytest.fixture
def down(project, server):
    """The errors of the models that are down. One that is up answers with its name."""
    project.spec(SPEC, MODELS)
    project.rows("rows.jsonl", [{"q": str(n), "answer": "second"} for n in range(ROWS)])
    errors = {}
    server.answer = lambda call: errors.get(call.body["model"], call.body["model"])
    return errors


def asked(server):
    return [call.body["model"] for call in server.calls]


def test_while_the_first_is_up_nothing_else_is_asked_or_marked(project, server, down):
    result = project.ok("run s.swarm q=a --json").json
    assert (result["output"], result["warnings"], asked(server)) == ("first", [], ["first"])
    assert "fallback" not in result and result["usd"] == pytest.approx(12e-6)


def test_a_fallbacks_reply_is_marked_and_has_its_own_price_and_settings(project, server, down):
    down["first"] = error(503, "Down.")
    finished = project.ok("run s.swarm q=a --json --trace t.jsonl")
    result = finished.json
    assert (result["output"], result["fallback"]) == ("second", True)
    assert result["usd"] == pytest.approx(12e-4) and "second" in result["warnings"][0]
    assert asked(server) == ["first", "first", "second"] and "is down" in finished.err
    assert [call.body.get("max_tokens") for call in server.calls] == [None, None, 9]
    served = result_schema(project.load().loaded.swarm)
    assert result.keys() - {"error"} == served["properties"].keys()
    failed, answered, node = project.lines("t.jsonl")
    assert (failed["model"], "Down." in failed["error"]) == ("openai:first", True)
    assert (answered["model"], answered["fallback"]) == ("openai:second", True)
    assert node["fallback"] and "fallback" not in failed


@pytest.mark.parametrize(
    "fault",
    [
        error(500, "Down."),
        error(500, "Down.", {"X-Should-Retry": "false"}),
        error(503, "Down.", {"Retry-After": "300"}),
        error(429, "Come back tomorrow.", {"Retry-After": "86400"}),
    ],
)
def test_rows_dont_each_wait_for_a_model_that_is_down(project, server, down, fault, monkeypatch):
    monkeypatch.setattr("swarmlang.runtime.calls.fallbacks.FIRST_REST", 60)
    down["first"] = fault
    project.ok("run s.swarm --data rows.jsonl --out out.jsonl --concurrency 2")
    lines = project.lines("out.jsonl")
    assert [(line["output"], line["fallback"]) for line in lines] == [("second", True)] * ROWS
    assert asked(server).count("first") <= 8  # two tries for each row that had started


def test_many_outages_at_once_dont_stop_the_job(project, server, down):
    down["first"] = error(500, "Down.")
    project.ok("run s.swarm --data rows.jsonl --out out.jsonl")
    assert {line["output"] for line in project.lines("out.jsonl")} == {"second"}


def test_a_job_starts_though_either_model_cant_be_reached(project, server, down):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        gone = f'openai("gone", base_url = "http://127.0.0.1:{closed.getsockname()[1]}")'
        outputs = [
            project.ok(f"run s.swarm --data rows.jsonl --set '{name}={gone}'").out for name in "ab"
        ]
    assert outputs[0].count('"output": "second"') == outputs[1].count('"output": "first"') == ROWS


def test_a_timeout_is_not_waited_out_twice(project, server, down):
    over = threading.Event()
    server.answer = lambda call: (call.body["model"] == "first" and over.wait(30), "ok")[1]
    assert project.ok("""run s.swarm q=a --set 'a=openai("first", timeout = 0.2)'""").out == "ok\n"
    over.set()
    assert asked(server) == ["first", "second"]


def test_the_first_is_tried_again_after_a_rest(project, server, down, monkeypatch):
    now = [0.0]
    clock = type("Clock", (), {"monotonic": lambda: now[0]})
    monkeypatch.setattr("swarmlang.runtime.calls.fallbacks.time", clock)

    async def outputs():
        async with project.load().open() as session:
            for rests, is_down in ((0, True), (0.9, False), (1.1, True), (3, False), (3.2, False)):
                now[0] = rests * FIRST_REST
                down["first"] = error(500, "Down.") if is_down else "first"
                before = len(server.calls)
                result = await session.run(q="a")
                yield result.output, result.fallback, asked(server)[before:].count("first")

    async def collect():
        return [found async for found in outputs()]

    waited = [("second", True, tries) for tries in (2, 0, 2, 0)]
    assert asyncio.run(collect()) == [*waited, ("first", False, 1)]


def test_a_rate_limit_that_passes_is_waited_for(project, server, down):
    server.answer = lambda call: error(429, "Slow down.") if call.number < 4 else "ok"
    assert "fallback" not in project.ok("run s.swarm q=a --json").json
    assert asked(server) == ["first"] * 5


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (error(401, "Bad key."), "can't be used"),
        (error(400, "Bad row."), "Bad row."),
        (completion("", "content_filter"), "refused"),
    ],
)
def test_what_is_no_outage_is_not_passed_on(project, server, down, fault, said):
    down["first"] = fault
    project.swarm("run s.swarm q=a").failed_with(said)
    assert "second" not in asked(server)


def test_with_both_down_the_row_fails_as_the_lasts_outage(project, down):
    down.update(first=error(500, "Down."), second=error(500, "Down too."))
    project.swarm("run s.swarm q=a").failed_with("second at", "failed 7 times", "Down too.")


def test_a_fallbacks_reply_is_cached_as_its_own(project, server, down):
    down["first"] = error(500, "Down.")
    first, again = (project.ok("run s.swarm q=a --cache --json").json for _ in range(2))
    assert first == again and again["fallback"] and asked(server).count("second") == 1
    down.clear()
    assert project.ok("run s.swarm q=a --cache").out == "first\n"
    alone = project.ok("run s.swarm q=a --offline --json --set m=b").json
    assert alone["output"] == "second" and "fallback" not in alone


@pytest.mark.parametrize("command", ["eval", "optimize"])
def test_a_score_is_never_the_fallbacks(project, server, down, command):
    down["first"] = error(500, "Down.")
    project.ok("run s.swarm --data rows.jsonl --cache")
    server.calls.clear()
    project.swarm(f"{command} s.swarm").failed_with("first at", "with no fallback")
    assert set(asked(server)) == {"first"}


def test_a_scored_job_and_a_plan_are_those_of_the_first_alone(project, server, down):
    keyless = """--set 'b=openai("second", api_key_env = "UNSET_KEY")'"""
    project.swarm(f"run s.swarm q=a {keyless}").failed_with("UNSET_KEY is not set")
    assert not server.calls
    project.ok(f"eval s.swarm {keyless}")
    project.ok("eval s.swarm --offline --set m=a")
    assert project.ok("plan s.swarm").out == project.ok("plan s.swarm --set m=a").out


def test_the_limit_on_dollars_covers_the_dearer_model(project, server, down):
    down["first"] = error(503, "Down.")
    project.swarm("run s.swarm q=a --max-usd 0.01").failed_with("max_usd")
    assert "second" not in asked(server)


def test_a_model_has_one_set_of_limits_however_it_is_reached(project, server):
    def slowly(call):
        threading.Event().wait(0.02)
        return "ok"

    server.answer = slowly
    project.spec(
        """
        op Ask { prompt = "Go." }
        op Join { gather texts: text
          value = {{ texts | join }} }
        swarm S { direct = Ask(model = a)
          safe = Ask(model = fallback(a, openai("second")))
          join = Join()
          [direct, safe] -> join
          output join }
        """,
        'model a = openai("first", concurrency = 1)',
    )
    assert project.load().run().output == "okok" and server.most_in_flight == 1


def test_it_works_in_a_chain_under_choose_and_from_the_ir(project, server, down):
    down.update(first=error(500, "Down."), second=error(500, "Down."))
    chain = 'fallback(choose(a, b), fallback(b, openai("third")))'
    project.spec(SPEC.replace("Ask()", f"Ask(model = {chain})"), MODELS)
    project.ok("compile s.swarm --out s.json")
    assert project.ok("run s.json q=a").out == project.ok("run s.swarm q=a").out == "third\n"


def test_simulation_replaces_it_whole(project, server, down):
    for how in ("--backend simulate", "--set 'a=simulated()'"):
        assert project.ok(f"run s.swarm q=a {how}").out.startswith("Simulated")
    assert not server.calls


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("fallback(a)", "two or more models"),
        ('fallback(a, "b")', "takes models, not"),
        ("fallback(a, simulated())", "its replies are made up"),
        ('fallback(a, provider("missing.py:P", "p"))', "missing.py"),
    ],
)
def test_mistakes_are_found_by_the_compiler(project, written, said):
    project.spec(SPEC, MODELS.replace("fallback(a, b)", written))
    project.swarm("check s.swarm").failed_with(said)


def test_one_services_reasoning_never_goes_to_another(project, server, monkeypatch):
    """The first goes down in the middle of a tool loop, and is back for its last turn."""
    monkeypatch.setattr("swarmlang.runtime.calls.fallbacks.FIRST_REST", 0)
    models = 'model m = fallback(bedrock("anthropic.claude-sonnet-4-6"), openai("second"))'
    project.spec(asking("[Double]", "op Double(n: int) -> int { value = {{ 2 * n }} }"), models)
    server.answer = lambda call: calling(("Double", {"n": 4}))
    with in_place_of_the_services(monkeypatch, project.folder) as service:
        turns = {0: Turn(calls=[("Double", {"n": 2})], thought="Hm."), 3: "8"}
        unavailable = ("", "", "ServiceUnavailableException")
        service.answer = lambda call: turns.get(call.number) or failure(call, 503, "", unavailable)
        result = project.load().run(q="a")
    assert (result.output, result.fallback) == ("8", True)
    assert SIGNATURE in service.calls[-1].json and SIGNATURE not in str(server.calls[0].body)
