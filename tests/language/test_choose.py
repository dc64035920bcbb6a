"""`choose`: what it means, what the lock file says of it, and the mistakes that are caught."""

import json
import random

import pytest

import swarmlang
from tests.support.panel import section

MODELS = 'model a = openai("a")\nmodel b = openai("b")\nmodel c = openai("c")\n'
PARTS = """
import std.decide

op Say(word: text = "hello", weight: float = 0) {
  gather heard: text
  prompt = "{{ word }} {{ weight }} {{ input.n }} [{{ heard | join(',') }}]"
}
op Join { gather parts: text\n value = {{ parts | join("|") }} }
agent Relay(rounds: int = 1, step: op = Say("relay"), words: list[text] = []) {
  steps = rounds * step + [Say(word) for word in words]
  for i in range(len(steps) - 1) { steps[i] -> steps[i + 1] when {{ value | length > i }} }
  output steps[-1]
}
"""
TARGET = 'optimize S { data = "rows.jsonl"\n maximize = {{ output | length }}\n SETTINGS }'


def write(project, body, top="", settings="stages = []"):
    project.rows("rows.jsonl", [{"n": n} for n in range(30)])
    swarm = f"swarm S {{\ninput n: int\n{body}\n}}\n"
    project.spec(f"{PARTS}{top}\n{swarm}{TARGET.replace('SETTINGS', settings)}", model=MODELS)


def choices(project):
    swarm = json.loads(swarmlang.load("s.swarm").compile())["swarms"]["S"]
    return {choice["name"]: choice["options"] for choice in swarm["choices"]}


def sent(project, server, file="s.swarm"):
    """The output of one run, and all that it asked for."""
    server.answer = lambda call: f"<{call.body['model']}:{call.system}:{call.prompt}>"
    server.calls.clear()
    output = swarmlang.load(file).run(n=7).output
    return output, sorted(json.dumps(call.body, sort_keys=True) for call in server.calls)


def lock(project, server, options):
    """Writes a lock file that has these options, as a reviewer could."""
    server.answer = lambda call: "x"
    project.ok("optimize s.swarm --no-lock")
    edit(project, options)


def edit(project, options):
    written = json.loads(project.read("s.swarm.lock"))
    written["swarms"]["S"]["choices"] = options
    project.write("s.swarm.lock", json.dumps(written))


@pytest.mark.parametrize(
    ("top", "body", "expected"),
    [
        ("", 's = Say(choose("x", "y"))', {"s.word": ["x", "y"]}),
        ("", "s = Say(temperature = choose(0, 0.7))", {"s.temperature": [0, 0.7]}),
        ("", "s = Say(weight = choose(range(3)))", {"s.weight": [0, 1, 2]}),
        ("", "s = Relay(choose(2, 1))", {"s.rounds": [2, 1]}),
        ("let k = choose(1, 2)", "s = Relay(2 * k, Say(weight = k))", {"k": [1, 2]}),
        ("let m = choose(a, b)", "s = Relay(2, model = m)", {"m": ["a", "b"]}),
        ("", "s = Relay(2, model = choose(a, b))", {}),
        (
            "",
            's = choose(Say("x"), Relay(rounds = choose(2, 3)))',
            {"s": ['Say(word = "x")', "Relay(rounds = choose(2, 3))"], "s.rounds": [2, 3]},
        ),
        (
            "",
            's = Relay(2, Say(choose("x", "y")))',
            {"s.steps[0].word": ["x", "y"], "s.steps[1].word": ["x", "y"]},
        ),
        (
            'let setup = { n = choose(1, 2), words = [choose("x", "y"), "z"] }',
            "s = Relay(setup.n, words = setup.words)",
            {"setup.n": [1, 2], "setup.words[0]": ["x", "y"]},
        ),
        (
            "",
            "s = choose(Relay(choose(1, 2)), Relay(choose(3, 4), Say()))",
            {
                "s": ["Relay(rounds = choose(1, 2))", "Relay(rounds = choose(3, 4), step = Say())"],
                "s.rounds": [1, 2],
                "s.rounds #2": [3, 4],
            },
        ),
        (
            'op Ask { tools = [Say(choose("x", "y"))]\n prompt = "?" }',
            "s = Ask()",
            {"s/Say.word": ["x", "y"]},
        ),
        (
            'op Ask { temperature = choose(0, 1)\n prompt = "?" }',
            "s = Ask(temperature = 0.5)",
            {},
        ),
    ],
)
def test_choices_are_named_after_their_places(project, top, body, expected):
    write(project, f"{body}\noutput s", top)
    assert swarmlang.check("s.swarm") == []
    assert choices(project) == expected


def random_spec(rng):
    """A swarm with `$name` wherever it uses a constant, and the options of each constant."""
    options = {
        "n": rng.sample(["1", "2", "3"], rng.randint(2, 3)),
        "w": rng.sample(['"x"', '"y }}"', '"it\'s"'], 2),
        "t": rng.sample(["0", "0.5", "-1", "40"], 2),
        "m": rng.sample(["a", "b", "c"], 2),
        "r": rng.sample(["Say()", "Relay(2)", "Relay(n, Say(w))", "Say(w, t, model = m)"], 2),
    }
    makers = [
        "[r]",
        "n * r",
        "[Say(w, i + t) for i in range(n)]",
        "[Say(weight = [j for j in range(n)][i]) for i in range(n) for k in range(i + 1)]",
        "[Relay(n + 1, r, words = [w, w + w])]",
        "[Say(samples = n, temperature = n / 4)]",
        "[Relay(model = m), Say(model = [a, m][n - n])]",
        "[[Say(), r, Relay()][n - 1]]",
    ]
    edges = [
        "first -> second",
        "first[-1] -> second[0] when {{ value | length > t and w not in value }}",
        "for i in range(n) { for j in range(i) { first[0] -> second[0] when {{ i > j + t }} } }",
        "first ~> second prior 1",
        "",
    ]
    body = f"first = {rng.choice(makers)}\nsecond = {rng.choice(makers)}\njoin = Join()\n"
    ends = rng.sample(["first -> join", "second -> join"], 2)
    return options, body + "\n".join([rng.choice(edges), *ends, "output join"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_any_options_run_as_if_they_were_written_in_place(project, server, seed):
    rng = random.Random(seed)
    options, body = random_spec(rng)
    lets = "\n".join(f"let {name} = choose({', '.join(o)})" for name, o in options.items())
    write(project, body, lets)
    offered = choices(project)
    project.write("pick.py", PICK)
    for turn in range(3):
        picked = {name: rng.randrange(len(o)) if turn else 0 for name, o in options.items()}
        write(project, body, "\n".join(f"let {n} = {options[n][i]}" for n, i in picked.items()))
        expected = sent(project, server)
        write(project, body, lets)
        if not turn:
            assert sent(project, server) == expected
            continue
        taken = {name: listed[picked[name]] for name, listed in offered.items()}
        record = ", ".join(f"{name} = {json.dumps(value)}" for name, value in taken.items())
        stage = f'stages = [stage("pick.py:Pick", options = {{ {record} }})]\nvalidate = none'
        write(project, body, lets, stage)
        project.write("s.swarm", project.read("s.swarm").replace("output | length", "1"))
        project.rows("rows.jsonl", [{"n": n} for n in range(8)])
        project.ok("optimize s.swarm --no-lock")
        assert sent(project, server) == expected
        project.ok("compile s.swarm -o s.json")
        assert sent(project, server, "s.json") == expected
        (project.folder / "s.swarm.lock").unlink()


PICK = """
from swarmlang import Stage

class Pick(Stage):
    def __init__(self, options):
        self.options = options

    async def propose(self, study, current):
        return [study.choosing(current, "picked", self.options)]
"""


def test_a_prompt_that_is_an_option_is_a_template_and_a_constant_is_not(project, server):
    top = """
    let style = choose("Be brief.", "Be {" + "{ kind }}.")
    op Ask(role: text = "a judge") {
      system = choose("You are {{ role }}.", none, style)
      prompt = choose("One {{ input.n }}", "Two {{ input.n + 1 }}")
    }"""
    write(project, "s = Ask()\noutput s", top)
    assert sent(project, server)[0] == "<a:You are a judge.:One 7>"
    prompt = {"s.prompt": "Two {{ input.n + 1 }}"}
    lock(project, server, {"s.system": "style", "style": "Be {{ kind }}."} | prompt)
    assert sent(project, server)[0] == "<a:Be {{ kind }}.:Two 8>"


def test_the_output_and_the_ends_of_edges_can_be_chosen(project, server):
    body = 'x = Say("x")\ny = Say("y")\nz = Say("z")\nchoose(x, y) -> z\noutput choose(z, x)'
    write(project, body)
    assert swarmlang.check("s.swarm") == []
    lock(project, server, {"edge": "y", "output": "z"})
    assert sent(project, server)[0] == "<a::z 0.0 7 [<a::y 0.0 7 []>]>"
    edit(project, {"output": "x"})
    assert sent(project, server)[0] == "<a::x 0.0 7 []>"


def test_an_arrow_may_be_empty_under_some_options(project):
    body = "p = choose(1, 3) * Say()\nj = Join()\np ~> p\np -> j\noutput j"
    write(project, body)
    assert swarmlang.check("s.swarm") == []


def test_a_condition_reads_constants_as_data(project, server):
    top = """let limits = { low = -2, words = ["it's", "}}"] }"""
    when = "{{ limits.low < input.n and limits.words[1] not in value }}"
    write(project, f's = Say()\nt = Say("t")\ns -> t when {when}\noutput t', top)
    assert sent(project, server)[0].startswith("<a::t ")
    project.swarm("run s.swarm n=-3").failed_with("skipped")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "body", "phrases"),
    [
        ("", 's = Say(choose("x", 3))', ["`word` of `Say`", "where `word` is 3"]),
        ("", 's = Relay(choose(1, "two"))', ["`rounds` of `Relay`", 'where `s.rounds` is "two"']),
        ("", "s = Relay(choose(1, 0))", ["index -1 is outside", "where `s.rounds` is 0"]),
        ("", 's = Relay(words = [choose("x", 1)])', ["`words` of `Relay`"]),
        ("", "s = Say(temperature = choose(0, -1))", ["`temperature` must be greater"]),
        ("", "s = Say(samples = choose(1, 2))", ["`s` can emit several values"]),
        ("", "s = Say(model = choose(a, 3))", ["expected a model, found the number 3"]),
        ("", "s = choose(Say(), 3)", ["can't make a node from the number 3"]),
        ("", "s = choose(Say())", ["needs two options or more"]),
        ("", "s = Say(weight = choose(text, int))", ["`choose` can't take the type `text`"]),
        ("", "s = Say(weight = choose(range(300)))", ["limit of 256 options"]),
        ("let k = 1 / choose(1, 0)", "s = Say()", ["division by zero", "where this is 0"]),
        ("model m = choose(a, b)", "s = Say()", ["let m = choose(...)"]),
        ("op N -> int { value = {{ 1 }} }", "s = choose(Say(), N())", ["output gives int here"]),
        ('op P { prompt = choose("a", "{{ typo }}") }', "s = P()", ["unknown name `typo`"]),
        ('op P { prompt = choose("a", "{{ typo }}") }', "s = Say()", ["unknown name `typo`"]),
        (
            "op N -> int { value = {{ 1 }} }",
            "n = choose(Say(), N())\ns = Say()\nn -> s",
            ["`n` gives int, which fits no port of `s`", 'where `n` is "N()"'],
        ),
        ("", "s = Say()\nt = Say()\nt -> s when {{ t }}", ["can't read the node `t`"]),
        ("let k = 1", "s = Say()\nt = Say()\nt -> s when {{ k.x }}", ["`x`"]),
        ("", "s = Say()\nt = Say()\nchoose(t, s) -> s", ["form a cycle"]),
        (
            "",
            "p = [choose(Say(), Relay()) for i in range(40)]\ns = Join()\np -> s",
            ["that shape `S` are past the limit of 1,024 combinations: `p[0]`"],
        ),
        (
            "",
            "s = Say(weight = choose(range(40)), max_tokens = choose(range(1, 40)))",
            ["that reach `s` are past the limit of 1,024"],
        ),
        (
            "let k = " + " + ".join(["choose(1, 2)"] * 40),
            "s = Say()",
            ["past the limit of 2,000,000 computed values"],
        ),
    ],
)
def test_every_option_is_checked(project, top, body, phrases):
    write(project, f"{body}\noutput s", top)
    project.swarm("check s.swarm").failed_with(*phrases)


def test_a_score_is_not_chosen(project):
    top = "op Score(k: int) -> int { value = {{ k }} }"
    write(project, "s = Say()\noutput s", top)
    source = project.read("s.swarm").replace("{{ output | length }}", "Score(choose(1, 2))")
    project.write("s.swarm", source)
    project.swarm("check s.swarm").failed_with("an `optimize` block can't depend on this choice")


def test_a_repeated_option_draws_a_warning(project):
    write(project, 's = Say(choose("x", "y", "x"))\noutput s')
    assert "given twice" in project.ok("check s.swarm").err
    assert choices(project) == {"s.word": ["x", "y"]}


SHAPED = "s = choose(Say(w), Relay(rounds = choose(2, 3), model = m))\noutput s"
LETS = 'let w = choose("x", "y")\nlet m = choose(a, b)'


def test_the_lock_file_lists_the_choices_in_use(project, server):
    write(project, SHAPED, LETS)
    server.answer = lambda call: "x"
    assert "s = Say(word = w), w = x" in project.ok("optimize s.swarm").out
    assert section(project)["choices"] == {"s": "Say(word = w)", "w": "x"}


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("choose(2, 3)", "choose(2, 3, 4)", "node `s.steps[3]` is new"),
        ('choose("x", "y")', 'choose("x", "z")', 'the choice `w` doesn\'t offer "y"'),
        ('choose("x", "y")', 'choose("z", "y")', "node `s` changed"),
        ("choose(a, b)", "b", "`S` has no choice `m`"),
        ("choose(a, b)", "choose(a, c)", 'the choice `m` doesn\'t offer "b"'),
        ('choose("x", "y")', 'choose("y",   "x")', None),
        ("choose(a, b)", "choose(c, b, a)", None),
        ('openai("b")', 'openai("newer")', None),
    ],
)
def test_a_lock_file_goes_stale_when_its_options_change(project, server, old, new, stale):
    write(project, SHAPED, LETS)
    lock(project, server, {"s": "Say(word = w)", "w": "y", "m": "b"})
    project.write("s.swarm", project.read("s.swarm").replace(old, new))
    if stale:
        project.swarm("run s.swarm n=7").failed_with("is stale", stale)
    else:
        assert sent(project, server)[0] == "<a::y 0.0 7 []>"


def test_a_lock_file_may_give_each_node_its_own_model_of_a_named_choice(project, server):
    """That is what released versions wrote, where a `let` didn't tie the nodes together."""
    write(project, "s = Relay(2, model = choose(a, b))\noutput s")
    lock(project, server, {})
    written = json.loads(project.read("s.swarm.lock"))
    written["swarms"]["S"]["nodes"] = {"s.steps[1]": {"model": "b"}}
    project.write("s.swarm.lock", json.dumps(written))
    expected = sent(project, server)
    write(project, "s = Relay(2, model = m)\noutput s", "let m = choose(a, b)")
    assert sent(project, server) == expected and expected[0].startswith("<b::relay 0.0 7 [<a:")
    project.ok("optimize s.swarm")


def test_commands_show_the_options_of_the_lock_file(project, server):
    write(project, SHAPED, LETS)
    assert project.ok("plan s.swarm --json").json["run"]["calls"] == 1
    assert "steps" not in project.ok("graph s.swarm --format mermaid").out
    lock(project, server, {"s": "Relay(model = m, rounds = choose(2, 3))", "s.rounds": 3, "m": "b"})
    assert project.ok("plan s.swarm --json").json["run"]["most_calls"] == 3
    assert project.ok("eval s.swarm --json --report r.html").json["calls_per_row"] == 2
    drawn = project.ok("graph s.swarm --format mermaid").out
    assert "3 of 3 nodes in use" in drawn and "s.rounds = 3, not 2" in drawn
    assert "w = " not in drawn
    assert "relay 0.0 1" in project.ok("messages s.swarm s.steps[0] n=1").out


def test_a_batch_notices_other_options(project, server):
    write(project, SHAPED, LETS)
    lock(project, server, {"w": "x"})
    project.ok("run s.swarm --data rows.jsonl --out out.jsonl")
    edit(project, {"w": "y"})
    project.swarm("run s.swarm --data rows.jsonl --out out.jsonl").failed_with("--overwrite")


def test_a_node_is_private_if_any_option_makes_it_so(project, server):
    top = 'op Ask { prompt = choose("Hello", "{{ input.n }} secret") }'
    write(project, "s = Ask()\noutput s", top)
    project.write("s.swarm", project.read("s.swarm").replace("input n", "input private n"))
    lock(project, server, {"s.prompt": "{{ input.n }} secret"})
    project.ok("run s.swarm n=987654 --report r.html")
    assert "987654" not in project.read("r.html")


def test_a_teacher_takes_no_named_choice_of_models(project):
    settings = "label answer: text = Say(model = m)"
    write(project, "s = Say()\noutput s", "let m = choose(a, b)", settings)
    project.swarm("check s.swarm").failed_with("a teacher is not optimized")
