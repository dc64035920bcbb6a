"""Made-up requests whose words give away their intent, and specs that learn from them."""

import random

TOPICS = {
    "billing": "invoice charge refund receipt payment overcharged",
    "shipping": "parcel courier tracking delivery postage warehouse",
    "account": "password username login profile locked email",
    "repair": "broken cracked leaking engineer warranty faulty",
}
FILLER = "please today again help urgent hello thanks really still about".split()  # noqa: SIM905
TYPE = "type Intent = " + " | ".join(f'"{name}"' for name in TOPICS)


def requests(count, seed=0, vague=0.0):
    """A `vague` request has no telling word. Its number makes each text its own."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        intent = rng.choice(list(TOPICS))
        words = rng.sample(FILLER if rng.random() < vague else TOPICS[intent].split(), 2)
        text = " ".join([*words, *rng.sample(FILLER, 2), f"{seed}x{number}"])
        rows.append({"text": text, "intent": intent})
    return rows


def spec(body, settings="", op="", inputs="", label="label intent: Intent"):
    return f"""
import std.decide
import std.learn
{TYPE}
op Ask -> Intent {{
  prompt = "{{{{ input.text }}}}"
  {op}
}}
swarm S {{
  input text: text
  {inputs}
  {body}
}}
optimize S {{
  {label}
  {"train" if "test =" in settings else "data"} = "rows.jsonl"
  maximize = {{{{ output == label.intent }}}}
  {settings}
}}
"""


GUESS = 'guess = learn.Classify[Intent](embedder = "words")\n'
ALONE = GUESS + "output guess"
CASCADE = GUESS + "ask = Ask()\nvote = decide.Cascade()\nguess ~> vote\nask ~> vote\noutput vote"
MODEL_ONLY = "ask = Ask()\noutput ask"
