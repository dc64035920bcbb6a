"""When nodes run, what they cost, and Python ops."""

import asyncio
import json
import threading
import time

import pytest

import swarmlang
from tests.support.server import completion

STEP = 'op Step(name: text) { gather xs: text\n prompt = "{{ name }}{{ xs | join }}" }\n'
FAN = (
    STEP + 'let n = 12\nswarm S { input q: text\n a = n * Step("a")\n'
    'z = Step("z")\n a -> z\n output z }'
)

ASSISTANT = """
    import std.decide
    type Review = { passed: bool }
    type Checked = { draft: text, review: Review }
    op Split -> many text { prompt = "split" }
    op Write { gather parts: text
      prompt = "write {{ parts | join('+') }}" }
    op Check -> Checked { each draft: text
      reply: Review
      prompt = "check {{ draft }}"
      value = {{ dict(draft=draft, review=reply) }} }
    op Fix { each checked: Checked
      prompt = "fix {{ checked.draft }}" }
    op Last { gather attempts: Checked
      value = {{ attempts[-1].draft }} }
    swarm S {
      split = Split()
      write = Write()
      checks = 3 * Check()
      fixes = 2 * Fix()
      last = Last()
      split -> write -> checks[0]
      for i in range(2) {
        checks[i] -> fixes[i] when {{ not value.review.passed }}
        fixes[i] -> checks[i + 1]
      }
      checks -> last
      output last
    }
"""


@pytest.mark.parametrize(
    ("needed", "output", "calls"), [(0, "a+b", 3), (1, "a+b!", 5), (9, "a+b!!", 7)]
)
def test_a_repair_loop_leaves_as_soon_as_a_check_passes(project, server, needed, output, calls):
    def answer(call):
        verb, _, rest = call.prompt.partition(" ")
        passed = json.dumps({"passed": rest.count("!") >= needed})
        return {"split": '["a", "b"]', "write": rest, "check": passed, "fix": f"{rest}!"}[verb]

    server.answer = answer
    result = project.load(ASSISTANT).run()
    assert (result.output, result.calls, len(server.calls)) == (output, calls, calls)


def test_a_node_does_not_wait_for_a_slow_sibling_and_order_ignores_timing(project, server):
    second_step = threading.Event()

    def answer(call):
        if call.prompt == "slow":
            assert second_step.wait(10)
        elif call.prompt == "nextfast":
            second_step.set()
        return call.prompt

    server.answer = answer
    body = (
        'n = [Step(x) for x in ["slow", "fast", "next", "end"]]\n n[1] -> n[2]\n n[0], n[2] -> n[3]'
    )
    assert (
        project.load(f"{STEP}swarm S {{ {body}\n output n[3] }}").run().output == "endslownextfast"
    )


def test_a_row_does_not_wait_for_a_slow_row(project, server):
    last_row = threading.Event()

    def answer(call):
        if call.prompt == "49":
            last_row.set()
        assert call.prompt != "0" or last_row.wait(10)
        return call.prompt

    server.answer = answer
    spec = project.load(
        STEP + "swarm S { input q: text\n a = Step({{ input.q }})\n output a }", concurrency=2
    )
    assert [r.output for r in spec.run_all({"q": str(n)} for n in range(50))] == [
        str(n) for n in range(50)
    ]


def test_only_nodes_that_reach_the_output_run(project, server):
    project.load(STEP + 'swarm S { a = Step("a")\n b = Step("b")\n a -> b\n output a }').run()
    assert [call.prompt for call in server.calls] == ["a"]


@pytest.mark.parametrize(("flag", "setting"), [("--concurrency 3", ""), ("", ", concurrency = 3")])
def test_concurrency_is_bounded_and_used(project, server, flag, setting):
    server.answer = lambda call: time.sleep(0.05) or "ok"
    project.spec(FAN, f'model m = openai("x"{setting})')
    project.ok(f"run s.swarm q=x {flag}")
    assert server.most_in_flight == 3


def test_replicas_samples_and_each_calls_are_separate_draws_cached_or_not(project, server):
    server.answer = lambda call: f"reply {call.number}"
    project.spec("""
        op Two -> many text { value = {{ ["same", "same"] }} }
        op Ask { each x: text
          samples = 2
          prompt = "{{ x }}" }
        op All -> many text { gather xs: text
          value = {{ xs }} }
        swarm S { two = Two()
          ask = 2 * Ask()
          all = All()
          two -> ask -> all
          output many all }
    """)
    first = project.ok("run s.swarm --cache --json").json
    assert len(set(first["output"])) == len(server.calls) == 8
    assert project.ok("run s.swarm --offline --json").json == first
    project.swarm("run s.swarm --offline --seed 1").failed_with("the cache has no reply")
    project.ok("run s.swarm")
    assert len(server.calls) == 16
    assert project.read(".swarm/.gitignore") == "*\n"


@pytest.mark.parametrize(
    ("flag", "phrase"),
    [("--max-calls", "max_calls = 5"), ("--max-calls-per-row", "limit of 5 calls")],
)
def test_limits_on_calls_are_hard(project, server, flag, phrase):
    project.spec(FAN)
    project.swarm(f"run s.swarm q=x {flag} 5").failed_with(phrase)
    assert len(server.calls) == 5


def test_a_dollar_limit_is_hard_even_if_every_reply_is_as_long_as_it_may_be(project, server):
    server.answer = lambda call: completion("ok", usage=(1, call.body["max_tokens"]))
    project.spec(FAN, 'model m = openai("x", price = { input = 0, output = 100 })')
    project.swarm("run s.swarm q=x --max-usd 2").failed_with("max_usd = 2")
    assert len(server.calls) == 4  # of $0.4096 each


def test_a_dollar_limit_with_an_unknown_price_is_refused_first(project, server):
    project.spec(FAN, 'model m = openai("my-own-model")')
    project.swarm("run s.swarm q=x --max-usd 2").failed_with("price", "my-own-model")
    assert not server.calls


@pytest.fixture
def python(project):
    def load(code, header="Op", settings="", output="a"):
        project.write("ops.py", code)
        body = f'{{ gather xs: list[int]\n python = "ops.py:f"\n {settings} }}'
        return project.load(f"""op {header} {body}
            op List -> list[int] {{ value = {{{{ [1] }}}} }}
            swarm S {{ input q: text\n l = List()\n a = Op()\n l -> a\n output {output} }}""")

    return load


@pytest.mark.parametrize(("keyword", "settings"), [("", ""), ("", "pure = true"), ("async ", "")])
def test_python_gets_what_it_declares_by_name(python, keyword, settings):
    code = (
        f"{keyword}def f(input, ctx, xs, n):\n ctx.warn('hm')\n "
        f"return f\"{{input['q']}} {{xs}} {{n}}\""
    )
    result = python(code, "Op(n: int = 2, unused: int = 0)", settings).run(q="q")
    assert (result.output, result.warnings) == ("q [[1]] 2", ["a: hm"])


def test_pythons_generator_is_seeded_by_the_seed_and_the_row(python):
    spec = python("def f(ctx): return ctx.rng.random()", "Op -> float")
    draws = [
        spec.using(seed=seed).run(q=q).output
        for seed, q in [(0, "a"), (0, "a"), (1, "a"), (0, "b")]
    ]
    assert draws[0] == draws[1] and len(set(draws)) == 3


def test_python_may_yield_dataclasses(python):
    code = (
        "from dataclasses import dataclass\n@dataclass\nclass P:\n x: "
        "int\ndef f():\n yield P(1)\n yield None"
    )
    assert python(code, "Op -> many { x: float }", output="many a").run(q="").output == [{"x": 1.0}]


@pytest.mark.parametrize(
    ("code", "settings", "message"),
    [
        (
            "def f():\n return 1 / 0",
            "",
            r"a: ZeroDivisionError: division by zero \(ops.py, line 2\)",
        ),
        ("def f(): return 3", "", "wrong type: expected text, found 3"),
        ("import sys\ndef f(): sys.exit(3)", "", "SystemExit"),
        ("import time\ndef f(): time.sleep(5)", "timeout = 0.05", "no result after 0.05 s"),
        ("def f(): raise KeyError", 'on_error = "skip"', r"emitted nothing after KeyError"),
    ],
)
def test_pythons_failures_fail_the_row_and_say_where(python, code, settings, message):
    with pytest.raises(swarmlang.RunError, match=message):
        python(code, settings=settings).run(q="")


def test_a_function_that_needs_what_the_op_lacks_is_refused(python):
    with pytest.raises(swarmlang.SwarmError, match="needs the argument `notes`"):
        python("def f(notes): ...").run(q="")


def test_python_cannot_change_what_another_node_sees_or_print_among_results(project, python):
    python("def f(xs):\n print('noise')\n xs[0].append(2)\n return xs[0]")
    project.spec("""op Op -> list[int] { gather xs: list[int]\n python = "ops.py:f" }
        op List -> list[int] { value = {{ [1] }} }
        op All -> any { gather xs: any\n value = {{ xs }} }
        swarm S { l = List()\n a = Op()\n all = All()\n l -> a\n l, a -> all\n output all }""")
    assert project.ok("run s.swarm").out == "[[1], [1, 2]]\n"


def test_an_edit_to_a_module_beside_an_op_is_seen_by_the_next_job(project, python):
    project.write("greeting.py", "WORD = 'old'")
    spec = python("from greeting import WORD\ndef f(): return WORD").using(cache=True)
    assert spec.run(q="").output == "old"
    project.write("greeting.py", "WORD = 'newer'")
    assert spec.run(q="").output == "newer"


def test_functions_that_block_all_get_a_thread_and_hold_up_no_result(project):
    """The waiting rows end only once the quick ones' results have come back."""
    code = """
        import threading
        all_waiting, released = threading.Barrier(9), threading.Event()
        def first(input):
            if input["n"] % 2 == 0:
                all_waiting.wait(10)
                return released.wait(10)
            return True
        def second(input):
            if input["n"] == 15:
                all_waiting.wait(10)
                released.set()
            return True
    """
    project.write("ops.py", code)
    spec = project.load("""
        op First -> bool { python = "ops.py:first" }
        op Second -> bool { gather xs: bool\n python = "ops.py:second" }
        op All -> list[bool] { gather xs: bool\n value = {{ xs }} }
        swarm S { input n: int\n a = First()\n b = Second()\n c = All()
          a -> b\n a, b -> c\n output c }""")
    results = spec.run_all([{"n": n} for n in range(16)])
    assert [result.output for result in results] == [[True, True]] * 16


@pytest.mark.parametrize("keyword", ["", "async "])
def test_an_exception_that_python_does_not_catch_stops_the_job(python, keyword):
    spec = python(f"class Stop(BaseException): ...\n{keyword}def f(): raise Stop('now')")
    with pytest.raises(BaseException, match="now"):
        spec.run(q="")


def test_a_file_that_python_leaves_open_is_written_when_the_command_ends(project, python):
    project.write("helper.py", "log = open('log.txt', 'w')\ndef note(): log.write('kept')")
    python("from helper import note\ndef f():\n note()\n return ''")
    command = project.start("run s.swarm q=x")
    assert (command.communicate()[0], command.returncode) == ("\n", 0)
    assert project.read("log.txt") == "kept"


def test_a_panic_in_an_inline_op_ends_the_job(project):
    project.write(
        "t.py",
        """
        class Panic(BaseException): ...
        def first(): return "x"
        def second(): raise Panic("boom")
        """,
    )
    spec = project.load("""
        op A { python = "t.py:first" }
        op B { each x: text\n python = "t.py:second"\n pure = true }
        swarm S { a = A()\n b = B()\n a -> b\n output b }
    """)
    with pytest.raises(BaseException, match="boom"):
        asyncio.run(asyncio.wait_for(spec.arun(), 20))


def test_a_rows_own_failure_does_not_hide_the_end_of_the_budget(project, server):
    server.answer = lambda call: "x"
    project.spec(
        'op A -> int { prompt = "x"\n samples = 3\n value = {{ 1 // 0 }} }\n'
        "swarm S { a = A()\n output many a }"
    )
    project.swarm("run s.swarm --max-calls 1").failed_with("max_calls = 1")
