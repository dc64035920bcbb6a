"""What each kind of server sends, as its docs and its users report it, played on loopback."""

import time

import pytest

from tests.support.server import ChatServer, Raw, completion, error
from tests.tools.scripts import asking, calling

ASK = (
    'op Ask -> int { prompt = "{{ input.q }}" }\nswarm S { input q: text?\n a = Ask()\n output a }'
)
ROWS = [{"q": "a"}, {"q": "b"}]


def choice(reason, **fields):
    return Raw(200, {"choices": [{"finish_reason": reason, **fields}]})


def used(usage, **fields):
    return Raw(200, completion("7").body | {"usage": usage} | fields)


def from_gemini(*details):
    fault = {"code": 429, "message": "You exceeded your current quota", "details": details}
    return Raw(429, [{"error": fault}])


def through_openrouter(status, raw):
    return error(status, "Provider returned error", code=status, metadata={"raw": raw})


@pytest.mark.parametrize(
    ("answer", "phrase"),
    [
        (completion("7", "length"), "cut off"),
        (completion(None, refusal="I can't"), "refused"),
        (completion("", "content_filter"), "refused"),
        (error(400, "filtered by the content management policy"), "refused"),
        (error(400, "This model's maximum context length is 8192 tokens"), "too long"),
        (Raw(200, {"error": {"message": "maximum context length", "code": 400}}), "too long"),
        (choice("content_filter: PROHIBITED_CONTENT"), "refused"),
        (completion("7", "content_filter: RECITATION"), "refused"),
        (completion("7", "SAFETY"), "refused"),
        (choice("length"), "cut off"),
        (completion("7", "model_length"), "cut off"),
        (error(400, "Could not finish the message because max_tokens was reached."), "cut off"),
        (error(400, "The prompt is longer than the maximum model length of 4096."), "too long"),
        (error(400, "Too big.", type="exceed_context_size_error"), "too long"),
        (error(400, "Invalid 'messages[1].content': string too long."), "too long"),
        (through_openrouter(400, "prompt is too long: 210000 tokens"), "too long"),
        (choice("error", error={"code": 400, "message": "maximum context length"}), "too long"),
        (
            error(403, "Input was flagged", metadata={"flagged_input": "my credit balance"}),
            "refused",
        ),
    ],
)
def test_a_reply_that_was_filtered_or_cut_is_no_answer(project, server, answer, phrase):
    server.answer = lambda call: answer
    [result] = project.load(ASK).run_all([{}])
    assert phrase in result.warnings[0] and (result.output, len(server.calls)) == (None, 1)


@pytest.mark.parametrize(
    "fault",
    [
        completion("1", "abort"),
        completion("1", "insufficient_system_resource"),
        error(400, "Try again", {"X-Should-Retry": "true"}),
    ],
)
def test_a_reply_that_the_server_broke_off_is_asked_for_again(project, server, fault):
    server.answer = lambda call: "7" if call.number else fault
    assert project.load(ASK).run().output == 7


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        (error(429, "Add funds", code="credit_balance_exhausted"), "Add funds"),
        (error(429, "Past the cap", code="project_spend_limit_exceeded"), "Past the cap"),
        (error(429, "Not active", code="billing_not_active"), "Not active"),
        (error(429, "No use", {"X-Should-Retry": "false"}), "No use"),
        (error(400, "You have reached your specified API usage limits."), "usage limits"),
        (from_gemini({"violations": [{"quotaId": "RequestsPerDayPerProject"}]}), "quota"),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice'), "--enable-auto"),
        (error(400, "Invalid 'tools': array too long."), "array too long"),
        (through_openrouter(400, "Unsupported parameter: top_k"), "parameter: top_k"),
    ],
)
def test_what_every_request_would_meet_stops_the_job(project, server, fault, phrase):
    server.answer = lambda call: fault
    project.spec(ASK)
    project.rows("rows.jsonl", ROWS)
    project.swarm("run s.swarm --data rows.jsonl --concurrency 1").failed_with(phrase)
    assert len(server.calls) <= len(ROWS)


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "Request too large for gpt-4o on tokens per min"),
        Raw(413, "<html>Request Entity Too Large</html>"),
        error(500, "It would fail again", {"X-Should-Retry": "false"}),
        error(400, "Request contains an invalid argument."),
        error(400, "Tool call validation failed: parameters", code="tool_use_failed"),
    ],
)
def test_what_says_nothing_of_the_swarm_fails_one_row_and_is_not_cached(project, server, fault):
    server.answer = lambda call: "7" if call.number else fault
    spec = project.load(ASK, concurrency=1, cache=True)
    assert f"status {fault.status}" in spec.run_all(ROWS)[0].error
    assert [result.output for result in spec.run_all(ROWS)] == [7, 7]


def test_geminis_wait_is_read_from_the_body(project, server):
    times, busy = [], from_gemini({"retryDelay": "0.3s"})
    server.answer = lambda call: times.append(time.monotonic()) or ("7" if call.number else busy)
    project.load(ASK).run()
    assert times[1] - times[0] >= 0.3


def test_a_schema_past_a_servers_limits_costs_other_types_nothing(project, server):
    def answer(call):
        if "array" in str(call.body.get("response_format")):
            return error(400, "The specified schema produces too many states for serving.")
        return "[1]" if call.prompt == "list" else "7"

    server.answer = answer
    spec = project.load("""
        op List -> list[int] { prompt = "list" }
        op Count -> int { each items: list[int]
          prompt = "count" }
        swarm S { a = List()
          b = Count()
          a -> b
          output b }
    """)
    assert spec.run().output == 7
    assert ["response_format" in call.body for call in server.calls] == [True, False, True]


def test_a_reasoning_model_behind_a_proxy_gets_the_fields_that_it_takes(project, server):
    def answer(call):
        if "max_tokens" in call.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if "temperature" in call.body:
            return error(400, "Unsupported value: 'temperature' does not support 0.2.")
        return "7"

    server.answer = answer
    project.spec(ASK.replace("Ask()", "Ask(temperature = 0.2, max_tokens = 9)"))
    project.rows("rows.jsonl", ROWS)
    finished = project.ok("run s.swarm --data rows.jsonl --concurrency 1")
    assert finished.err.count("takes no temperature") == 1
    assert [call.body.get("max_completion_tokens") for call in server.calls] == [None, 9, 9, 9]
    project.spec(ASK, 'model m = openai("x", temperature = 0.2)')
    project.swarm("run s.swarm").failed_with("'temperature' does not support")


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning_details"])
def test_reasoning_goes_back_with_the_tool_calls_that_it_led_to(project, server, field):
    turn = calling(("Echo", {"word": "a"}))
    message = turn.body["choices"][0]["message"]
    message[field] = "I should look."
    server.answer = lambda call: "done" if call.number else turn
    project.load(asking("[Echo]", "op Echo(word: text) { value = {{ word }} }")).run(q="")
    assert server.calls[1].body["messages"][-2] == message


def test_a_prompt_that_ollama_cut_short_gives_no_answer(project, server):
    usage = {"prompt_tokens": 4096, "completion_tokens": 1}
    server.answer = lambda call: used(usage, system_fingerprint="fp_ollama")
    project.spec(ASK)
    assert project.ok("run s.swarm q=-", "word " * 3_000).out == "7\n"
    project.swarm("run s.swarm q=-", "word " * 6_000).failed_with("OLLAMA_CONTEXT_LENGTH")


def dollars(name, tier=None, **usage):
    from genai_prices import Usage, calc_price

    context = {"service_tier": tier} if tier else None
    return float(calc_price(Usage(**usage), name, price_context=context).total_price)


THOUSANDS = {"prompt_tokens": 1_000, "completion_tokens": 1_000}


@pytest.mark.parametrize(
    ("name", "answer", "billed"),
    [
        ("gemini-2.5-flash", used(THOUSANDS | {"total_tokens": 9_000}), {"output_tokens": 8_000}),
        ("gpt-4o-mini", used(THOUSANDS, service_tier="priority"), {"tier": "priority"}),
        (
            "gpt-5.6",
            used(
                THOUSANDS
                | {"prompt_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 800}}
            ),
            {"cache_read_tokens": 100, "cache_write_tokens": 800},
        ),
    ],
    ids=["thinking", "tier", "cache"],
)
def test_all_that_is_billed_is_in_the_cost(project, server, name, answer, billed):
    server.answer = lambda call: answer
    project.spec(ASK, f'model m = openai("{name}")')
    plain = {"input_tokens": 1_000, "output_tokens": 1_000}
    usd = project.load().run().usd
    assert usd == pytest.approx(dollars(name, **plain | billed)) and usd > dollars(name, **plain)


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
    ],
)
def test_a_routers_own_figure_is_the_cost_and_zero_tokens_are_unknown(project, server, usage, usd):
    server.answer = lambda call: used(THOUSANDS | usage)
    assert project.load(ASK).run().usd == pytest.approx(usd)


def test_a_model_does_not_get_the_price_of_its_namesake_elsewhere(project, server):
    server.answer = lambda call: "7"
    project.spec(ASK, f'model m = openai("deepseek-r1:8b", base_url = "{server.url}")')
    assert project.load().run().usd is None
    hosted = 'base_url = "https://api.groq.com/openai/v1", api_key_env = "NOT_SET_HERE"'
    project.spec(ASK, f'model m = openai("gpt-4o-mini", {hosted})')
    project.swarm("run s.swarm --max-usd 1 --offline").failed_with("needs the price")


@pytest.mark.parametrize("field", ["n = 5", "stream = true", "max_completion_tokens = 99999"])
def test_extra_cannot_lift_what_the_budget_rests_on(project, field):
    project.spec(ASK, f'model m = openai("x", extra = {{ {field} }})')
    project.swarm("check s.swarm").failed_with(f"`{field.split()[0]}`")


def test_a_wrong_key_is_named_before_another_model_is_paid(project, server):
    source = ASK.replace("output a", "b = Ask(model = late)\n a -> b when {{ true }}\n output b")
    server.answer = lambda call: "7"
    with ChatServer() as other:
        other.files["/v1/models"] = error(401, "Incorrect API key", code="invalid_api_key")
        late = f'model late = openai("y", base_url = "{other.url}")'
        project.spec(source, f'model m = openai("x")\n{late}')
        project.swarm("run s.swarm").failed_with("Incorrect API key")
    assert not server.calls
