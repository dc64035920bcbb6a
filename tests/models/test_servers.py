"""What each kind of server sends, as its docs and its users report it, played on loopback."""

import json
import sqlite3
import time
from contextlib import closing
from itertools import pairwise

import pytest

from tests.support.server import ChatServer, Raw, completion, error
from tests.tools.scripts import asking, calling, results

ASK = (
    'op Ask -> int { prompt = "{{ input.q }}" }\nswarm S { input q: text?\n a = Ask()\n output a }'
)
ROWS = [{"q": "a"}, {"q": "b"}]
ECHOING = asking("[Echo]", "op Echo(word: text) { value = {{ word }} }")
LOW_EFFORT = 'model m = openai("x", reasoning = "low")'


def choice(reason, **fields):
    return Raw(200, {"choices": [{"finish_reason": reason, **fields}]})


def used(usage, **fields):
    return Raw(200, completion("7").body | {"usage": usage} | fields)


def from_gemini(*details):
    fault = {"code": 429, "message": "You exceeded your current quota", "details": details}
    return Raw(429, [{"error": fault}])


def from_groq(code, written):
    return error(400, "Failed to generate", code=code, failed_generation=written)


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
        (error(400, "This model's maximum prompt length is 131072 but the request"), "too long"),
        (error(400, "Range of input length should be [1, 30720]"), "too long"),
        (error(403, "The input (9 tokens) is longer than the model's context length"), "too long"),
        (error(403, "Input validation error: `inputs` tokens + `max_new_tokens`"), "too long"),
        (error(400, "Please reduce the length of the messages or completion."), "too long"),
        (error(400, "Your request exceeded model token limit: 262144"), "too long"),
        (from_groq("json_validate_failed", "max completion tokens reached before"), "cut off"),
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
        error(
            429,
            "You exceeded your current quota. See: https://example.com/error-code#token-limit",
            code="insufficient_quota",
        ),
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


@pytest.mark.parametrize("place", ["model", "op"])
@pytest.mark.parametrize(
    "words",
    [
        "Unsupported value: 'temperature' does not support 0 with this model.",
        "`temperature` is deprecated for this model.",
        "invalid temperature: only 1 is allowed for this model",
        "Invalid request.",
    ],
)
def test_a_rejected_temperature_is_left_out_with_one_note(project, server, words, place):
    server.answer = lambda call: error(400, words) if "temperature" in call.body else "7"
    if place == "model":
        project.spec(ASK, 'model m = openai("x", temperature = 0, reasoning = "low")')
    else:
        project.spec(ASK.replace("Ask()", "Ask(temperature = 0)"), LOW_EFFORT)
    project.rows("rows.jsonl", ROWS)
    finished = project.ok("run s.swarm --data rows.jsonl --concurrency 1")
    assert finished.err.count("takes no temperature of 0,") == 1
    assert ["temperature" in call.body for call in server.calls] == [True, False, False]
    assert {call.body["reasoning_effort"] for call in server.calls} == {"low"}


@pytest.mark.parametrize("words", ["Unknown argument: reasoning_effort", "Invalid request."])
def test_a_rejected_effort_costs_no_other_setting(project, server, words):
    server.answer = lambda call: error(400, words) if "reasoning_effort" in call.body else "7"
    project.spec(ASK, 'model m = openai("x", temperature = 0, reasoning = "low")')
    finished = project.ok("run s.swarm")
    assert 'takes no `reasoning = "low"`' in finished.err and "temperature" not in finished.err
    assert server.calls[-1].body["temperature"] == 0


def test_a_row_that_is_rejected_with_any_settings_costs_other_rows_none(project, server):
    server.answer = lambda call: error(400, "Bad temperature?") if call.prompt == "a" else "7"
    project.spec(ASK, 'model m = openai("x", temperature = 0)')
    bad, good = project.load(concurrency=1).run_all(ROWS)
    assert "Bad temperature?" in bad.error and good.output == 7
    assert ["temperature" in call.body for call in server.calls] == [True, False, True]


@pytest.mark.parametrize(
    "words",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 32000. This model's maximum context "
        "length is 16384 tokens and your request has 602 input tokens (32000 > 16384 - 602).",
        "This model's maximum context length is 16384 tokens. However, you requested 32602 tokens "
        "(602 in the messages, 32000 in the completion).",
        "This model's maximum context length is 16384 tokens. However, you requested 32000 output "
        "tokens and your prompt contains at least 602 input tokens.",
        "max_tokens is too large: 32000. This model supports at most 16384 completion tokens.",
    ],
)
def test_too_large_a_max_tokens_is_not_taken_for_a_long_prompt(project, server, words):
    def answer(call):
        if call.prompt == "a" and "max_tokens" in call.body:
            return error(400, words)
        return "7"

    server.answer = answer
    project.spec(ASK, 'model m = openai("x", max_tokens = 32000)')
    assert [result.output for result in project.load(concurrency=1).run_all(ROWS)] == [7, 7]
    assert [call.body.get("max_tokens") for call in server.calls] == [32000, None, 32000]


def test_a_prompt_that_is_too_long_by_itself_is_still_too_long(project, server):
    words = "maximum context length is 99 tokens (500 in the messages, {} in the completion)"
    server.answer = lambda call: error(400, words.format(call.body.get("max_tokens", 0)))
    project.spec(ASK, 'model m = openai("x", max_tokens = 10)')
    assert "too long" in project.load().run_all([{}])[0].warnings[0]


@pytest.mark.parametrize(
    "tags", [("<reasoning>", "</reasoning>"), ("<thought>", "</thought>"), ("[THINK]", "[/THINK]")]
)
def test_a_draft_between_tags_is_not_the_answer(project, server, tags):
    server.answer = lambda call: '{"answer": 8}'.join(tags) + '{"answer": 7}'
    assert project.load(ASK).run().output == 7


def test_json_that_lm_studio_files_as_reasoning_is_the_answer(project, server):
    server.answer = lambda call: completion("", reasoning_content='{"answer": 7}')
    assert (project.load(ASK).run().output, len(server.calls)) == (7, 1)
    server.answer = lambda call: completion("", reasoning_content="It may be 7.")
    assert project.load(ASK).run_all([{}])[0].output is None


def test_json_that_groq_rejects_is_asked_for_again(project, server):
    server.answer = lambda call: "7" if call.number else from_groq("json_validate_failed", "{oh")
    assert project.load(ASK).run().output == 7
    assert server.calls[1].shown == ["{oh"] and "response_format" in server.calls[1].body


@pytest.mark.parametrize(
    ("written", "phrase"),
    [('{"name": "Echo", "arguments": {"foo": 1}}', "word"), ("<function=Echo{", "Echo")],
)
def test_a_tool_call_that_groq_rejects_is_the_models_mistake(project, server, written, phrase):
    server.answer = lambda call: "done" if call.number else from_groq("tool_use_failed", written)
    result = project.load(ECHOING).run(q="")
    assert result.output == "done" and phrase in results(server.calls[1])[0]
    assert result.usd is None  # Groq doesn't say what it cost


@pytest.mark.parametrize(
    "field", ["reasoning_content", "reasoning", "reasoning_details", "extra_content"]
)
def test_reasoning_goes_back_with_every_turn_and_from_the_cache_too(project, server, field):
    turns = [calling(("Echo", {"word": "a"})), completion("Hm."), error(401, "Later"), "7"]
    messages = [turn.body["choices"][0]["message"] for turn in turns[:2]]
    for number, message in enumerate(messages):
        message[field] = f"Thought {number}"
    server.answer = lambda call: turns[call.number]
    project.spec(ECHOING.replace("Ask -> text", "Ask -> int"))
    project.swarm("run s.swarm q=a --cache").failed_with("Later")
    assert project.ok("run s.swarm q=a --cache").out == "7\n"
    assert [turn for turn in server.calls[3].turns if turn["role"] == "assistant"] == messages


def test_reasoning_that_version_0_1_cached_in_a_tool_call_goes_back(project, server):
    turn = calling(("Echo", {"word": "a"}))
    [sent] = turn.body["choices"][0]["message"]["tool_calls"]
    server.answer = lambda call: [turn, error(401, "Later"), "done"][call.number]
    project.spec(ECHOING)
    project.swarm("run s.swarm q=a --cache").failed_with("Later")
    old = json.dumps([{**sent, "reasoning_of_turn": {"reasoning_content": "Look."}}])
    with closing(sqlite3.connect(".swarm/cache.sqlite")) as cache, cache:
        change = "json_set(result, '$.tool_calls', json(?)) WHERE result LIKE '%tool_calls%'"
        cache.execute(f"UPDATE calls SET result = {change}", [old])
    project.ok("run s.swarm q=a --cache")
    back = server.calls[2].turns[-2]
    assert (back["reasoning_content"], back["tool_calls"]) == ("Look.", [sent])


def test_reasoning_that_a_server_will_not_take_back_is_left_out(project, server):
    def answer(call):
        if any("reasoning" in turn for turn in call.turns):
            return error(400, "'messages.2': property 'reasoning' is unsupported")
        return "7" if call.number else completion("Hm.", reasoning="Let me see.")

    server.answer = answer
    assert project.load(ASK).run().output == 7


def test_deepseek_gets_reasoning_in_a_turn_that_had_none(project, server):
    def answer(call):
        if any(t["role"] == "assistant" and "reasoning_content" not in t for t in call.turns):
            return error(400, "The `reasoning_content` in the thinking mode must be passed back.")
        return "done" if call.number else calling(("Echo", {"word": "a"}))

    server.answer = answer
    assert project.load(ECHOING).run(q="").output == "done"


def test_mistral_gets_the_image_from_a_tool(project, server):
    def answer(call):
        if ("tool", "user") in pairwise(turn["role"] for turn in call.turns):
            return Raw(400, {"message": "Unexpected role 'user' after role 'tool'"})
        return "seen" if call.number else calling(("Look", {}))

    server.answer = answer
    picture = project.write("a.png", b"\x89PNG")
    look = "op Look -> file { value = {{ input.q }} }"
    assert project.load(asking("[Look]", look, inputs="input q: file")).run(q=picture).output
    assert server.calls[-1].prompt[1]["image_url"]["url"].startswith("data:image/png")


@pytest.mark.parametrize(("letters", "is_cut"), [(2_050, False), (4_500, True), (30_000, True)])
def test_text_without_spaces_that_ollama_cut_gives_no_answer(project, server, letters, is_cut):
    def answer(call):  # a letter is a token, and past 4,096 about half of the context is kept
        size = len(call.prompt)
        usage = {"prompt_tokens": size if size < 4096 else 2050, "completion_tokens": 1}
        return used(usage, system_fingerprint="fp_ollama")

    server.answer = answer
    [result] = project.load(ASK).run_all([{"q": "字" * letters}])
    assert ("OLLAMA_CONTEXT_LENGTH" in (result.error or "")) == is_cut
    assert result.output == (None if is_cut else 7)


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
        ({"cost": {"request_cost": 0.005, "total_cost": 0.007}}, 0.007),
        ({"cost_in_usd_ticks": 1_155_118_500}, 0.11551185),
        ({"cost_in_usd_ticks": 0}, 0.00075),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
    ],
)
def test_a_routers_own_figure_is_the_cost_and_zero_tokens_are_unknown(project, server, usage, usd):
    server.answer = lambda call: used(THOUSANDS | usage)
    assert project.load(ASK).run().usd == pytest.approx(usd)


@pytest.mark.parametrize(
    "cached",
    [
        {"prompt_tokens_details": {"cached_tokens": 800}},
        {"num_cached_tokens": 800},
        {"prompt_cache_hit_tokens": 800},
        {"cached_tokens": 800},
    ],
)
def test_cached_tokens_cost_their_own_rate(project, server, cached):
    server.answer = lambda call: used(THOUSANDS | cached)
    for rates, usd in [
        ("input = 10, output = 20", 0.03),
        ("input = 10, output = 20, cached = 1", 0.0228),
    ]:
        project.spec(ASK, f'model m = openai("x", price = {{ {rates} }})')
        assert project.load().run().usd == pytest.approx(usd)
    project.spec(ASK, 'model m = openai("x")')
    assert project.load(cache=True).run().usd is None
    project.spec(ASK, f'model m = openai("x", price = {{ {rates} }})')
    assert project.load(offline=True).run().usd == pytest.approx(usd)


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
