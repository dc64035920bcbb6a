"""`graph(Swarm)`: a swarm's own DAG as the simulator's task."""

import pytest

SPEC = """
    op Split -> many text { prompt = "Split {{ input.goal }}"
      %s }
    op Solve { each part: text
      prompt = "Solve {{ part }}" }
    op Check { each answer: text
      prompt = "Check {{ answer }}" }
    swarm Job { input goal: text
      split = Split()
      solve = Solve(%s)
      check = Check()
      split -> solve -> check
      output many check }
    simulate Size { tasks = graph(Job%s)
      teams = [solo(), standard(3), standard(12)]
      runs = 16 }
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "width", "winner"),
    [
        (("", "", ""), 3, "standard@3"),
        (("max_values = 12", "", ""), 12, "standard@12"),
        (("", "", ", items = 12"), 12, "standard@12"),
        (("max_values = 3", "samples = 4", ", items = 50"), 12, "standard@12"),
    ],
)
def test_each_call_of_a_fan_out_is_a_step(project, parts, width, winner):
    project.spec(SPEC % parts)
    finished = project.ok("simulate s.swarm --json")
    (result,) = finished.json["simulations"]
    assert f"{1 + width + 1 + width} steps in 4 layers" in result["tasks"]
    assert result["winner"] == winner
    assert ("takes a `many` op to emit" in finished.err) == (not parts[2])
