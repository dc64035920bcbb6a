"""`local(...)` on a tiny model with random weights, which needs no download."""

import asyncio
import threading

import pytest

from swarmlang.contracts import Draw, Message, Progress, Request
from swarmlang.ir.models import LocalModel, SimulatedModel
from swarmlang.ir.types import TEXT
from swarmlang.models.registry import make_provider

TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"

SPEC = """
    op Pick -> "red" | "green" { system = "Pick a colour."
      prompt = "{{ input.q }}"
      samples = 4 }
    swarm S { input q: text
      pick = Pick()
      output many pick }
"""


def save_model(folder, template=TURNS, family="Llama", **sizes):
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    by_byte = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    by_byte.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    by_byte.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=by_byte, eos_token="<end>")
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(tokenizer),
        eos_token_id=tokenizer.eos_token_id,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        **sizes,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def test_decoding_keeps_even_random_weights_to_the_type(project):
    save_model(project.folder / "tiny")
    project.spec(SPEC, 'model m = local("./tiny", temperature = 1, dtype = "float32")')
    first, again = (project.load().run(q="Which one?") for _ in range(2))
    assert first.calls == len(first.output) == 4 and set(first.output) <= {"red", "green"}
    assert first.output == again.output


def engine_of(project, *settings, **sizes):
    from swarmlang.models.local.loading import load_engine

    save_model(project.folder / "tiny", *settings, **sizes)
    project.spec(SPEC.replace("samples = 4", ""), 'model m = local("./tiny", temperature = 0)')
    return load_engine(str((project.folder / "tiny").resolve()), None, None, None)


def dictate(engine, text):
    """Makes the model write the text where it is free to. Returns the tokens that it is fed."""
    wanted, fed = [*engine.template.tokens(text), engine.tokenizer.eos_token_id], []

    def favour(model, arguments, output):
        fed.extend(arguments[0][0].tolist())
        output.logits[0, -1, wanted.pop(0)] += 100

    engine.model.register_forward_hook(favour)
    return fed


def complete(spec, folder, **settings):
    async def ask():
        model = make_provider(spec, folder, Progress())
        await model.prepare()
        request = Request((Message("user", "Hi."),), TEXT, None, None, Draw(0, "row", "node"))
        return await model.complete(request._replace(**settings))

    return asyncio.run(ask())


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + TURNS,
        TURNS.replace("in messages", "in messages if m.role != 'system'"),
    ],
)
def test_with_no_system_role_the_system_text_opens_the_users_turn(project, template):
    engine = engine_of(project, template)
    fed = dictate(engine, "r")
    assert project.load().run(q="Which one?").output == ["red"]
    prompt = engine.tokenizer.decode(fed)
    assert prompt.startswith("user: Pick a colour.") and prompt.endswith("\n\nWhich one?<end>")


@pytest.mark.parametrize("thought", ["red? No.\n</think>", "red? No.<end>"])
def test_a_thought_that_the_template_opens_ends_before_the_type_applies(project, thought):
    engine = engine_of(project, TURNS + "<think>\n\n")
    fed = dictate(engine, thought + "g")
    assert project.load().run(q="Which one?").output == ["green"]
    assert engine.tokenizer.decode(fed).endswith("<think>\nred? No.\n</think>\n\n")


def test_with_no_reasoning_the_thought_is_ended_in_the_prompt(project):
    engine = engine_of(project, TURNS + "<think>")
    fed = dictate(engine, "Hello.")
    reply = complete(LocalModel(name="./tiny"), project.folder, reasoning="none")
    assert (reply.text, reply.output_tokens) == ("Hello.", 6)
    assert engine.tokenizer.decode(fed).endswith("<think>\n</think>\n\nHello.")


def test_a_sliding_window_model_gives_logits_for_its_last_token_alone(project):
    engine, rows = engine_of(project, TURNS, "Mistral", sliding_window=8), []
    engine.model.register_forward_hook(lambda *call: rows.append(call[-1].logits.shape[1]))
    project.load().run(q="Which one? " * 20)
    assert set(rows) == {1}


def test_a_watcher_gets_whole_characters_as_they_are_made_and_no_thought(project):
    fed, seen = dictate(engine_of(project, TURNS + "<think>"), "Hm.</think>aé🙂z"), []

    def watch(piece):
        seen.append((piece, len(fed), threading.current_thread()))

    reply = complete(LocalModel(name="./tiny"), project.folder, on_text=watch)
    pieces, progress, threads = zip(*seen, strict=True)
    assert pieces == ("a", "é", "🙂", "z") and reply.text == "aé🙂z"
    assert [n - progress[0] for n in progress] == [0, 2, 6, 7]  # a token is a byte here
    assert set(threads) == {threading.current_thread()}


def test_a_simulated_model_gives_a_watcher_its_text(project):
    pieces = []
    reply = complete(SimulatedModel(), project.folder, on_text=pieces.append)
    assert reply.text and pieces == [reply.text]
