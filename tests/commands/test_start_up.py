"""Short commands don't wait for slow imports that they have no use for."""

import os

import pytest

from tests.support.project import ROOT

SPEC = """
    import std.decide
    op Ask -> "A" | "B" { gather heard: text
      prompt = "{{ input.q }} {{ heard }}" }
    swarm S { input q: text
      team = 3 * Ask()
      vote = decide.Majority()
      team ~> team
      team ~> vote
      output vote }
    optimize S { label answer: "A" | "B"
      data = "rows.jsonl"
      maximize = {{ output == label.answer }} }
"""


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("fmt s.swarm", {"pydantic"}),
        ("run s.swarm q=a", {"filelock", "numpy", "openai"}),
        ("plan s.swarm", {"scipy", "torch"}),
    ],
)
def test_a_command_imports_only_what_it_needs(project, command, unused):
    project.spec(SPEC, "model m = simulated()")
    project.rows("rows.jsonl", [{"q": str(n), "answer": "AB"[n % 2]} for n in range(40)])
    variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONPATH": str(ROOT)}
    process = project.start(command, env=variables)
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and "click" in imported
    assert not imported & unused
