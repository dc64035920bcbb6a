"""`eval` and `optimize` say when labels are not values that the output can take."""

import pytest

LETTER = '"A" | "B" | "C" | "D"'
EQUALS, EXACT = "{{ output == label.answer }}", "score.Exact({{ label.answer }})"


def write(project, score, labels, output=LETTER, label="text"):
    rows = [{"n": n, "answer": labels[n % len(labels)]} for n in range(40)]
    project.rows("rows.jsonl", rows)
    project.spec(f"""
        import std.score
        op Answer -> {output} {{ prompt = "{{{{ input.n }}}}" }}
        swarm S {{ input n: int\n answer = Answer()\n output answer }}
        optimize S {{ label answer: {label}\n data = "rows.jsonl"\n maximize = {score} }}""")


@pytest.mark.parametrize("command", ["eval", "optimize"])
@pytest.mark.parametrize(
    ("score", "labels", "types"),
    [
        (EQUALS, ["0", "1", "2", "3"], {}),
        (EQUALS, ["a"], {}),
        (EXACT, ["0", "1"], {}),
        ("{{ 2 * (label['answer'] == output) + calls }}", ["(A)"], {}),
        ("{{ output.pick == label.answer }}", ["(A)"], {"output": f"{{ pick: {LETTER} }}"}),
        ("{{ output in label.answer }}", [["x", "y"]], {"label": "list[text]"}),
        (EQUALS, [["x"]], {"label": "list[text]", "output": f"list[{LETTER}]"}),
    ],
)
def test_with_no_label_in_reach_nothing_is_paid_for(project, server, command, score, labels, types):
    write(project, score, labels, **types)
    first = labels[0] if isinstance(labels[0], str) else labels[0][0]
    finished = project.swarm(f"{command} s.swarm --data rows.jsonl")
    finished.failed_with("no label in the column `answer`", "rows.jsonl, ", f'"{first}"', LETTER)
    assert not server.calls


@pytest.mark.parametrize(("output", "label"), [("int", "text"), ("int", "float"), ("bool", "any")])
def test_other_types_rule_labels_out_too(project, server, output, label):
    write(project, EQUALS, ["2.5"], output, label)
    project.swarm("eval s.swarm").failed_with("no label in the column `answer`", "2.5")


@pytest.mark.parametrize("score", [EQUALS, EXACT])
def test_some_labels_out_of_reach_are_counted(project, server, score):
    server.answer = lambda call: "A"
    write(project, score, ["A", "B", "C", "E"])
    finished = project.ok("eval s.swarm --data rows.jsonl --json")
    assert (
        '10 of 40 labels in the column `answer` can never be matched: they are "E"' in finished.err
    )
    assert finished.json["score"] == 0.25


@pytest.mark.parametrize(
    ("score", "labels", "types"),
    [
        ("{{ output == 'ABCD'[label.answer | int] }}", ["0"], {}),
        ("{{ output == label.answer or output == label.answer[1] }}", ["(A)"], {}),
        ("{{ output | lower == label.answer }}", ["a"], {}),
        ("{{ output in label.answer }}", ["(A)"], {}),
        ("{{ output in label.answer }}", [["x", "A"]], {"label": "list[text]"}),
        ("{{ output != label.answer }}", ["E"], {}),
        ("score.Exact({{ 'ABCD'[label.answer | int] }})", ["0"], {}),
        (EXACT, [" a "], {}),
        (EXACT, ["A"], {"output": "text"}),
        ("score.Gaia({{ label.answer }})", ["(A)"], {}),
    ],
)
def test_a_score_that_maps_between_them_draws_no_word(project, server, score, labels, types):
    server.answer = lambda call: "A"
    write(project, score, labels, **types)
    finished = project.ok("eval s.swarm --data rows.jsonl --json")
    assert "label" not in finished.err and finished.json["score"] == 1
