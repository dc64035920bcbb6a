"""`max_usd` holds whatever becomes of a request, and changes no answer."""

import asyncio
import threading

import pytest

import swarmlang
from tests.support.server import Raw, completion, error

ECHO = """
    op Ask { prompt = "{{ input.q }}" }
    swarm S { input q: text
      a = Ask()
      output a }
    optimize S { test = "rows.jsonl"
      maximize = {{ output == "ok" }} }
"""
DOLLAR_A_CALL = 'model m = openai("x", max_tokens = 1000, price = { input = 0, output = 1000 })'


def test_a_try_whose_reply_was_lost_counts_as_paid(project, server):
    server.answer = lambda call: Raw(0)
    project.spec(ECHO, DOLLAR_A_CALL)
    project.swarm("run s.swarm q=a --max-usd 2.5").failed_with("max_usd = 2.5")
    assert len(server.calls) == 2


def test_the_limits_own_cap_on_tokens_is_never_scored(project, server):
    server.answer = lambda call: completion("", "length") if call.prompt == "hard" else "ok"
    project.spec(ECHO)
    project.rows("rows.jsonl", [{"q": "easy"}, {"q": "hard"}])
    project.swarm("eval s.swarm --max-usd 1").failed_with("4,096 tokens", "`max_tokens`")
    project.spec(ECHO, 'model m = openai("gpt-4o-mini", max_tokens = 4096)')
    assert project.ok("eval s.swarm --max-usd 1 --json").json["score"] == 0.5
    assert len(server.calls) == 2


def test_a_free_model_gets_no_cap(project, server):
    project.spec(ECHO, 'model m = openai("x", price = { input = 0, output = 0 })')
    project.ok("run s.swarm q=a --max-usd 1")
    assert "max_tokens" not in server.calls[0].body


def test_a_price_that_is_given_later_reaches_cached_replies(project, server):
    project.spec(ECHO, 'model m = openai("x", max_tokens = 1000)')
    assert project.ok("run s.swarm q=a --cache --json").json["usd"] is None
    project.spec(ECHO, DOLLAR_A_CALL)
    assert project.ok("run s.swarm q=a --offline --json").json["usd"] == pytest.approx(0.002)


def served(project, script, **options):
    """Runs `script(answer)`, where `answer` is what a served swarm does with one request."""
    pytest.importorskip("starlette")
    import httpx2

    from swarmlang.serve import create_app

    app = create_app(project.load(**options))

    async def run():
        transport = httpx2.ASGITransport(app)
        async with (
            app.router.lifespan_context(app),
            httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client,
        ):
            return await script(lambda q: asyncio.create_task(client.post("/run", json={"q": q})))

    return asyncio.run(run())


@pytest.fixture
def held(server):
    """The model holds its replies until `release` is set."""
    arrived, release = threading.Semaphore(0), threading.Event()
    server.answer = lambda call: arrived.release() or (release.wait(60) and "ok")
    yield (lambda: asyncio.to_thread(arrived.acquire, timeout=60)), release
    release.set()


@pytest.mark.parametrize("cache", [False, True])
def test_hanging_up_does_not_get_round_a_servers_budget(project, held, cache):
    arrival, release = held
    project.spec(ECHO, DOLLAR_A_CALL)

    async def script(ask):
        first = ask("a")
        await arrival()
        first.cancel()
        await asyncio.sleep(0.1)
        release.set()
        return await ask("a")

    assert served(project, script, max_usd=1.5, cache=cache).status_code == 402


def test_a_caller_that_hangs_up_does_not_take_an_equal_request_with_it(project, server, held):
    arrival, release = held
    project.spec(ECHO)

    async def script(ask):
        first, second = ask("a"), ask("a")
        await arrival()
        first.cancel()
        await asyncio.sleep(0.1)
        release.set()
        return await second

    assert served(project, script, cache=True).json()["output"] == "ok"
    assert len(server.calls) == 1


ONE_CALL = ECHO.replace("{{ input.q }}", "{{ input.q }} a b c d e f g h i j k l")


@pytest.mark.parametrize("fault", ["broken off", "prompt dropped"])
def test_a_reply_that_is_billed_and_unusable_counts_against_max_usd(project, server, fault):
    def answer(call):
        raw = completion("x", "error" if fault == "broken off" else "stop", usage=(10, 1000))
        raw.body["system_fingerprint"] = "fp_ollama"
        return raw

    server.answer = answer
    price = "price = { input = 10, output = 10 }"
    project.spec(ONE_CALL, f'model m = openai("x", max_tokens = 1000, {price})')
    with pytest.raises(swarmlang.BudgetError):
        project.load(max_usd=0.05, concurrency=1).run_all([{"q": str(n)} for n in range(9)])
    assert 0 < len(server.calls) * 0.0101 <= 0.05


def test_max_usd_leaves_room_for_the_prompt_in_a_small_context(project, server):
    too_long = error(400, "This model's maximum context length is 4096 tokens.")
    server.answer = lambda call: too_long if call.body["max_tokens"] > 4000 else "yes"
    project.spec(ONE_CALL)
    assert project.load(max_usd=5).run(q="q").output == "yes"
