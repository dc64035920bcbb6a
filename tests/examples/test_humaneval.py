"""The HumanEval example on its own problems, with a mock for a model."""

import gzip
import hashlib

import pytest
from swarmlang.stdlib.sandbox import bubblewrap as sandbox_bubblewrap
from swarmlang.stdlib.sandbox import monty as sandbox_monty

from tests.examples.copies import copy_example

pytestmark = pytest.mark.skipif(
    bool(sandbox_monty.problem() and sandbox_bubblewrap.problem()), reason="there is no sandbox"
)


@pytest.fixture
def problems(project):
    copy_example(project, "humaneval")
    return project.lines("sample.jsonl")


def coder(problems, is_right):
    def answer(call):
        problem = next(p for p in problems if f"def {p['entry_point']}(" in call.prompt)
        body = problem["canonical_solution"] if is_right(call, problem) else "    return -1\n"
        return f"Here it is:\n```python\n{problem['prompt']}{body}```"

    return answer


@pytest.mark.parametrize(
    "is_right, score, calls",
    [
        (lambda call, problem: True, 1, 1),
        (lambda call, problem: False, 0, 2),
        (lambda call, problem: "and is -1" in call.prompt, 1, 2),
    ],
    ids=["right at once", "stubs", "right after feedback"],
)
def test_the_score_on_a_file_like_the_official_one(
    project, server, problems, is_right, score, calls
):
    server.answer = coder(problems, is_right)
    project.write("HumanEval.jsonl.gz", gzip.compress(project.read("sample.jsonl").encode()))
    result = project.ok("eval humaneval.swarm --data HumanEval.jsonl.gz --json").json
    assert (result["score"], result["calls_per_row"], result["failed"]) == (score, calls, 0)
    assert result["rows"] == len(problems)


def test_passing_the_visible_tests_is_not_enough(project, server, problems):
    server.answer = lambda call: "def initials(name):\n    return 'A.K.L.'"
    project.rows("one.jsonl", [p for p in problems if p["entry_point"] == "initials"])
    result = project.ok("eval humaneval.swarm --data one.jsonl --json").json
    assert (result["score"], result["calls_per_row"]) == (0, 1)


def test_demonstrations_are_learned_without_the_hidden_tests(project, server, problems):
    easy = {problem["entry_point"] for problem in problems[:3]}
    server.answer = coder(problems, lambda call, p: p["entry_point"] in easy or call.shown)
    tested = project.ok("optimize humaneval.swarm --json").json["test"]
    assert (tested["start"]["score"], tested["optimized"]["score"]) == (0.5, 1)
    assert not any("candidate" in str(call.body) for call in server.calls)
    assert "return -1" not in project.read("humaneval.swarm.lock")


def test_all_problems_can_be_scored_after_one_update(project, server, problems):
    server.answer = coder(problems, lambda call, problem: True)
    flags = """--set 'practice=rows("sample.jsonl", limit = 4)' --json"""
    result = project.ok(f"optimize humaneval.swarm {flags}").json
    assert (len(result["steps"]), result["test"]["optimized"]["rows"]) == (1, 6)


def test_the_official_file_is_pinned(project, server, problems):
    """With its URL turned to loopback, other content is refused."""
    spec = project.read("humaneval.swarm")
    project.write(
        "humaneval.swarm", spec.replace("https://raw.githubusercontent.com", server.origin)
    )
    server.files[spec.partition("githubusercontent.com")[2].partition('"')[0]] = "other"
    finished = project.swarm("eval humaneval.swarm --set problems=official")
    finished.failed_with(hashlib.sha256(b"other").hexdigest(), "not b796127e")
