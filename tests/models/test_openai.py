"""`openai(...)` against a real server on loopback."""

import socket
import threading
import time
from email.utils import formatdate

import pytest

import swarmlang
from tests.support.project import KEY
from tests.support.server import ChatServer, Raw, completion, error

ASK = 'op Ask -> int { prompt = "n?" }\nswarm S { input q: text?\n a = Ask()\n output a }'
TWO_MODELS = """
    op Ask { gather xs: text
      prompt = "{{ xs }}" }
    swarm S { a = Ask()
      b = Ask(model = late)
      a -> b
      output b }
"""


@pytest.fixture
def closed_port():
    """Bound but not listening, so nothing else can be there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    "fault",
    [
        error(500, "oops"),
        error(429, "slow down"),
        Raw(200, {"error": {"message": "upstream", "code": 502}}),
        Raw(200, "<html>maintenance</html>"),
        Raw(200, '{"choices": [{"mess'),
        Raw(200, {"choices": []}),
        Raw(503, [{"error": {"message": "overloaded"}}]),
        Raw(200, [{"error": {"message": "overloaded"}}]),
        Raw(200, "not gzip", {"Content-Encoding": "gzip"}),
        Raw(200, "", {"a header with spaces": "is not HTTP"}),
        Raw(200, {"choices": [{"message": {"content": "1"}, "finish_reason": "error"}]}),
        error(429, "Too many tokens, please wait before trying again."),
        Raw(0),
    ],
)
def test_an_outage_is_retried_and_counts_as_one_call(project, server, fault):
    server.answer = lambda call: fault if call.number < 2 else "7"
    result = project.load(ASK).run()
    assert (result.output, result.calls, len(server.calls)) == (7, 1, 3)


@pytest.mark.parametrize("header", [{"Retry-After": "0.3"}, {"Retry-After-Ms": "300"}])
def test_retry_after_is_honoured(project, server, header):
    times = []
    busy = error(429, "busy", header)
    server.answer = lambda call: times.append(time.monotonic()) or ("7" if call.number else busy)
    project.load(ASK).run()
    assert times[1] - times[0] >= 0.3


def test_retry_after_may_be_a_date(project, server):
    times = []

    def answer(call):
        times.append(int(time.time()))
        later = formatdate(times[0] + 2, usegmt=True)
        return "7" if call.number else error(503, "busy", {"Retry-After": later})

    server.answer = answer
    project.load(ASK).run()
    assert times[1] >= times[0] + 2


def test_a_hang_is_cut_short_and_retried(project, server):
    server.answer = lambda call: "7" if call.number else time.sleep(3) or "1"
    project.spec(ASK, 'model m = openai("x", timeout = 1)')
    assert project.ok("run s.swarm").out == "7\n"


def test_an_outage_that_lasts_fails_the_row_and_is_not_cached(project, server):
    server.answer = lambda call: error(503, "down") if call.number < 7 else "7"
    project.spec(ASK)
    project.swarm("run s.swarm --cache").failed_with("failed 7 times", "503: down")
    assert project.ok("run s.swarm --cache").out == "7\n"


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        (error(401, f"Incorrect API key: {KEY}"), "check the key in OPENAI_API_KEY"),
        (error(402, "Pay up"), "Pay up"),
        (error(404, "No such model"), "check the model's name"),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "exceeded your quota"),
        (Raw(200, {"error": {"message": "No credit", "code": 402}}), "402: No credit"),
        (error(429, "Daily limit", {"Retry-After": "7200"}), "a wait of 120 minutes"),
        (Raw(307, "", {"Location": "/elsewhere"}), "status 307"),
    ],
)
def test_what_retrying_cannot_mend_stops_a_batch_at_once(project, server, fault, phrase):
    server.answer = lambda call: fault
    project.spec(ASK)
    project.rows("rows.jsonl", [{"q": str(n)} for n in range(50)])
    finished = project.swarm("run s.swarm --data rows.jsonl --out out.jsonl --concurrency 1")
    finished.failed_with(phrase)
    assert len(server.calls) == finished.err.count("error:") == 1
    assert KEY not in finished.err + project.read("out.jsonl")


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        (error(400, "Unsupported value: temperature"), "Unsupported value"),
        (error(403, "Not in your region"), "may use this model"),
    ],
)
def test_a_model_that_rejects_every_request_soon_stops_a_batch(project, server, fault, phrase):
    server.answer = lambda call: fault
    project.spec(ASK)
    project.rows("rows.jsonl", [{"q": str(n)} for n in range(500)])
    project.swarm("run s.swarm --data rows.jsonl --concurrency 1").failed_with(phrase, "on none")
    assert len(server.calls) <= 22
    with pytest.raises(swarmlang.ModelError, match=phrase):
        project.load().run(q="a")


def test_a_request_that_one_row_spoils_fails_only_that_row(project, server):
    server.answer = lambda call: "7" if call.number else error(400, "Invalid image data")
    results = project.load(ASK, concurrency=1).run_all({"q": str(n)} for n in range(3))
    assert [result.output for result in results] == [None, 7, 7] and len(server.calls) == 3
    assert "rejected the request of `a`: status 400: Invalid image data" in results[0].error


@pytest.mark.parametrize(
    "answer",
    [
        completion("7", reasoning="It is 8."),
        completion("7", reasoning_content="It is 8."),
        completion("<think>It is 8.</think>7"),
        completion([{"type": "thinking", "thinking": "8"}, {"type": "text", "text": "7"}]),
    ],
)
def test_reasoning_is_not_the_answer(project, server, answer):
    server.answer = lambda call: answer
    assert project.load(ASK).run().output == 7


def test_only_what_the_spec_sets_is_sent(project, server):
    server.answer = lambda call: "7"
    project.spec(ASK.replace(" -> int", ""))
    project.ok("run s.swarm")
    project.ok("run s.swarm --max-usd 1")
    project.ok("""run s.swarm --set 'm=openai("x", temperature = 0, extra = { top_k = 2 })'""")
    sent = [{k: v for k, v in call.body.items() if k != "messages"} for call in server.calls]
    assert sent == [
        {"model": "gpt-4o-mini"},
        {"model": "gpt-4o-mini", "max_tokens": 4096},
        {"model": "x", "temperature": 0, "top_k": 2},
    ]


def test_openais_own_hosts_get_their_name_for_max_tokens(project, server, monkeypatch):
    monkeypatch.setattr("swarmlang.models.openai.provider.OPENAI_HOSTS", ("127.0.0.1",))
    server.answer = lambda call: "7"
    project.spec(ASK, 'model m = openai("x", max_tokens = 9)')
    project.ok("run s.swarm")
    body = server.calls[0].body
    assert body["max_completion_tokens"] == 9 and "max_tokens" not in body


def test_a_server_that_rejects_schemas_is_asked_without_them(project, server):
    refusal = error(400, "'response_format' of type 'json_schema' is not supported with this model")
    server.answer = lambda call: refusal if "response_format" in call.body else "It is 7."
    results = project.load(ASK, concurrency=1).run_all([{"q": "a"}, {"q": "b"}])
    assert ([result.output for result in results], len(server.calls)) == ([7, 7], 3)


def test_a_job_that_must_stop_does_not_sit_out_the_waits_of_other_rows(project, server):
    answers = [error(429, "busy", {"Retry-After": "500"}), error(401, "Key revoked")]
    both = threading.Barrier(2)
    server.answer = lambda call: answers[both.wait(20)]
    project.spec(ASK)
    project.rows("rows.jsonl", [{"q": "a"}, {"q": "b"}])
    started = time.monotonic()
    project.swarm("run s.swarm --data rows.jsonl").failed_with("Key revoked")
    assert time.monotonic() - started < 400


@pytest.mark.parametrize("address", ["127.0.0.1:1/v1", "http://[", "http://127.0.0.1:port"])
def test_an_address_that_is_none_is_named(project, server, monkeypatch, address):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    project.spec(ASK)
    project.swarm("run s.swarm").failed_with("OPENAI_BASE_URL must be an address")


def test_a_missing_key_is_named_before_any_model_is_paid(project, server):
    project.spec(
        TWO_MODELS,
        'model early = openai("x")\nmodel late = openai("y", api_key_env = "LATE_KEY")',
    )
    project.swarm("run s.swarm").failed_with("LATE_KEY is not set")
    project.swarm("run s.swarm --set 'late=openai(\"y\", base_url = 3)'").failed_with(
        "must be text"
    )
    assert not server.calls


def test_an_unreachable_server_is_named_before_any_model_is_paid(project, server, closed_port):
    address = f"http://127.0.0.1:{closed_port}"
    project.spec(
        TWO_MODELS,
        f'model early = openai("x")\nmodel late = openai("y", base_url = "{address}/v1")',
    )
    project.swarm("run s.swarm").failed_with(f"can't reach y at {address}: connection refused")
    assert not server.calls
    project.spec(ASK, f'model m = openai("y", base_url = "{address}/v1")')
    project.rows("rows.jsonl", [{"q": str(n)} for n in range(50)])
    finished = project.swarm("run s.swarm --data rows.jsonl --out out.jsonl")
    assert finished.err.count("can't reach") == 1


def test_openais_key_and_account_never_go_to_a_server_that_the_spec_names(
    project, server, monkeypatch
):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret")
    monkeypatch.setenv("OWN_KEY", "own-key")
    with ChatServer() as other:
        other.answer = lambda call: "7"
        for setting in ("", ', api_key_env = "OWN_KEY"'):
            project.spec(ASK, f'model m = openai("x", base_url = "{other.url}"{setting})')
            project.ok("run s.swarm")
    assert [call.headers["authorization"] for call in other.calls] == [
        "Bearer none",
        "Bearer own-key",
    ]
    assert "secret" not in str([call.headers for call in other.calls])


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ('"x", price = { input = 2, output = 10 }', (1000, 100), 0.003),
        ('"gpt-4o-mini"', (1_000, 1_000), 0.00075),
        ('"gpt-4o-mini"', None, None),
        ('"my-own-model"', (1000, 100), None),
    ],
)
def test_an_unknown_cost_is_null_and_never_zero(project, server, model, usage, usd):
    server.answer = lambda call: completion("7", usage=usage)
    project.spec(ASK, f"model m = openai({model})")
    assert project.ok("run s.swarm --json").json["usd"] == pytest.approx(usd)


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["rpm = 1200", "tpm = 1200000"])
def test_a_rate_is_shared_by_all_nodes_and_counts_the_tokens_of_replies(project, server, limit):
    """Either limit allows 20 calls at once, and then 20 a second."""
    server.answer = lambda call: completion("7", usage=(10, 990))
    spec = TWO_MODELS.replace("model = late", "").replace("swarm S {", "swarm S { input q: int\n")
    project.spec(spec, f'model m = openai("x", {limit}, concurrency = 1)')
    project.load().run(q=0)  # imports are not what takes the time
    started = time.monotonic()
    project.load().run_all({"q": n} for n in range(20))
    assert time.monotonic() - started >= 0.9
