"""How replies are read, and asked for again."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlang.ir.types import BOOL, FLOAT, INT, TEXT, Type, list_of, optional, record
from swarmlang.models import local
from swarmlang.models.openai_wire import WRAPS
from swarmlang.runtime.replies import read_reply, write_reply
from swarmlang.semantics.coercion import MisfitError
from swarmlang.semantics.stand_ins import stand_in
from tests.support.server import completion, error

LETTER = Type(kind="enum", options=("A", "B", "C", "D"))
QUEUE = Type(kind="enum", options=("billing", "delivery", "late delivery"))
REVIEW = record({"passed": BOOL, "problem": optional(TEXT)})
FINE = {"passed": True, "problem": None}


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        *[
            (LETTER, text, "B")
            for text in (
                "B", "b", "**B**", "(B)", "B.", '"B"', "The answer is B.", "Answer: **B**",
                "B) Paris",
                '{"answer": "B"}', '```json\n{"answer": "B"}\n```', '{"letter": "B"}', "\\boxed{B}",
                "<think>A? C?</think>\nB", "A careful look shows that the answer is B",
            )
        ],
        (QUEUE, "This goes to Billing.", "billing"),
        (QUEUE, "It is a late delivery problem", "late delivery"),
        (INT, "It comes to 1,234 in all.", 1234),
        (INT, "3 + 4 is 7, so the answer is -7.", -7),
        (FLOAT, ".5", 0.5),
        (BOOL, "Yes, it does.", True),
        (BOOL, "No.", False),
        (REVIEW, 'Sure:\n```\n{"passed": true}\n```', FINE),
        (REVIEW, "{'passed': True, 'problem': null,}", FINE),
        (list_of(TEXT), "Here:\n1. one\n2. two", ["one", "two"]),
        (list_of(INT), '{"items": [1, "2"]}', [1, 2]),
        (optional(INT), "None", None),
        (record({"answer": INT}), '{"answer": 3}', {"answer": 3}),
        (TEXT, ' {"answer": "kept whole"} ', '{"answer": "kept whole"}'),
    ],
)  # fmt: skip
def test_what_a_reply_plainly_says_is_read(type_, text, value):
    assert read_reply(text, type_) == value


@pytest.mark.parametrize(
    ("type_", "text"),
    [
        (LETTER, "A or B"),
        (LETTER, "The answer is A or B."),
        (LETTER, "A hard question."),
        (LETTER, "Option A is wrong."),
        (LETTER, '{"answer": "E"}'),
        (QUEUE, "This is not billing"),
        (QUEUE, "billing, or maybe delivery"),
        (INT, "between 3 and 4"),
        (INT, "2.5"),
        (INT, "1/2"),
        (FLOAT, "NaN"),
        (BOOL, "I have no idea"),
        (REVIEW, '{"passed": false, "problem": "it stops sh'),
        (REVIEW, '{"problem": null}'),
        (TEXT, "  "),
    ],
)
def test_what_is_unclear_is_not_guessed(type_, text):
    with pytest.raises(MisfitError):
        read_reply(text, type_)


types = st.recursive(
    st.sampled_from([TEXT, INT, FLOAT, BOOL, LETTER]),
    lambda inner: st.one_of(
        inner.map(list_of),
        inner.map(optional),
        st.dictionaries(st.sampled_from(["answer", "b"]), inner, min_size=1).map(record),
    ),
    max_leaves=4,
)


@given(types, st.randoms(use_true_random=False), st.sampled_from([local.WRAPS, WRAPS]))
def test_a_demonstration_reads_back_as_its_value(type_, rng, wraps):
    value = stand_in(type_, rng)
    assert read_reply(write_reply(value, type_, wraps), type_) == value


GUESS = """
    op Guess -> int { prompt = "Guess."
      require = {{ reply > 10 }} }
    op Count -> int { gather xs: int
      value = {{ xs | sum }} }
    swarm S { guess = Guess()
      count = Count()
      guess -> count
      output count }
"""


def test_an_invalid_reply_is_asked_for_again_with_the_reason(project, server):
    server.answer = lambda call: ["many", "3", "12"][call.number]
    result = project.load(GUESS).run()
    assert (result.output, result.calls, result.warnings) == (12, 3, [])
    assert "expected a whole number" in server.calls[1].prompt
    assert "reply > 10" in server.calls[2].prompt
    assert server.calls[2].shown == ["many", "3"]


@pytest.mark.parametrize(
    ("answer", "calls", "warning"),
    [
        ("many", 3, "no valid reply in 3 tries"),
        (completion("12", finish="length"), 1, "cut off"),
        (completion(None, refusal="No."), 1, "refused"),
        (completion("", finish="content_filter"), 1, "refused"),
        (error(400, "Too big.", code="context_length_exceeded"), 1, "too long"),
    ],
)
def test_an_unusable_reply_emits_nothing_and_successors_still_run(
    project, server, answer, calls, warning
):
    server.answer = lambda call: answer
    result = project.load(GUESS).run()
    assert (result.output, len(server.calls)) == (0, calls)
    assert result.warnings[0].startswith("guess: ") and warning in result.warnings[0]
