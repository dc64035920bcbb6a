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
        ("New York.", "New York", 1),
        ("New York", "York", 0),
        ("Zoe\u0308", "Zo\u00eb", 1),
        ("(B)", "B", 1),
        ("1/4", 0.25, 1),
        ("-9", "9", 0),
        ("[1]", "1", 0),
        ("[[1]]", "1", 0),
        ("A*", "A", 0),
        ("€5", "£5", 0),
        ("NYC", ["New York", "NYC"], 1),
        ("Boston", ["New York", "NYC"], 0),
        (["a"], [["b"], ["A"]], 1),
        (["a"], ["a", "b"], 0),
        ("3", 3.0, 1),
        ({"a": ["X"], "b": 1}, {"b": 1, "a": ["x"]}, 1),
        (["a", "b"], ["b", "a"], 0),
    ],
    "Numeric": [
        ("2 boxes of 617 make $1,234.", "617 * 2 = 1234\n#### 1,234", 1),
        ("She lost -$5", -5, 1),
        ("pages 10-12", 12, 0),
        ("1/4", "3/4", 0),
        ("0.75", "\\frac{3}{4}", 1),
        ("0.333333", "1/3", 1),
        (3628801, 3628800, 0),
        (1234567.88, 1234567.89, 0),
        (2e-9, 1e-9, 0),
        ("9.9 \\times 10^5", "4.2 \\times 10^5", 0),
        ("420,000", "4.2 \\times 10^5", 1),
        ("It fell to –9", -9, 1),
        ("It is $5\\sqrt{3}$", 3, 0),
        ("3 million", 3000000, 1),
        ("She earns \\boxed{48} in 3 days.", 48, 1),
        ("She earns \\boxed{48} in 3 days.", 3, 0),
        ("The answer is 48. That took 3 steps.", 48, 1),
        ("48kg of CO2", 48, 1),
        ("7", [7, 8], 1),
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
        ("New York City", ["New York City", "NYC"], 1),
        ("New York", ["New York City", "NYC"], 0.8),
        ("", [], 1),
        ("???", "A", 0),
        ("27.5", "2.75", 0),
        ("9", "-9", 0),
        ("1,000 km, roughly", "1000 km", 0.8),
        ("C", "C#", 0),
        ("北京市", "北京", 0.8),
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
