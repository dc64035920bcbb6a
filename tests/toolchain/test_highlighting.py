"""The TextMate grammar is held to the same cases by `npm test` in editors/vscode."""

import json
import re
from pathlib import Path

import pytest
from pygments.token import Comment, Error, Keyword, Name, String
from swarmlang.grammar.highlighting import SwarmLexer

from swarmlang.project.sources import specs_in
from swarmlang.syntax.formatter import comments_of
from tests.support.project import ROOT

CASES = json.loads(Path(__file__).with_name("colours.json").read_text())
KINDS = {
    "keyword": Keyword,
    "type": Keyword.Type,
    "name": Name,
    "comment": Comment,
    "string": String,
}


@pytest.mark.parametrize(("source", "word", "kind"), CASES)
def test_colours(source, word, kind):
    tokens = SwarmLexer().get_tokens(source)
    found = [type_ for type_, text in tokens if word in (text, text.strip('"\n'))]
    assert found and found[-1] in KINDS[kind]


def test_the_lexer_finds_the_comments_that_the_parser_does():
    for path in specs_in([ROOT / "stdlib", ROOT / "examples"]):
        source = path.read_text("utf-8") + "# the end\n"
        tokens = list(SwarmLexer().get_tokens(source))
        assert "".join(text for _, text in tokens) == source
        assert not [text for type_, text in tokens if type_ in Error]
        assert [text for type_, text in tokens if type_ in Comment] == comments_of(source)


def test_both_know_every_keyword_of_the_grammar():
    rules = (ROOT / "grammar/swarm.lark").read_text("utf-8")
    keywords = set(re.findall(r'"([a-z]+)"', rules))
    assert {"op", "when", "private"} <= keywords
    for name in ("highlighting.py", "swarm.tmLanguage.json"):
        patterns = (ROOT / "grammar" / name).read_text("utf-8")
        assert keywords <= set(re.findall(r"(?<=[(|+:])[a-z]+(?=[|)( \\])", patterns)), name
