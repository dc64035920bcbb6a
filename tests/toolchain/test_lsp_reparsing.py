import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmlang.diagnostics import Span
from swarmlang.syntax.parser import parse, reparse
from swarmlang.syntax.tree import meaning, walk
from tests.support.project import ROOT

pytestmark = pytest.mark.slow

SOURCE = (ROOT / "examples/triage/triage.swarm").read_text("utf-8")
TYPED = ['"""', '"', "{{", "}}", "{", "}", "(", "[", "|\n", "\n", "#", "\nop Inner {\n", "\nop A"]


def whole(parsed):
    declarations, errors = parsed
    parts = [part for node in walk(declarations) for part in vars(node).values()]
    return meaning(declarations), [part for part in parts if isinstance(part, Span)], errors


@settings(max_examples=150)
@given(st.lists(st.tuples(st.randoms(use_true_random=True), st.sampled_from(TYPED)), max_size=4))
def test_after_any_edits_it_agrees_with_a_fresh_parse(edits):
    text = SOURCE
    for rng, typed in edits:
        at = rng.choice([rng.randrange(len(text)), text.find("\nop "), text.find("{{")])
        text = text[:at] + typed + text[at + rng.choice([0, 0, 9]) :]
        assert whole(reparse(text, "s.swarm")) == whole(parse(text, "s.swarm"))
