"""Control characters from outside are shown as text, and piped results keep them."""

import json
import os
import shlex
from contextlib import suppress

import pytest

import swarmlang
from tests.support.server import error

RAW = "a\x1b]0;title\x07\x1b[2J\x9b1m\r\u202eb"
SHOWN = r"a\u001b]0;title\u0007\u001b[2J\u009b1m\r\u202eb"
SPEC = """
    op Echo { value = {{ input.q }} }
    op Ask { prompt = "{{ input.q }}" }
    swarm S { input q: text
      echo = Echo()
      output echo }
    optimize S { label answer: text
      test = "in.jsonl"
      maximize = {{ output == label.answer }} }
"""
FAILING = SPEC.replace("value = {{ input.q }}", 'python = "t.py:fail"')


@pytest.fixture(autouse=True)
def _files(project):
    project.spec(SPEC)
    project.rows("in.jsonl", [{"q": RAW, "answer": "x", "kind": RAW}])
    project.write("t.py", "def fail(input):\n    raise ValueError(input['q'])")


def on_a_terminal(project, command):
    """What the command writes, where its standard output is a terminal."""
    screen, terminal = pytest.importorskip("pty").openpty()
    with project.start(command, stdout=terminal) as process:
        os.close(terminal)
        written = b""
        with suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(screen, 4096):
                written += chunk
        os.close(screen)
        assert process.wait() == 0, process.stderr.read()
    return written.decode().replace("\r\n", "\n")


@pytest.mark.parametrize(
    "command",
    [
        "run s.swarm --data header.csv",
        "run s.swarm --data RAW.csv",
        "run s.swarm q=a RAW",
        "eval s.swarm RAW",
        "eval s.swarm --by kind",
        "eval failing.swarm",
        "run failing.swarm q=RAW",
        "check RAW.swarm",
        "fmt RAW.swarm",
    ],
)
def test_messages_and_tables_show_control_characters_as_text(project, command):
    project.write("header.csv", f'"{RAW}"\n1\n')
    project.write("failing.swarm", FAILING + '\n    model m = openai("gpt-4o-mini")')
    project.write(f"{RAW}.swarm", "swarm {")
    done = project.swarm(command.replace("RAW", shlex.quote(RAW)))
    assert SHOWN in done.out + done.err
    assert (done.out + done.err).replace("\n", "").isprintable()


def test_a_result_is_text_on_a_terminal_and_exact_in_a_pipe(project):
    run = f"run s.swarm q={shlex.quote(RAW)}"
    with project.start(run) as process:
        assert process.stdout.buffer.read() == f"{RAW}\n".encode()
    assert on_a_terminal(project, run) == f"{SHOWN}\n"
    line = on_a_terminal(project, "run s.swarm --data in.jsonl")
    assert SHOWN in line and json.loads(line)["output"] == RAW


def test_a_servers_error_is_text(project, server):
    project.spec(SPEC.replace("Echo()", "Ask()"))
    server.answer = lambda call: error(400, RAW)
    said = project.swarm("run s.swarm q=a").err
    assert SHOWN.partition(r"\r")[0] in said and said.replace("\n", "").isprintable()


def test_a_prompt_is_text_on_a_terminal(project, server):
    project.spec(SPEC.replace("Echo()", "Ask()"))
    shown = on_a_terminal(project, f"messages s.swarm echo q={shlex.quote(RAW)}")
    assert SHOWN.partition(r"\r")[0] in shown and shown.replace("\n", "").isprintable()


def test_the_python_api_logs_prints_and_raises_text(project, caplog):
    assert SHOWN in str(project.load().evaluate(by="kind"))
    project.load(FAILING).evaluate()
    assert SHOWN in caplog.text
    with pytest.raises(swarmlang.SwarmError) as raised:
        project.load().run_all(f"{RAW}.csv")
    assert SHOWN in str(raised.value)
