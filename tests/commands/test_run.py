"""`swarm run`, `swarm compile` and the Python API."""

import asyncio
import json
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.server import error

ECHO = 'op Ask { prompt = "{{ input.q }}" }\nswarm S { input q: text\n a = Ask()\n output a }'
BATCH = "run s.swarm --data rows.jsonl --out out.jsonl"


@pytest.fixture
def echo(project, server):
    server.answer = lambda call: call.prompt.upper()
    project.spec(ECHO)
    project.rows("rows.jsonl", [{"q": f"row {n}"} for n in range(20)])
    return project


def test_one_input_prints_the_output_alone(echo):
    echo.write("q.txt", "from a file\n")
    assert echo.ok("run s.swarm q=a=[b]").out == "A=[B]\n"
    assert echo.ok("run s.swarm q=@q.txt").out == "FROM A FILE\n"
    assert echo.ok("run s.swarm q=@@me").out == "@ME\n"
    assert echo.ok("run s.swarm q=-", stdin="piped\n").out == "PIPED\n"
    assert {"output", "calls", "usd", "warnings"} <= echo.ok("run s.swarm q=a --json").json.keys()


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("", "needs the input `q`"),
        ("qq=a", "did you mean `q`"),
        ("hello", "expected name=value"),
        ("q=a --swarm T", "no swarm `T`"),
        ("q=a --concurrency 0", "concurrency"),
        ("--data rows.jsonl --out rows.jsonl --overwrite", "is the data file"),
        ("--data '*.jsonl' --out rows.jsonl --overwrite", "is the data file"),
        ("--data rows.jsonl --out s.swarm --overwrite", "is the spec"),
    ],
)
def test_wrong_usage_exits_with_2(echo, server, arguments, phrase):
    echo.swarm(f"run s.swarm {arguments}").failed_with(phrase, code=2)
    assert not server.calls


def test_a_batch_redoes_only_the_rows_that_failed_or_are_new(echo, server):
    server.answer = lambda call: error(500, "down") if call.prompt == "row 3" else call.prompt
    assert echo.swarm(BATCH).code == 1
    assert [line["row"] for line in echo.lines("out.jsonl") if line["error"]] == [3]
    server.answer, server.calls[:] = (lambda call: call.prompt), []
    echo.rows("rows.jsonl", [{"q": f"row {n}"} for n in range(21)])

    echo.ok(BATCH)

    assert sorted(call.prompt for call in server.calls) == ["row 20", "row 3"]
    assert [(x["row"], x["output"], x["error"]) for x in echo.lines("out.jsonl")] == [
        (n, f"row {n}", None) for n in range(21)
    ]


def test_a_batch_with_no_out_prints_its_rows_in_order(echo):
    lines = echo.ok("run s.swarm --data rows.jsonl").out.splitlines()
    assert [json.loads(line)["output"] for line in lines] == [f"ROW {n}" for n in range(20)]


def test_a_bad_row_is_named_first_and_stops_no_other(echo):
    echo.write("rows.jsonl", '{"q": "a"}\n{"q": [1]}\n{"q": "c"}\n')
    finished = echo.swarm(BATCH)
    assert finished.code == 1 and finished.err.count("rows.jsonl, line 2, column `q`") == 1
    assert [line["output"] for line in echo.lines("out.jsonl")] == ["A", None, "C"]


def test_a_missing_column_stops_a_batch_before_any_call(echo, server):
    echo.rows("rows.jsonl", [{"question": "a"}])
    echo.swarm(BATCH).failed_with("no column `q`")
    assert not server.calls


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda p: p.rows("rows.jsonl", [{"q": "other"}]), "inputs of row 0 have changed"),
        (lambda p: p.spec(ECHO.replace("{{ input.q }}", "{{ input.q }}?")), "another spec"),
        (lambda p: p.spec(ECHO, 'model m = openai("other")'), "another spec"),
        (lambda p: p.write("out.jsonl", "my notes"), "not a result"),
    ],
)
def test_results_of_another_job_are_never_mixed_in_or_lost(echo, change, phrase):
    echo.ok(BATCH)
    change(echo)
    before = echo.read("out.jsonl")
    echo.swarm(BATCH).failed_with(phrase, "--overwrite")
    assert echo.read("out.jsonl") == before
    echo.ok(f"{BATCH} --overwrite")


@pytest.mark.slow
@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_batch_that_is_stopped_goes_on_where_it_was(echo, server, how, code):
    reached, release = threading.Event(), threading.Event()

    def answer(call):
        if call.number == 10:
            reached.set()
            release.wait(20)
        return call.prompt

    server.answer = answer
    process = echo.start(f"{BATCH} --concurrency 1")
    assert reached.wait(60)
    echo.swarm(BATCH).failed_with("another job is writing")
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=20)[1] and process.returncode == code
    release.set()
    with (echo.folder / "out.jsonl").open("a") as file:
        file.write('{"row": 11, "outp')

    echo.ok(BATCH)

    assert [line["output"] for line in echo.lines("out.jsonl")] == [f"row {n}" for n in range(20)]
    assert len(server.calls) == 21


def test_compiled_ir_is_the_same_each_time_and_runs_from_where_it_is_put(project):
    project.write("src/ops.py", "def f(input): return input['q'] * 2")
    project.write(
        "src/s.swarm",
        'op A { python = "ops.py:f" }\nswarm S { input q: text\n a = A()\n output a }',
    )
    (project.folder / "build").mkdir()
    project.ok("compile src/s.swarm -o build/s.json")
    assert (
        project.start("compile src/s.swarm").communicate()[0]
        == project.ok("compile src/s.swarm").out
    )
    assert str(project.folder) not in project.read("build/s.json")
    assert project.ok("run build/s.json q=ab").out == "abab\n"
    project.write(
        "build/s.json", project.read("build/s.json").replace('"version": 1', '"version": 99')
    )
    project.swarm("run build/s.json q=ab").failed_with("version 99", "upgrade")


def test_the_api_works_inside_a_running_loop_as_in_a_notebook(echo):
    async def cell():
        spec = echo.load()
        return spec.run(q="a").output, (await spec.arun({"q": "b"})).output

    assert asyncio.run(cell()) == ("A", "B")


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("check s.swarm", "torch openai numba numpy"),
        ("run s.swarm q=a", "torch transformers numba"),
    ],
)
def test_a_command_imports_only_what_it_needs(echo, command, unwanted):
    arguments = [sys.executable, "-X", "importtime", "-m", "swarmlang", *command.split()]
    report = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "lark" in imported and not imported & set(unwanted.split())
