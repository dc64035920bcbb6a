"""How a reply that can't be used is asked for again."""

import pytest

from tests.support.server import completion, error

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


def test_an_unclear_reply_gets_a_short_request_for_the_value_alone(project, server):
    server.answer = lambda call: ["I can't count past 500, sorry.", "12"][call.number]
    result = project.load(GUESS).run()
    assert (result.output, result.calls) == (12, 2)
    assert "final answer alone" in server.calls[1].prompt
    assert '{"answer": integer}' in server.calls[1].prompt


def test_a_reply_that_states_its_value_costs_one_call(project, server):
    server.answer = lambda call: "The parts are 5 and 7. So the answer is 12."
    result = project.load(GUESS).run()
    assert (result.output, result.calls) == (12, 1)


@pytest.mark.parametrize(
    ("prompt", "output"),
    [("Name a city.", "Paris"), ("Start with <reasoning>.", "<reasoning>Lyon?</reasoning>Paris")],
)
def test_reasoning_is_left_in_a_text_only_where_the_prompt_asks(project, server, prompt, output):
    server.answer = lambda call: "<reasoning>Lyon?</reasoning>Paris"
    spec = project.load(f'op Ask {{ prompt = "{prompt}" }}\nswarm S {{ a = Ask()\noutput a }}')
    assert spec.run().output == output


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
