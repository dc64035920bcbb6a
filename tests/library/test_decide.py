import json

import pytest

from swarmlang import RunError

PANEL = """
    import std.decide
    op Spread -> many {type} {{ value = {{{{ input.votes }}}} }}
    swarm S {{
      input votes: list[{type}]
      votes = Spread()
      decision = decide.{recipe}
      votes -> decision
      output {many} decision
    }}
"""


def panel(project, recipe, type="text", **options):
    many = "many" if recipe.startswith("TopK") else ""
    return project.load(PANEL.format(recipe=recipe, type=type, many=many), **options)


@pytest.mark.parametrize(
    ("votes", "winner"),
    [
        (["Lyon", "Lyon", "**Paris**", " paris.", "Paris", "Paris"], "Paris"),
        (["7", "7", "1,000", "1000.0", "+1000"], "1,000"),
        (["007", "7", "8", "8", "07"], "8"),
        (["100", "10", "1", "5", "5"], "5"),
        (["-3", "3", "4", "4", "0.3"], "4"),
        (["C", "C++", "C#", "Go", "Go"], "Go"),
        (["3", "3", "0.25", "1/4", "$\\frac{1}{4}$"], "0.25"),
        (["3", "3", ".5", "0.5", "5e-1"], ".5"),
        (["C", "C", "(B)", "B", "\\boxed{B}"], "(B)"),
        (["上海", "上海", "北京", "北京。", "「北京」"], "北京"),
        (["5%", "5", "€5", "6", "6"], "6"),
        (["9007199254740993", "9007199254740992", "1", "1"], "1"),
        ([".", "*", "...", "x", "x"], "x"),
    ],
)
def test_majority_counts_what_answers_say(project, votes, winner):
    assert panel(project, "Majority()").run(votes=votes).output == winner


def test_majority_compares_records_field_by_field(project):
    votes = [{"who": "Bo", "n": 1}, {"who": "ACME ", "n": 2}, {"n": 2, "who": "acme"}]
    assert panel(project, "Majority()", "{ who: text, n: int }").run(votes=votes).output["n"] == 2


def test_a_tie_depends_on_the_seed(project):
    def winners():
        specs = (panel(project, "Majority()", seed=seed) for seed in range(8))
        return [spec.run(votes=["a", "b"]).output for spec in specs]

    assert set(first := winners()) == {"a", "b"}
    assert winners() == first


def test_first_and_no_votes(project):
    assert panel(project, "First()").run(votes=["b", "a", "a"]).output == "b"
    for recipe in ("First()", "Majority()"):
        with pytest.raises(RunError, match="emitted nothing"):
            panel(project, recipe).run(votes=[])


def test_top_k_by_count_and_by_field(project):
    votes = ["c", "b", "B", "a", "A.", "a"]
    assert panel(project, "TopK(2)").run(votes=votes).output == ["a", "b"]
    rated = [{"score": score} for score in (1, 9, 9, 4, 7)]
    best = panel(project, 'TopK(2, by = "score")', "{ score: int }").run(votes=rated)
    assert best.output == [{"score": 9}, {"score": 7}]
    with pytest.raises(RunError, match="`by` must name a field"):
        panel(project, 'TopK(by = "scor")', "{ score: int }").run(votes=rated)
    with pytest.raises(RunError, match="`k` must be 1 or more"):
        panel(project, "TopK(-1)").run(votes=votes)


@pytest.mark.parametrize("name", ["SelfConsistency", "ChooseBest"])
def test_a_model_decides_in_the_type_of_the_candidates(project, server, name):
    server.answer = lambda call: json.dumps({"answer": 12})
    spec = panel(project, f'{name}(task = "Three fours?", instruction = "Be exact.")', "int")
    assert spec.run(votes=[12, 13]).output == 12
    [call] = server.calls
    assert call.prompt == "Three fours?\n\nAnswer 1: 12\n\nAnswer 2: 13"
    assert "Be exact." in call.system
