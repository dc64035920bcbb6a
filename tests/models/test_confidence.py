"""`confidence`: a model's probability for its typed answer."""

import asyncio
import json
import math

import pytest

from swarmlang.contracts import Row
from tests.support.server import Raw, completion, error, with_logprobs
from tests.tools.scripts import calling, results

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def spec(reply="int", more="", value="confidence", result="float?"):
    return f"""
        op Ask -> {result} {{ prompt = "{{{{ input.q }}}}"
          reply: {reply}
          value = {{{{ {value} }}}}
          {more} }}
        swarm S {{ input q: text
          ask = Ask()
          output ask }}
    """


def tokens(marked):
    """Tokens between bars. One with a star has a probability of 0.5, and any other of 0.9."""
    return [(t.removeprefix("*"), 0.5 if t.startswith("*") else 0.9) for t in marked.split("|")]


def outcome_of(loaded, **inputs):
    async def run():
        async with loaded.open() as session:
            return await session.outcome(Row.of(inputs), 0)

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("type_", "marked"),
    [
        ("int", '{"|answer|":|*12|*3|}'),
        ("int", '```json\n|{\n|  "answer":|* -|*4|\n}|\n```'),
        ("int", '{"reasoning": "|It is| 4|", "answer": |*4|}'),
        ("int", '<think>|{"answer": 3}|? No.|</think>|{"answer": |*4|}'),
        ("int", "4| and| 1,196| make| 1,200|.\nThe answer is|* 1|*,|*200|."),
        ("float", '{"result": |*0|*.|*50|}'),
        ("bool", '{"answer":|* true|}'),
        ("bool", "*Yes|."),
        ('"A" | "B"', '{"|answer|":"|*B|"}'),
        ('"A" | "B"', "*B"),
        ('"A" | "B"', "A| is wrong.\n|The answer is|* B|."),
        ("text", "*Par|*is"),
        ("text", "<think>|Paris|?</think>|\n|*Paris"),
        ("text?", '{"answer|*":"|*Paris|"}'),
        ("int?", '{"answer|*":|*null|}'),
        ("list[int]", '{"answer":[|*1|,|*2|]}'),
        ("list[int]", '{"answer":|*[]|}'),
        ("list[text]", "-|* red|\n-|* blue"),
        ("{ name: text, age: int }", '{"|name|":"|*A \\"b\\": c|","|age|":|*7|}'),
        ("{ reasoning: text, city: text }", '{"reasoning":"|Hm|","city":"|*Rome|"}'),
        ("{ work: list[text], answer: int }", '{"work":["|a|","|b|"],"answer":|*7|}'),
        ("{ reason: text }", '{"reason":"|*Rain|"}'),
        ("list[{ why: text, n: int }]", '{"answer":[{"why":"|x|","n":|*1|}]}'),
    ],
)
def test_it_is_the_probability_of_the_tokens_of_the_value(project, server, type_, marked):
    server.answer = lambda call: with_logprobs(call, *tokens(marked))
    found = project.load(spec(type_)).run(q="?").output
    assert found == pytest.approx(0.5 ** marked.count("*")) and len(server.calls) == 1


def test_the_tests_server_has_the_format_of_the_openai_package(project, server):
    from openai.types.chat.chat_completion import ChoiceLogprobs
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase

    server.answer = lambda call: with_logprobs(call, ("4", 0.5))
    project.load(spec()).run(q="?")
    [call] = server.calls
    assert call.body.keys() <= CompletionCreateParamsBase.__annotations__.keys()
    ChoiceLogprobs.model_validate(server.answer(call).body["choices"][0]["logprobs"], strict=True)


@pytest.mark.parametrize(
    ("listed", "text", "expected"),
    [
        ([(b"\xe6\x97", 0.5), (b"\xa5", 0.5)], "日", 0.25),
        (tokens("Maybe| end|</think>|*end|<end_of_turn>"), "end", 0.5),
        (tokens("*end|"), "end", 0.5),
        (tokens("something| else"), "end", None),
        ([], "end", None),
    ],
)
def test_the_tokens_are_matched_with_the_text(project, server, listed, text, expected):
    server.answer = lambda call: with_logprobs(call, *listed, text=text)
    assert project.load(spec("text")).run(q="?").output == pytest.approx(expected)


@pytest.mark.parametrize(
    ("logprobs", "expected"),
    [
        (None, None),
        ({"content": None}, None),
        ({"tokens": ["4"], "token_logprobs": [-1]}, None),
        ({"content": [{"token": "4", "logprob": None}]}, None),
        ({"content": [{"token": "4", "logprob": math.nan}]}, None),
        ({"content": [{"token": 4, "logprob": -1}]}, None),
        ({"content": [{"token": "4", "logprob": -(10**400)}]}, None),
        ({"content": [{"token": "4", "bytes": None, "logprob": 1e-7}]}, 1),
        ({"content": [{"token": "4", "logprob": -9999.0}]}, 0),
    ],
)
def test_odd_logprobs_never_cost_the_reply(project, server, logprobs, expected):
    body = completion("4").body
    body["choices"][0]["logprobs"] = logprobs
    server.answer = lambda call: Raw(200, body)
    assert project.load(spec()).run(q="?").output == expected


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "Unsupported parameter: 'logprobs' is not supported with this model."),
        error(403, "You are not allowed to request logprobs from this model"),
        error(500, "logprobs are not implemented"),
        error(422, "Extra inputs are not permitted"),
    ],
)
def test_a_server_that_rejects_logprobs_is_asked_for_them_once(project, server, fault):
    server.answer = lambda call: fault if "logprobs" in call.body else "4"
    rows = project.load(spec(), concurrency=1).run_all([{"q": "a"}, {"q": "b"}])
    assert [(row.output, row.error) for row in rows] == [(None, None)] * 2
    assert ["logprobs" in call.body for call in server.calls] == [True, False, False]


def test_a_request_that_is_rejected_anyway_leaves_logprobs_on(project, server):
    server.answer = lambda c: error(400, "No.") if c.prompt == "a" else with_logprobs(c, ("4", 0.5))
    bad, good = project.load(spec(), concurrency=1).run_all([{"q": "a"}, {"q": "b"}])
    assert "No." in bad.error and good.output == pytest.approx(0.5)


def test_it_is_not_asked_for_where_nothing_reads_it(project, server):
    server.answer = lambda call: "4"
    project.load(spec(value="reply", result="int")).run(q="?")
    assert "logprobs" not in server.calls[0].body


def test_require_asks_again_until_the_model_is_sure(project, server):
    server.answer = lambda call: with_logprobs(call, (str(call.number), 0.3 + 0.5 * call.number))
    source = spec(more="require = {{ confidence > 0.5 }}", value="reply", result="int")
    assert project.load(source).run(q="?").output == 1


def test_it_is_of_the_value_after_a_tool_too(project, server):
    marked = tokens('{"answer":|*4|}')
    server.answer = lambda c: with_logprobs(c, *marked) if results(c) else calling(("Four", {}))
    source = 'op Four -> int { about = "4"\nvalue = {{ 4 }} }' + spec(more="tools = [Four]")
    assert project.load(source).run(q="?").output == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("signature", "expected", "asked"),
    [
        ("reply, confidence", 0.5, True),
        ("confidence=None", 0.5, True),
        ("reply, confidence=0.95", 0.95, False),
        ("reply, *, confidence=0.95, **rest", 0.95, False),
    ],
)
def test_python_gets_it_where_it_names_it(project, server, signature, expected, asked):
    server.answer = lambda call: with_logprobs(call, ("4", 0.5))
    project.write("ops.py", f"def sure({signature}): return confidence")
    source = spec().replace("value = {{ confidence }}", 'python = "ops.py:sure"')
    assert project.load(source).run(q="?").output == pytest.approx(expected)
    assert ("logprobs" in server.calls[0].body) == asked


@pytest.mark.parametrize("how", ["value = {{ confidence }}", 'python = "ops.py:own"'])
def test_a_parameter_or_a_port_of_that_name_wins(project, server, how):
    project.write("ops.py", "def own(confidence): return confidence")
    loaded = project.load(f"""
        op First(confidence: text) {{ prompt = "?"
          require = {{{{ confidence == "high" }}}}
          {how} }}
        op Second {{ each confidence: text
          prompt = "?"
          {how} }}
        swarm S {{ first = First("high")
          second = Second()
          first -> second
          output second }}
    """)
    assert loaded.run().output == "high"
    assert ["logprobs" in call.body for call in server.calls] == [False, False]


def test_only_what_follows_a_reply_can_read_it(project):
    project.spec(spec().replace("input.q", "confidence"))
    project.swarm("check s.swarm").failed_with("confidence")
    project.spec(spec(result="list[text]"))
    project.swarm("check s.swarm").failed_with("this gives float?")


def test_it_is_cached_and_traced(project, server):
    server.answer = lambda call: with_logprobs(call, ("4", 0.5))
    project.spec(spec())
    for _ in range(2):
        project.ok("run s.swarm q=a --cache --trace trace.jsonl --report report.html")
    assert len(server.calls) == 1 and "confidence 0.50" in project.read("report.html")
    assert [line["confidence"] for line in project.lines("trace.jsonl")] == pytest.approx([0.5] * 4)


def test_a_users_provider_gives_it(project):
    project.write(
        "own.py",
        """
        from swarmlang import Provider, Reply
        class Own(Provider):
            async def complete(self, request):
                given = float(request.messages[-1].text) if request.confidence else None
                return Reply("4", confidence=given)
        """,
    )
    project.spec(spec(), 'model m = provider("own.py:Own", "own")')
    assert project.load().run(q="0.25").output == 0.25
    project.swarm("run s.swarm q=-0.3").failed_with("from 0 to 1")


def test_a_simulated_model_is_calibrated(project):
    source = spec('"A" | "B"', value="[reply == 'A', confidence]", result="list[any]")
    project.spec(source, 'model m = simulated(truth = {{ "A" }}, accuracy = 0.7)')

    async def replies():
        async with project.load().open() as session:
            rows = [Row.of({"q": str(n)}) for n in range(1000)]
            for row in rows:
                session.gateway.models["m"].tell(row, {})
            return [(await session.outcome(row, 0)).output for row in rows]

    ranked = sorted(asyncio.run(replies()), key=lambda pair: pair[1])
    for half in (ranked[:500], ranked[500:]):
        right, sure = (sum(column) / 500 for column in zip(*half, strict=True))
        assert right == pytest.approx(sure, abs=0.06) and abs(sure - 0.7) > 0.15


@pytest.mark.parametrize(
    ("model", "usd", "billions"),
    [
        ('local("nobody/Tiny-360M")', 0, 0.36),
        ('local("nobody/Tiny-8x7B", price = { input = 1, output = 1 })', 1e-6, 56),
        ('local("nobody/Tiny")', 0, None),
        ('openai("x", price = { input = 1, output = 1 })', 1e-6, 0),
    ],
)
def test_a_stand_in_keeps_the_price_and_the_size_of_its_model(project, model, usd, billions):
    project.spec(spec(), f"model m = {model}")
    outcome = outcome_of(project.load(backend="simulate"), q="?")
    assert outcome.usd == pytest.approx(outcome.tokens * usd)
    assert outcome.compute == pytest.approx(billions and outcome.tokens * billions)


@pytest.mark.real_model
def test_a_local_model_agrees_with_its_own_logits(project):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)
    plain = transformers.AutoModelForCausalLM.from_pretrained(SMALL, dtype="float32")

    def asked(type_, question, temperature=0):
        """The exchange, and a function that gives the odds of the token after a start of it."""
        model = f'local("{SMALL}", temperature = {temperature}, dtype = "float32", max_tokens = 40)'
        project.spec(spec(type_), f"model m = {model}")
        [exchange] = outcome_of(project.load(), q=question).exchanges
        chat = [{"role": message.role, "content": message.text} for message in exchange.messages]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)

        def chance(start, token, among=None):
            with torch.inference_mode():
                ids = torch.tensor([tokenizer.encode(prompt) + tokenizer.encode(start)])
                odds = plain(ids).logits[0, -1].softmax(-1)
            total = sum(odds[tokenizer.encode(one)[0]] for one in among) if among else 1
            return float(odds[tokenizer.encode(token)[0]] / total)

        return exchange, chance

    options = ["red", "green", "blue"]
    exchange, chance = asked(" | ".join(map(json.dumps, options)), "What colour is grass?", 0.7)
    assert exchange.confidence == pytest.approx(chance("", exchange.value, options), rel=1e-3)

    exchange, chance = asked("text", "What is the capital of France?")
    pieces = [tokenizer.decode(token) for token in tokenizer.encode(exchange.value)]
    expected = math.prod(chance("".join(pieces[:n]), piece) for n, piece in enumerate(pieces))
    assert exchange.confidence == pytest.approx(expected, rel=1e-3)

    exchange, chance = asked("int", "What is 7 + 5?")
    start, digits = '{"answer": ', list("0123456789")
    expected = chance(start[:-1], " ", [" ", " -"])
    for n, piece in enumerate(f"{exchange.value}}}"):
        expected *= chance(start, piece, [*digits, *([",", "}"] if n else ["-"])])
        start += piece
    assert exchange.confidence == pytest.approx(expected, rel=1e-3)


@pytest.mark.real_model
def test_a_local_model_is_ranked_by_its_size_and_can_have_a_price(project):
    outcomes = []
    for price in ("", ", price = { input = 2, output = 2 }"):
        project.spec(spec("bool"), f'model m = local("{SMALL}", dtype = "float32"{price})')
        outcomes.append(outcome_of(project.load(cache=True, offline=bool(price)), q="Is ice cold?"))
    free, priced = outcomes
    assert (free.usd, priced.usd) == pytest.approx((0, free.tokens * 2e-6))
    assert free.compute == priced.compute == pytest.approx(free.tokens * 0.1345, rel=1e-3)
