import pytest


def scored(project, recipe, answer, gold):
    project.spec(f"""
        import std.score
        op Echo -> any {{ value = {{{{ input.answer }}}} }}
        swarm S {{
          input answer: any
          echo = Echo()
          output echo
        }}
        optimize S {{
          label gold: any
          maximize = score.{recipe}
        }}
    """)
    project.rows("rows.jsonl", [{"answer": answer, "gold": gold}])
    return project.swarm("eval s.swarm --data rows.jsonl --json")


CASES = {
    "Exact": [
        (" New  York", "new york", 1),
        ("New York.", "New York", 0),
        ("3", 3.0, 1),
        ({"a": ["X"], "b": 1}, {"b": 1, "a": ["x"]}, 1),
        (["a", "b"], ["b", "a"], 0),
    ],
    "Numeric": [
        ("2 boxes of 617 make $1,234.", "617 * 2 = 1234\n#### 1,234", 1),
        ("She lost -$5", -5, 1),
        ("pages 10-12", 12, 1),
        ("about .5", 0.5, 1),
        (0.30000000000000004, "0.3", 1),
        (1001, 1000, 0),
        ("no idea", 0, 0),
    ],
    "F1": [
        ("The black cat!", "a cat", 2 / 3),
        (["x", "y", "y"], ["Y", "z"], 0.4),
        ({"a": 1, "b": 2, "c": None}, {"a": 1, "b": 3, "c": None}, 0.5),
        ([], [], 1),
        ("", "cat", 0),
    ],
    "Gaia": [
        ("$1,200", "1200", 1),
        ("17%", "17.0", 1),
        ("17 apples", "17", 0),
        ("Sea Gull!", "seagull", 1),
        ("B; $2.0 ;c d", "b, 2, cd", 1),
        ("2, b", "b, 2", 0),
        ("b", "b, 2", 0),
        ("st. louis, 2", "St Louis, 2", 0),
        (["b", 2], "b, 2", 1),
    ],
}


@pytest.mark.parametrize(
    ("name", "answer", "gold", "score"), [(n, *case) for n in CASES for case in CASES[n]]
)
def test_rules(project, name, answer, gold, score):
    finished = scored(project, f"{name}({{{{ label.gold }}}})", answer, gold)
    assert finished.json["score"] == pytest.approx(score), finished.err


def test_numeric_takes_a_tolerance_and_names_a_gold_value_with_no_number(project):
    assert scored(project, "Numeric({{ label.gold }}, 0.01)", 1001, 1000).json["score"] == 1
    assert "holds no number" in scored(project, "Numeric({{ label.gold }})", 1, "one").err


@pytest.mark.parametrize(("verdict", "score"), [("true", 1), ("false", 0)])
def test_the_judge_sees_the_task_the_gold_value_and_the_output(project, server, verdict, score):
    server.answer = lambda call: verdict
    recipe = 'Judge({{ label.gold }}, task = "Who wrote Emma?", rubric = "Surnames do.")'
    assert scored(project, recipe, "Austen", "Jane Austen").json["score"] == score
    [call] = server.calls
    assert call.prompt.split("\n")[1::3] == ["Who wrote Emma?", "Jane Austen", "Austen"]
    assert "Surnames do." in call.system
