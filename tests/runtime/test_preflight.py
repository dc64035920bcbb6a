"""What a later node or the score lacks stops the job before its first model is paid."""

import sys

import pytest

LATE = """
    import std.code
    import std.files
    import std.memory
    import std.reason
    import std.web
    op Ask {{ prompt = "{{{{ input.q }}}}" }}
    swarm S {{ input q: text
      ask = Ask()
      late = {}
      ask -> late when {{{{ true }}}}
      output late }}
"""


@pytest.mark.parametrize(
    ("recipe", "hidden", "phrase"),
    [
        ('code.Test(sandbox = "monty")', "pydantic_monty", "there is no sandbox"),
        ('reason.ReAct([code.Run(sandbox = "monty")], "t")', "pydantic_monty", "no sandbox"),
        ('code.Run("1", seconds = 0)', None, "`seconds` must be above 0"),
        ("web.SearchEach()", "ddgs", '".[web]"'),
        ('web.SearchEach(provider = "brave", api_key_env = "NOT_SET")', None, "NOT_SET"),
        ('web.SearchEach(provider = "searxng")', None, "needs its `url`"),
        ("web.SearchEach(count = 50)", None, "`count` must be"),
        ("web.FetchEach()", "trafilatura", '".[web]"'),
        ('web.FetchEach(allow = ["intranet"])', None, "`allow` takes networks"),
        ('files.Read("s.swarm")', "markitdown", '".[files]"'),
        ('files.Transcribe("s.swarm")', "soundfile", '".[files]"'),
        ("memory.SearchEach([])", "bm25s", '".[memory]"'),
        ('memory.SearchEach([], language = "de")', None, "`language` must be"),
        ('reason.ReAct([mcp("./no-such-program")], "t")', None, "can't use the MCP server"),
    ],
)
def test_a_later_node(project, server, monkeypatch, recipe, hidden, phrase):
    if hidden:
        monkeypatch.setitem(sys.modules, hidden, None)
    project.spec(LATE.format(recipe))
    project.swarm("run s.swarm q=a").failed_with(phrase)
    assert not server.calls


OWN = """
    op Ask { prompt = "{{ input.q }}" }
    op Judge(variable: text) -> bool { each answer: text
      python = "judge.py:judge" }
    swarm S { input q: text
      ask = Ask()
      output ask }
    optimize S { test = "rows.jsonl"
      maximize = Judge("JUDGE_KEY") }
"""
JUDGE = """
    import os
    from swarmlang import SetupError, needs

    async def has_key(variable):
        if variable not in os.environ:
            raise SetupError(f"{variable} is not set")

    @needs(has_key)
    def judge(answer):
        return True
"""


def test_a_users_own_score_unless_the_cache_has_everything(project, server, monkeypatch):
    project.spec(OWN)
    project.write("judge.py", JUDGE)
    project.rows("rows.jsonl", [{"q": "a"}])
    project.swarm("eval s.swarm").failed_with("`Judge`: JUDGE_KEY is not set")
    assert not server.calls
    monkeypatch.setenv("JUDGE_KEY", "set")
    project.ok("eval s.swarm")
    monkeypatch.delenv("JUDGE_KEY")
    assert project.ok("eval s.swarm --json").json["score"] == 1
