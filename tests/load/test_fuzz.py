"""Any text gives diagnostics, and never a traceback or a hang.

Real specs are mutated a token at a time, so that most results get past the parser and into the
compiler. For a longer search, set SWARM_FUZZ_CASES.
"""

import json
import os
import random
import re

import pytest

import swarmlang
from swarmlang.project.sources import specs_in
from tests.support.project import ROOT

pytestmark = pytest.mark.slow

CASES = int(os.environ.get("SWARM_FUZZ_CASES", 1_200))
TOKEN = re.compile(r'"""|\{\{|\}\}|\{%|%\}|->|~>|\w+|\s+|.', re.DOTALL)
ARGUMENT = re.compile(r'(?:(?<== )|(?<=\())("[^"\n]*"|[\w.]+(\([^()]*\))?)')
VALUES = [
    *["0", "-1", "1.5", "1e999", "1e-999", "99999999999999999999", "true", "none", '""', '"a"'],
    *["[]", "[[]]", "{}", "{ a = 1 }", '["a", 1]', "{{ 1 }}", "{{ input }}", "text", "list"],
    *["range(2)", "len", "simulated()", "[simulated()]", "solo()", 'rows("a")', "edges()"],
    *['"\\ud800"', '"\\u0000"', '"http://["', '"a.py:f"', '"/"', "nodes([])", "any", "file"],
]
NOISE = [*"()[]{}\"'\\#|?.,:=*+-/\n\t\x00\ufeff\u2028é²٣𝒳", '"""', "{{", "}}", "{%", "%}", "{#"]

SEED = '''
import std.decide
let k = 2
let roles = { a = "x", b = ["y", "z"] }
model m = openai("x", temperature = 0.5, base_url = "http://127.0.0.1:1", extra = { k = [1] })
type Kind = "a" | "b"
type Note = { kind: Kind, why: text?, tags: list[int] }
op Ask[T = Kind](role: text = "r", n: int = k * 2 - 1) -> T {
  gather heard: T
  system = "You are {{ role | upper }}."
  prompt = """
    {% for h in heard if h %}{{ loop.index }}: {{ h }}{% else %}{{ input.q[:n] }}{% endfor %}
    {% set x = {"a": 1} %}{% macro f(y) %}{{ y ~ x.a }}{% endmacro %}{{ f(1) }}
  """
  samples = 1
}
op Check -> many Note {
  each kind: Kind
  prompt = "{{ kind }}"
  reply: list[Note]
  require = {{ reply | length > 0 }}
  value = {{ reply }}
}
agent Pair[T](step: op, n: int = 2) {
  steps = n * step()
  for i in range(n - 1) { steps[i] -> steps[i + 1] }
  output steps[-1]
}
swarm S {
  input q: text
  input private f: file?
  team = [Pair(Ask(role)) for role in roles.b]
  vote = decide.Majority[Kind]()
  check = Check(temperature = 0)
  nodes(team) ~> nodes(team) prior 0.1
  team -> vote.votes
  vote -> check when {{ value == "a" }}
  output many check
}
optimize S {
  label kind: Kind
  data = rows("a.csv", columns = { kind = "K" }, limit = 10)
  maximize = {{ output[0].kind == label.kind }}
  subject_to = {{ calls <= 9 }}
  stages = [edges(), demos()]
  max_calls = 100
}
simulate T {
  tasks = synthetic(count = 2)
  teams = [solo(), independent(2, standard(4)), arena(4)]
  runs = 2
}
'''


def corpus():
    files = specs_in([ROOT / "examples", ROOT / "stdlib"])
    return [re.sub(r"(?m)^\s*#.*\n", "", file.read_text("utf-8")) for file in files]


def mutated(text, rng):
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        words = [i for i, token in enumerate(tokens) if token[:1].isalnum()] or [0]
        at, word = rng.randrange(len(tokens)), rng.choice(words)
        match rng.randrange(8):
            case 0:
                tokens[at] = ""
            case 1:
                tokens.insert(at, rng.choice(NOISE))
            case 2 | 3:
                tokens[word] = tokens[rng.choice(words)]
            case 4:
                tokens[word] = rng.choice(VALUES)
            case 5:
                lines = "".join(tokens).split("\n")
                lines.insert(rng.randrange(len(lines)), rng.choice(lines))
                del lines[rng.randrange(len(lines))]
                tokens = TOKEN.findall("\n".join(lines)) or [""]
            case _:
                text = "".join(tokens)
                if values := list(ARGUMENT.finditer(text)):
                    start, end = rng.choice(values).span()
                    tokens = TOKEN.findall(text[:start] + rng.choice(VALUES) + text[end:])
    return "".join(tokens)


def test_the_seed_is_a_valid_spec(project):
    project.write("s.swarm", SEED.encode())
    assert swarmlang.check("s.swarm") == []


@pytest.mark.parametrize("part", range(4))
def test_any_text_gives_diagnostics_that_point_into_it(project, part):
    texts, accepted = corpus(), 0
    for case in range(part, CASES, 4):
        rng = random.Random(case)
        text = mutated(rng.choice([SEED, rng.choice(texts)]), rng)
        project.write("s.swarm", text.encode())
        try:
            found = swarmlang.check("s.swarm")
            for diagnostic in found:
                diagnostic.render({"s.swarm": text})
                if diagnostic.span.file == "s.swarm":
                    assert 1 <= diagnostic.span.line <= text.count("\n") + 1
            if all(diagnostic.severity != "error" for diagnostic in found):
                accepted += json.loads(swarmlang.load("s.swarm").compile())["version"] > 0
        except Exception as error:
            error.add_note(f"case {case}:\n{text}")
            raise
    assert 0 < accepted < CASES / 8
