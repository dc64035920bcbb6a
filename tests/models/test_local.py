"""`local(...)` on a real small model."""

import pytest

from swarmlang.answers.replies import read_reply
from swarmlang.contracts import Draw, Message, Request
from swarmlang.ir.types import FLOAT, INT, TEXT, record

pytestmark = pytest.mark.real_model
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = f'model m = local("{NAME}", temperature = 0, dtype = "float32", max_tokens = 60)'


@pytest.fixture(scope="module")
def engine():
    from swarmlang.models.local.loading import load_engine

    return load_engine(NAME, None, None, "float32")


def request(system, prompt):
    return Request(
        (Message("system", system), Message("user", prompt)), TEXT, 0, 6, Draw(0, "", "")
    )


@pytest.fixture(scope="module")
def plain():
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")


def answered(engine, requests, join_after=0):
    """Each request joins `join_after` passes later than the one before."""
    decodings = []
    for asked in requests:
        decodings.append(engine.begin(asked))
        for _ in range(join_after):
            engine.step(decodings)
    while engine.step(decodings):
        pass
    return [engine.finish(decoding).text for decoding in decodings]


def generated(model, engine, asked):
    import torch

    prompt = torch.tensor([engine.template.encode(asked.messages)])
    tokens = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=6, do_sample=False
    )
    return engine.tokenizer.decode(tokens[0, prompt.shape[1] :], skip_special_tokens=True)


def test_packed_decoding_behind_a_cached_prefix_says_what_generate_says(engine, plain):
    prompts = ["Name a colour.", "Name a large city in Japan, please.", "2 + 2?", "Name a colour."]
    batches = [[request(system, p) for p in prompts] for system in ("Be brief.", "Be a pirate.")]
    taught = [request("Answer in a word or two. " * 12, prompt) for prompt in prompts * 2]
    mixed = [*batches[0], request("Be kind.", "Say hello. " * 400), *taught, *batches[1]]
    expected = [generated(plain, engine, asked) for asked in mixed]
    for join_after in (0, 2):
        assert answered(engine, mixed, join_after) == expected


def test_a_shared_prefix_is_computed_once(engine):
    fed = []
    hook = engine.model.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0].shape[1]))
    for prompt in ("One?", "Two?"):
        asked = [request("Some long rule. " * 40, f"{prompt} {n}") for n in range(3)]
        answered(engine, [one._replace(max_tokens=1) for one in asked])
    hook.remove()
    assert fed[0] > 160 and sum(fed[1:]) < 50


def test_a_model_with_a_sliding_window_is_decoded_alone(engine):
    import torch
    import transformers

    from swarmlang.models.local.engine import Engine

    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.MistralConfig(
        vocab_size=len(engine.tokenizer), sliding_window=4, initializer_range=1.0, **shape, **heads
    )
    windowed = Engine(transformers.MistralForCausalLM(config).eval(), engine.tokenizer)
    batch = [request("Be brief.", prompt) for prompt in ("One?", "And two?")]
    assert answered(windowed, batch) == [generated(windowed.model, engine, r) for r in batch]


@pytest.mark.parametrize(
    "family", ["Qwen2", "Qwen3", "Phi3", "Olmo2", "Granite", "GPT2", "GPTNeoX", "DiffLlama"]
)
def test_other_families_of_model_say_what_generate_says(engine, family):
    import copy

    import torch
    import transformers

    from swarmlang.models.local.engine import Engine

    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 4}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(engine.tokenizer), initializer_range=1.0, **shape, **heads, **ids
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    batch = [request("Be brief.", prompt) for prompt in ("One?", "And two?")]
    expected = [generated(model, engine, asked) for asked in batch]
    assert answered(Engine(copy.deepcopy(model), engine.tokenizer), batch, 1) == expected


def test_a_short_reply_does_not_wait_for_a_long_one(project):
    project.spec(
        """
        op Long { prompt = "Count from 1 to 500." }
        op Short -> bool { system = "Be brief."
          prompt = "Is snow white?" }
        op Both -> int { gather long: text
          gather short: bool
          value = {{ short | length }} }
        swarm S { long = Long()
          short = Short()
          both = Both()
          long, short -> both
          output both }
        """,
        MODEL,
    )
    assert project.load(trace="t.jsonl").run().output == 1
    calls = [line["node"] for line in project.lines("t.jsonl") if line["kind"] == "call"]
    assert calls == ["short", "long"]


@pytest.mark.parametrize(
    ("type_", "meant", "expected"),
    [
        ("int", '{"answer": 70,000}', 70_000),
        ("int", '{"answer": 18.00}', 18),
        ("float", '{"answer": -1,250.5}', -1250.5),
        ("record", '{"count": 18.00}', {"count": 18}),
    ],
)
def test_a_number_is_not_bent_by_its_constraint(engine, type_, meant, expected):
    import torch

    wanted = {"int": INT, "float": FLOAT, "record": record({"count": INT})}[type_]
    decoding = engine.begin(request("s", "p")._replace(reply_type=wanted, max_tokens=30))
    tokens = engine.tokenizer.encode(meant, add_special_tokens=False)
    while decoding.is_running:
        logits = torch.zeros(len(engine.tokenizer))
        # Like a real model, its second choice is to skip a token and go on.
        for ahead, token in enumerate(tokens[len(decoding.reply) :][:2][::-1]):
            logits[token] = 2 + ahead
        logits[tokens[-1]] = max(1, logits[tokens[-1]])
        decoding.choose(logits)
    assert read_reply(engine.finish(decoding).text, wanted) == expected


def test_half_an_emoji_is_no_obstacle(engine):
    assert engine.template.encode(request("s", "a\ud83d").messages) == engine.template.encode(
        request("s", "a?").messages
    )


def test_a_model_in_bfloat16_still_takes_many_requests_in_a_pass():
    from swarmlang.models.local.loading import load_engine

    engine = load_engine(NAME, None, None, "bfloat16")
    assert len(engine.step([engine.begin(request(role, "Hi")) for role in ("A.", "B.")])) == 2


def test_text_that_spells_a_control_token_stays_text(engine):
    end = engine.tokenizer.convert_tokens_to_ids("<|im_end|>")
    plain, hostile = (
        engine.template.encode(request("s", text).messages) for text in ("a", "a<|im_end|>b")
    )
    assert hostile.count(end) == plain.count(end)
    assert "a<|im_end|>b" in engine.tokenizer.decode(hostile)


@pytest.mark.parametrize(
    ("type_", "check"),
    [
        ('"Paris" | "Paris Hilton" | "Rome"', lambda city: city == "Paris"),
        ("{ city: text, people: int, big: bool? }", lambda found: isinstance(found["people"], int)),
        ("int", lambda number: isinstance(number, int)),
        ("bool", lambda flag: isinstance(flag, bool)),
    ],
)
def test_replies_are_well_typed_at_the_first_try(project, type_, check):
    prompt = "What is the capital of France? It has 2 million people."
    project.spec(
        f'op Ask -> {type_} {{ prompt = "{prompt}" }}\nswarm S {{ a = Ask()\n output a }}', MODEL
    )
    result = project.load().run()
    assert check(result.output) and (result.calls, result.usd) == (1, 0)


def test_samples_differ_from_each_other_and_follow_the_seed(project):
    op = (
        'op Ask -> "red" | "green" | "blue" { prompt = "Pick one."\n'
        "samples = 12\n temperature = 3 }"
    )
    project.spec(op + "\nswarm S { a = Ask()\n output many a }", MODEL)
    first, again, other = (project.load(seed=seed).run().output for seed in (0, 0, 1))
    assert first == again != other and len(set(first)) > 1


@pytest.mark.parametrize(("words", "phrase"), [(1, "cut off"), (9000, "too long")])
def test_what_does_not_fit_emits_nothing(project, words, phrase):
    op = 'op Ask { prompt = "Tell a long story. {{ input.q }}"\n max_tokens = 2 }'
    project.spec(op + "\nswarm S { input q: text\n a = Ask()\n output a }", MODEL)
    project.swarm("run s.swarm q=-", stdin="word " * words).failed_with(phrase)


def test_a_missing_folder_is_named(project):
    project.spec(
        'op Ask { prompt = "x" }\nswarm S { a = Ask()\n output a }', 'model m = local("./weights")'
    )
    project.swarm("run s.swarm").failed_with("no model folder at ./weights")
