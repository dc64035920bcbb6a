"""`local(...)` on a tiny model with random weights, which needs no download."""

SPEC = """
    op Pick -> "red" | "green" { system = "Pick a colour."
      prompt = "{{ input.q }}"
      samples = 4 }
    swarm S { input q: text
      pick = Pick()
      output many pick }
"""


def save_model(folder):
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    by_byte = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    by_byte.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    by_byte.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=by_byte, eos_token="<end>")
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
    )
    tokenizer.save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        eos_token_id=tokenizer.eos_token_id,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def test_decoding_keeps_even_random_weights_to_the_type(project):
    save_model(project.folder / "tiny")
    project.spec(SPEC, 'model m = local("./tiny", temperature = 1, dtype = "float32")')
    first, again = (project.load().run(q="Which one?") for _ in range(2))
    assert first.calls == len(first.output) == 4 and set(first.output) <= {"red", "green"}
    assert first.output == again.output
