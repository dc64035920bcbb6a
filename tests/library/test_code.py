"""`std.code`, on each sandbox that this machine has."""

import socket
import sys
import textwrap

import pytest
from swarmlang.stdlib.sandbox import bubblewrap as sandbox_bubblewrap
from swarmlang.stdlib.sandbox import monty as sandbox_monty

import swarmlang

STUB = '''import math

def half(n):
    """Half of n, rounded down.
    >>> half(5)
    2
    >>> half(8) == 4
    half(1) ➞ 0
    half(n) = 0 where n is small
    half(zero) == 0
    """
'''
BODY = "    result = math.floor(n / 2)\n    return result\n"
WHOLE = f"def half(n):\n{BODY}"


def usable(name):
    if problem := {"bubblewrap": sandbox_bubblewrap, "monty": sandbox_monty}[name].problem():
        pytest.skip(problem)
    return name


@pytest.fixture(params=["bubblewrap", "monty"])
def sandbox(request):
    return usable(request.param)


def swarm_of(project, recipe):
    return project.load(f"""
        import std.code
        op Say {{ value = {{{{ input.message }}}} }}
        swarm S {{
          input message: text
          input stub: text?
          say = Say()
          node = code.{recipe}
          {"" if recipe.startswith("Run") else "say -> node"}
          output node
        }}
    """)


def check(project, sandbox, program, tests="assert True", limits="seconds = 10"):
    recipe = f'Test("{tests}", sandbox = "{sandbox}", {limits})'
    return swarm_of(project, recipe).run(message=program).output


def run(project, sandbox, program):
    spec = swarm_of(project, f'Run({{{{ input.message }}}}, sandbox = "{sandbox}")')
    return spec.run(message=program).output


@pytest.mark.parametrize(
    "message",
    [
        WHOLE,
        BODY,
        BODY.strip(),
        BODY.replace("    ", ""),
        f"Here:\n```python\n{WHOLE}```\nUse it so:\n```python\nprint(half(3), {'1, ' * 50})\n```",
        f"Wrong:\n```py\ndef half(n):\n    return n + n + n + n + n\n```\nRight:\n```\n{WHOLE}```",
        f"```sh\npip install {'numpy ' * 20}\n```\n~~~Python\n{BODY}~~~",
        f"```python\nfrom __future__ import annotations\n{WHOLE}",
        f"```python\r\n{STUB}{BODY}```".replace("\n", "\r\n"),
        f"```python\n{BODY}```\nThen:\n```python\nprint(half({'1 + ' * 30}1))\n```",
        f"Not:\n```python\n    return {'n + ' * 20}n\n```\nBut:\n```\n{BODY}```",
        "```py\n    return floor(n / 2)\n```\nIt needs:\n```py\nfrom math import ceil, floor\n```",
        f"{BODY}```\nThat is all.",
        f"```python\n{WHOLE}```\nTry:\n```python\nimport math\nprint(half(int(input())))\n```",
        f'{WHOLE}NOTE = """\n```python\nnot a program\n```\n"""',
    ],
)
def test_the_program_is_found_however_the_reply_gives_it(project, message):
    program = swarm_of(project, "Extract({{ input.stub }})").run(message=message, stub=STUB).output
    defined = {}
    exec(program, defined)
    assert defined["half"](7) == 3
    assert program.count("import math") == 1


TWICE = "def twice(x):\n    return 2 * x"
WRONG = "def twice(x):\n    # the first try, which is the longer one\n    return x + 2"
USAGE = 'for value in (1, 2, 3):\n    print(value, "doubled is", twice(value))'
FENCE = "```"


def fenced(*blocks, language="python"):
    return "\nAnd then:\n".join(f"{FENCE}{language}\n{block}\n{FENCE}" for block in blocks)


REPLIES = {
    "usage after": fenced(TWICE, USAGE),
    "usage before": fenced(USAGE, TWICE),
    "usage that imports it": fenced(TWICE, f"from solution import twice\n{USAGE}"),
    "usage with a function": fenced(
        TWICE, "def main():\n    twice(int(input('How many? ')))\nmain()"
    ),
    "summary": fenced(TWICE, "It doubles the argument and hands it to the caller.", language=""),
    "signature after": fenced(TWICE, 'def twice(x):\n    """Twice the number x."""\n    ...'),
    "cut off after": fenced(TWICE)
    + f"\nOr:\n{FENCE}python\ndef twice(x):\n    return sum([x, x, x - x, (",
    "unopened": f"{TWICE}\n{FENCE}",
    "unopened, in prose": f"Here's the code:\n{TWICE}\n{FENCE}\nIt's used so:\n{fenced(USAGE)}",
    "unclosed": f"{FENCE}python\n{TWICE}\n{fenced(USAGE)}",
    "unclosed, then prose": f"{FENCE}python\n{TWICE}\n\nThis doubles it. That's all.",
    "no fence": f"Sure! Here's one:\n\n{TWICE}\n\nThis doubles it.\nThat's all.",
    "after a colon": f"Here is the code: {fenced(TWICE)}",
    "closed on its last line": f"{FENCE}python\n{TWICE}{FENCE}\nDone.",
    "in a list": "1. Write:\n" + textwrap.indent(fenced(TWICE, USAGE), "   "),
    "in a quotation": textwrap.indent(fenced(TWICE, USAGE), "> "),
    "indented": fenced(textwrap.indent(TWICE, "  "), USAGE),
    "wrong first": fenced(WRONG, TWICE),
    "wrong first, with what is needed": fenced(
        f"import math\n{WRONG}\nassert twice(4) == 8", "def twice(x):\n    return math.floor(2 * x)"
    ),
    "helpers apart": fenced(
        "from __future__ import annotations\nimport math",
        "def twice(x):\n    return times(TWO, x)",
        "TWO = 2",
        "def times(a, b):\n    return math.floor(a * b)",
        "a, x = input(), input()",
    ),
    "split in the middle": fenced("def twice(x):\n    y = x", "    y += x", "    return y", USAGE),
    "a line quoted again": fenced("def twice(x):\n    x += x\n    return x", "    x += x", USAGE),
    "fences in the code": fenced(
        f'def twice(x):\n    """\n    {FENCE}python\n    twice(1)\n    {FENCE}\n    """\n'
        f"    # no {FENCE}\n    return 2 * x",
        USAGE,
    ),
}


@pytest.mark.parametrize("style", REPLIES)
def test_the_program_is_the_code_that_the_tests_need(project, style):
    spec = swarm_of(project, f'Passes("assert twice(4) == 8", sandbox = "{usable("monty")}")')
    assert spec.run(message=REPLIES[style]).output is True


def test_a_broken_function_is_reported_and_not_its_usage(project, sandbox):
    result = check(
        project, sandbox, fenced("def twice(x:\n    pass", USAGE), "assert twice(4) == 8"
    )
    assert "SyntaxError" in result["feedback"]


def test_a_script_is_the_block_that_prints_with_those_that_it_needs(project, sandbox):
    reply = fenced(WRONG, TWICE, "print(twice(21))") + "\nOutput:\n" + fenced("42", language="")
    assert run(project, sandbox, reply)["output"].strip() == "42"


def test_a_wrong_answer_gets_feedback_and_no_limit(project, sandbox):
    program = "def double(n):\n    print('given', n)\n    return n + 2"
    assert check(project, sandbox, program, "assert double(2) == 4")["passed"]
    result = check(project, sandbox, program, "assert double(3) == 6")
    assert not result["passed"] and result["limit"] is None
    assert "assert double(3) == 6" in result["feedback"] and "given 3" in result["feedback"]
    broken = check(project, sandbox, "def double(:")
    assert "SyntaxError" in broken["feedback"] and broken["limit"] is None


def test_the_examples_in_a_stub_are_the_default_tests(project, sandbox):
    spec = swarm_of(project, f'Test(stub = {{{{ input.stub }}}}, sandbox = "{sandbox}")')
    assert spec.run(message=BODY, stub=STUB).output["passed"]
    feedback = spec.run(message="    return 9", stub=STUB).output["feedback"]
    for call, wanted in (("half(5)", 2), ("half(8)", 4), ("half(1)", 0)):
        assert f"{call} should be {wanted}, and is 9" in feedback


@pytest.mark.parametrize(
    "program",
    [
        "import sys\nsys.exit(0)",
        "import os\nos._exit(0)",
        "def f():\n    raise SystemExit",
        "import os\ndef f():\n    os._exit(0)",
        'import os\nos.write(3, b\'{"errors": [], "limit": null}\')\nos._exit(0)',
    ],
)
def test_exiting_early_is_no_pass(project, sandbox, program):
    assert not check(project, sandbox, program, "assert f() == 1")["passed"]


@pytest.mark.parametrize(
    "program, limits, limit",
    [
        ("while True: pass", "seconds = 0.5", "time"),
        ("import time\ntime.sleep(5)", "seconds = 0.5", "time"),
        ("x = 'a' * 300_000_000", "megabytes = 100", "memory"),
        ("x = ['a' * 10**6 + str(i) for i in range(300)]", "megabytes = 100", "memory"),
        ("for i in range(3000): print('a' * 1000)", "seconds = 10", "output"),
    ],
)
def test_a_limit_stops_the_program_and_is_named(project, sandbox, program, limits, limit):
    result = check(project, sandbox, program, limits=limits)
    assert not result["passed"] and result["limit"] == limit
    assert f"limit on {limit}" in result["feedback"] and len(result["feedback"]) < 2000


@pytest.mark.parametrize(
    "program, limit",
    [
        ("import os\nos.fork()", "processes"),
        ("import subprocess, sys\nsubprocess.run([sys.executable, '-V'])", "processes"),
        ("import threading\nthreading.Thread(target=print).start()", "processes"),
        ("for i in range(40):\n  with open(str(i), 'w') as f: f.write('a' * 10**6)", "memory"),
    ],
)
def test_bubblewrap_bounds_processes_and_scratch_files(project, program, limit):
    assert check(project, usable("bubblewrap"), program)["limit"] == limit


def test_what_monty_lacks_is_not_called_a_wrong_answer(project):
    result = check(project, usable("monty"), "import ctypes")
    assert result["limit"] == "unsupported" and "ctypes" in result["feedback"]
    for lacking in ("bytearray(2)", "'a'.translate({})", "int.from_bytes(b'a', 'big')"):
        assert check(project, "monty", lacking)["limit"] == "unsupported"
    mistakes = ["import no_such_module", "import math\nmath.no_such_function()"]
    for mistake in [*mistakes, "no_such_name", "'a'.append(1)", "None.upper()"]:
        result = check(project, "monty", mistake)
        assert not result["passed"] and result["limit"] is None


def test_the_users_files_and_environment_are_out_of_reach(project, sandbox, monkeypatch):
    private = project.write("private.txt", "swordfish")
    monkeypatch.setenv("PRIVATE", "swordfish")
    read = run(project, sandbox, f"print(open({str(private)!r}).read())")
    assert read["error"] and not read["output"]
    assert run(project, sandbox, f"open({str(private)!r}, 'w').write('changed')")["error"]
    assert project.read("private.txt") == "swordfish"
    assert "swordfish" not in str(run(project, sandbox, "import os\nprint(os.environ)"))


def test_there_is_no_network(project, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        program = f"import socket\nsocket.socket().connect({listener.getsockname()})"
        assert run(project, sandbox, program)["error"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_only_a_script_runs_its_main_block(project, sandbox):
    program = "if __name__ == '__main__':\n    print('é', 6 * 7)\n    1 / 0"
    result = run(project, sandbox, program)
    assert result["output"] == "é 42\n" and "ZeroDivisionError" in result["error"]
    assert check(project, sandbox, program)["passed"]


def test_random_numbers_repeat(project, sandbox):
    program = "import random\nprint(random.random(), list({'a', 'b', 'c', 'd', 'e'}))"
    first = run(project, sandbox, program)
    assert first["output"].startswith("0.") and first == run(project, sandbox, program)


def test_eval_counts_a_stopped_program_apart_from_a_wrong_one(project, sandbox):
    project.spec(f"""
        import std.code
        op Say {{ value = {{{{ input.program }}}} }}
        swarm S {{
          input program: text
          say = Say()
          output say
        }}
        optimize S {{
          test = "rows.jsonl"
          maximize = code.Passes("assert x == 1", megabytes = 100, sandbox = "{sandbox}")
        }}
    """)
    programs = ["x = 1", "x = 2", "x = 3", "x = 'a' * 300_000_000"]
    project.rows("rows.jsonl", [{"program": program} for program in programs])
    finished = project.ok("eval s.swarm --json")
    assert (finished.json["score"], finished.json["failed"]) == (0.25, 1)
    assert "line 4" in finished.err and "limit on memory" in finished.err


def test_a_score_needs_a_test(project):
    with pytest.raises(swarmlang.RunError, match="no test to pass"):
        swarm_of(project, "Passes()").run(message="x = 1")


@pytest.mark.parametrize("bwrap, cause", [(None, "not on PATH"), ("echo no room >&2", "no room")])
def test_with_no_sandbox_nothing_runs(project, monkeypatch, bwrap, cause):
    if bwrap:
        project.write("bwrap", f"#!/bin/sh\n{bwrap}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.folder))
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(swarmlang.SetupError, match="there is no sandbox") as refusal:
        run(project, "auto", f"open({str(project.folder / 'ran')!r}, 'w')")
    assert 'pip install ".[code]"' in str(refusal.value)
    assert cause in str(refusal.value) or sys.platform != "linux"
    assert not (project.folder / "ran").exists()


def test_without_bubblewrap_the_portable_sandbox_is_used(project, monkeypatch):
    usable("monty")
    monkeypatch.setenv("PATH", str(project.folder))
    assert run(project, "auto", "print(6 * 7)")["output"] == "42\n"
