"""What accepted specs mean, seen by running them. Only `value` ops are used, so no model is."""

import pytest

import swarmlang

OPS = """
import std.decide
op Say[T = text](what: T) -> T { value = {{ what }} }
op Each(items: list[text]) -> many text { value = {{ items }} }
op Nothing { value = {{ none }} }
op Wrap(tag: text) { each x: text
  value = {{ tag ~ "(" ~ x ~ ")" }} }
op Join(tag: text = "") { gather xs: text
  value = {{ tag ~ "[" ~ xs | join(",") ~ "]" }} }
"""


@pytest.fixture
def run(project):
    def run(body, extra="", **inputs):
        fields = "".join(f"input {name}: text\n" for name in inputs)
        source = OPS + extra + "\nswarm S {\n" + fields + body.replace("; ", "\n") + "\n}"
        return project.load(source).run(inputs).output

    return run


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - -1", 8),
        ("[6 / 3, 7 / 2, 1e3, 1_000]", [2, 3.5, 1000.0, 1000]),
        ("[[1, 2, 3][-1], len([0] * 4), { a = 1 }.a]", [3, 4, 1]),
        ("[x * y for x in range(1, 3) for y in [10, 100]]", [10, 100, 20, 200]),
        ('{\n  top_k = 20,\n  "a b" = { c = none }}', {"top_k": 20, "a b": {"c": None}}),
        (r'"a\n\u00e9\"" + "b"', 'a\né"b'),
        (
            '"""\n    \\d+ \\frac{a}{b}\n      "deeper"\n\n    end\n  """',
            '\\d+ \\frac{a}{b}\n  "deeper"\n\nend',
        ),
        ('"""a "quote""""', 'a "quote"'),
        ("[ # why\n  true,\n  false,\n]", [True, False]),
        ('{{ {"a": {"b": "}}"}} }}', {"a": {"b": "}}"}}),
    ],
)
def test_values(run, expression, value):
    assert run(f"a = Say[any]({expression}); output a") == value


def test_keywords_can_name_things(project):
    spec = project.load("""
        type R = { type: text, model: text, label: int, for: bool }
        op op(text: text, in: int) -> R {
          value = {{ {"type": text, "model": input.private, "label": 1, "for": true} }}
        }
        swarm many {
          input private: text
          input private input: text
          output = op(text = "t", in = 1)
          output output
        }
    """)
    assert spec.run(private="p", input="i").output == {
        "type": "t",
        "model": "p",
        "label": 1,
        "for": True,
    }


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_line_ends_and_byte_order_marks_change_nothing(project, ending, mark):
    source = OPS + 'swarm S {\n\ta = Say("""\n\t\tone\n\t\ttwo\n\t""") # note\n\toutput a\n}'
    project.write("s.swarm", (mark + source.replace("\n", ending)).encode())
    assert project.load().run().output == "one\ntwo"


def test_values_arrive_in_the_order_of_the_edge_statements(run):
    body = (
        'a = [Say(x) for x in ["a", "b", "c", "d"]]; j = Join(); '
        "a[3] ~> j; a[2], a[0] -> j; a[1] ~> j; output j"
    )
    assert run(body) == "[d,c,a,b]"


def test_each_ports_run_once_for_every_combination(run):
    pair = "op Pair { each x: text\n each y: text\n value = {{ x ~ y }} }"
    body = (
        'a = Each(["a", "b"]); n = Each(["1", "2"]); p = Pair(); a -> p.x; n -> p.y; output many p'
    )
    assert run(body, pair) == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize(("kind", "expected"), [("x", "[X]"), ("y", "[w(Y)]")])
def test_gates_route(run, kind, expected):
    body = """k = Say({{ input.kind }}); x = Say("X"); y = Say("Y"); w = Wrap("w"); j = Join()
        k -> x when {{ value == "x" }}; k -> y when {{ input.kind == "y" }}
        y -> w; x, w -> j; output j"""
    assert run(body, kind=kind) == expected


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("nothing -> j", "[j[]]"),  # a source that emits nothing leaves its edge open
        ("nothing -> j when {{ true }}", "[z]"),
        ("a -> j when {{ false }}", "[z]"),
        ("a -> j when {{ false }}; z -> j", "[j[z]]"),
        ("a -> j when {{ false }}; z ~> j", "[z]"),  # a potential edge wakes nothing
        ("a ~> j when {{ false }}", "[j[]]"),
        ("nothing -> w -> j", "[z]"),  # an empty `each` port skips
        ("a ~> w; w -> j", "[j[w(a)]]"),
    ],
)
def test_when_a_node_is_skipped(run, edges, expected):
    nodes = 'a = Say("a"); z = Say("z"); nothing = Nothing(); w = Wrap("w"); j = Join("j")'
    rest = "first = decide.First(); out = Join(); j, z -> first -> out; output out"
    assert run(f"{nodes}; {edges}; {rest}") == expected


def test_none_is_a_value_only_of_an_optional(run):
    count = "op Count -> int { gather xs: any\n value = {{ xs | length }} }\ntype Maybe = text?"
    assert run("a = Say[Maybe](none); b = Nothing(); c = Count(); a, b -> c; output c", count) == 1


def test_an_empty_output_fails_the_row_unless_it_is_many(run):
    assert run("a = Nothing(); output many a") == []
    with pytest.raises(swarmlang.RunError, match="`a` emitted nothing"):
        run("a = Nothing(); output a")


def test_an_exact_port_wins_over_a_looser_one(run):
    ops = """type Side = "l" | "r"
        op Both { gather sides: "r" | "l"\n gather rest: text\n value = {{ sides ~ rest }} }"""
    assert (
        run('s = Say[Side]("l"); t = Say("t"); b = Both(); s, t -> b; output b', ops)
        == '["l"]["t"]'
    )


def test_agents_nest_take_recipes_and_unroll_loops(run):
    chain = """agent Chain(step: op, n: int = 2) {
        steps = n * step
        for i in range(n - 1) { steps[i] -> steps[i + 1] }
        output steps[-1]
    }"""
    body = 'a = Say("a"); c = Chain(Chain(Wrap("x")(tag = "w")), n = 2); a -> c; output c'
    assert run(body, chain) == "w(w(w(w(a))))"


def test_an_edge_reaches_an_agents_entries_or_a_node_that_it_names(run):
    team = 'agent Team { draft = Join("d")\n critic = Join("c")\n draft -> critic\n output critic }'
    body = 'a = Say("a"); b = Say("b"); team = Team(); a -> team; b -> team.critic; output team'
    assert run(body, team) == "c[d[a],b]"


def test_nodes_joins_agents_but_not_their_insides(project):
    team = "agent Team { a = Join()\n b = Join()\n output b }\n"
    spec = project.load(
        OPS + team + "swarm S { t = 3 * Team()\n nodes(t) ~> nodes(t)\n output t[0] }"
    )
    assert sum(fan.targets.bit_count() for fan in spec.loaded.wiring.potential) == 6 * 4


def test_type_parameters_are_inferred_through_agents_and_chains(project):
    spec = project.load(
        OPS
        + """
        agent Pick[T = text] { v = decide.Majority[T]()\n output v }
        swarm S {
          last = decide.First()
          pick = Pick()
          n = [Say[int](x) for x in [1, 2, 2]]
          pick -> last
          n -> pick
          output last
        }"""
    )
    assert str(spec.loaded.swarm.output_type) == "int"
    assert spec.run().output == 2


def test_a_tie_is_broken_by_the_seed_and_not_by_the_order(project):
    def winners(order):
        spec = project.load(
            OPS + f"swarm S "
            f"{{ a = [Say(x) for x in {order}]\n v = decide.Majority()\n a -> v\n output v }}"
        )
        return [spec.using(seed=seed).run().output for seed in range(12)]

    assert winners('["a", "b"]') == winners('["b", "a"]')
    assert set(winners('["a", "b"]')) == {"a", "b"}


def test_with_no_lock_file_likely_edges_are_on_unless_they_close_a_cycle(project):
    project.spec(
        OPS
        + """swarm S { a = Join("a")\n b = Join("b")\n c = Join("c")\n out = Join()
        a, b ~> a, b\n c ~> b prior 0.4\n b -> out\n output out }"""
    )
    finished = project.ok("run s.swarm")
    assert finished.out == "[b[a[]]]\n"
    assert "not optimized" in finished.err


def test_imports_and_their_paths_are_relative_to_the_file_that_names_them(project):
    project.write("lib/shout.py", "def shout(note): return note.read_text().upper()")
    project.write("lib/note.txt", "hello")
    project.write(
        "lib/ops.swarm", 'op Shout(note: file = "note.txt") { python = "shout.py:shout" }'
    )
    project.write(
        "app/s.swarm", 'import "../lib/ops.swarm" as ops\nswarm S { a = ops.Shout()\n output a }'
    )
    assert project.ok("run app/s.swarm").out == "HELLO\n"


def test_set_overrides_constants(project):
    project.spec(
        OPS + 'let k = 1\nlet word = "a"\nswarm S { a = k * Say(word)\n j = Join()\n a -> j\n'
        " output j }"
    )
    assert project.ok("run s.swarm --set k=1+2 --set 'word=b c'").out == "[b c,b c,b c]\n"
    assert project.load(set={"k": 2}).run().output == "[a,a]"
    project.swarm("run s.swarm --set kk=2").failed_with("did you mean `k`", code=2)
    project.swarm("run s.swarm --set k=[").failed_with("--set k:1:")


def test_a_chain_of_thousands_of_nodes_runs(run):
    body = (
        'a = Say("a"); n = 3000 * decide.First(); a -> n[0]; '
        "for i in range(2999) { n[i] -> n[i + 1] }; output n[-1]"
    )
    assert run(body) == "a"


@pytest.mark.parametrize("body", ['prompt = "List."', "value = {{ [none, 1, 2, 3] }}"])
def test_max_values_bounds_what_an_op_emits_and_so_the_plan(project, server, body):
    server.answer = lambda call: "[1, 2, 3]" if call.prompt == "List." else call.prompt
    spec = project.load(f"""
        op List -> many int {{ {body}\n max_values = 2 }}
        op Echo -> int {{ each n: int\n prompt = "{{{{ n }}}}" }}
        swarm S {{ list = List()\n echo = Echo()\n list -> echo\n output many echo }}
    """)
    run = spec.run()
    assert run.output == [1, 2]
    assert spec.plan().run.most_calls == run.calls


def test_copies_of_an_agent_keep_their_own_arguments(run):
    agent = "agent Echo(what: any) { say = Say[any](what)\n output say }\n"
    agent += "op All -> any { gather xs: any\n value = {{ xs }} }"
    body = 'e = [Echo(x) for x in [1, true, "1", 1.5, [1], 1]]; all = All(); e -> all; output all'
    assert repr(run(body, agent)) == "[1, True, '1', 1.5, [1], 1]"


def test_a_parameter_hides_an_agent_that_would_be_too_large(run):
    agents = "agent Huge { all = 60000 * Say('x')\n output all[0] }\n".replace("'", '"')
    agents += "agent Uses(Huge: op) { one = Huge()\n output one }"
    with pytest.raises(swarmlang.SpecError, match="limit of 50,000 nodes") as refusal:
        run('u = Uses(Say("a")); output u', agents)
    # The refusal is of the unused `Huge` itself, and not of the swarm.
    assert "agent Huge" in str(refusal.value)
