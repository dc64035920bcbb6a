import re
import shutil
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tests.support import teams
from tests.support.panel import tune
from tests.toolchain.editor import Editor

OPS = """\
type Review = { passed: bool, problem: text? }

# Strict by default.
op Check(tone: text = "strict") -> Review {
  about = "Finds faults in a draft."
  each draft: text
  prompt = "😀 Be {{ tone }} about {{ input.question }}:\\n{{ draft }}"
}

op Look(words: int = 3) {
  python = "look.py:look"
}
"""
MAIN = '''\
import std.decide
import "ops.swarm"

model small = simulated()
let k = 2

op Draft(role: text) {
  gather notes: text
  prompt = """
    You are {{ role }}. 😀\x0c\u2028 {{ input.question }}
    {% for note in notes %}
    {{ note | trim }}
    {% endfor %}
  """
}

op Mend {
  gather reviews: ops.Review
  prompt = "{% for review in reviews %}{{ review.problem }}{% endfor %}"
}

agent Pair(role: text) {
  first = Draft(role)
  second = Draft(role = role)
  first -> second.notes
  output second
}

swarm Answer {
  input question: text

  pairs = k * Pair("😀😀")
  vote = decide.Majority()
  check = ops.Check(tone = "kind")
  mend = Mend()

  pairs ~> vote
  for pair in pairs {
    pair.first -> check
  }
  vote -> check
  check -> mend when {{ not value.passed }}
  output mend
}
'''


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    editor = Editor(tmp_path_factory.mktemp("my projéct"))
    yield editor
    editor.quit()


@pytest.fixture
def editor(started):
    for name in [*started.texts]:
        started.close(name)
    shutil.rmtree(started.folder)
    started.folder.mkdir()
    (started.folder / "ops.swarm").write_text(OPS, "utf-8")
    (started.folder / "look.py").write_text("import os\n\n\ndef look(words): ...\n")
    assert started.type("main.swarm", MAIN) == []
    return started


def hover(editor, around, name="main.swarm"):
    found = editor.ask("hover", types.HoverParams, name, around)
    return found and found.contents.value


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_diagnostics_follow_the_buffer(editor, line_end):
    wrong = MAIN.replace("input.question", "input.qestion").replace('😀")', '😀") + nothing')
    found = editor.type("main.swarm", wrong.replace("\n", line_end))
    assert [editor.covered(editor.uri("main.swarm"), d.range) for d in found] == ["nothing"]
    [error] = editor.type("main.swarm", wrong.replace(" + nothing", "").replace("\n", line_end))
    assert editor.covered(editor.uri("main.swarm"), error.range) == "qestion"
    assert "did you mean `question`" in error.message
    assert editor.type("main.swarm", MAIN) == []


def test_an_unsaved_import_is_checked_through_its_importer(editor):
    [inside] = editor.type("ops.swarm", OPS.replace("input.question", "input.topic"))
    assert "no field `topic`" in inside.message
    [outside] = editor.diagnostics("main.swarm", lambda found: found.diagnostics)
    assert editor.covered(editor.uri("main.swarm"), outside.range) == '"ops.swarm"'
    assert outside.related_information[0].location.uri == editor.uri("ops.swarm")
    editor.close("ops.swarm")
    for name in ("main.swarm", "ops.swarm"):
        assert editor.diagnostics(name, lambda found: not found.diagnostics) == []


def test_a_teachers_recipe_is_an_expression_like_any_other(editor):
    block = 'optimize Answer {\n  label gold: text = Draft("expert", model = small)\n'
    assert editor.type("main.swarm", MAIN + block + "  maximize = {{ label.gold == '' }}\n}") == []
    assert 'label gold: text = Draft("expert", model = small)' in hover(editor, "label go^ld")
    assert "op Draft(role: text)" in hover(editor, 'Dra^ft("expert"')
    assert "model small = simulated()" in hover(editor, "model = sm^all)")


def test_a_buffer_with_no_file(editor):
    [error] = editor.type("untitled:Untitled-1", "let a = b")
    assert "unknown name `b`" in error.message


@pytest.mark.parametrize(
    ("around", "phrases"),
    [
        ("ops.Ch^eck", ['op Check(tone: text = "strict") -> Review', "Finds faults", "Strict by"]),
        ("decide.Maj^ority", ["gather votes: T", "The most common"]),
        ("= dec^ide.", ["Ways to turn several answers into one."]),
        ("^k * Pair", ["let k = 2"]),
        ("output ^mend", ["1 node, giving `text`", "op Mend"]),
        ("vote -> ch^eck", ["`{ passed: bool, problem: text? }`", "Finds faults"]),
        ("in pa^irs", ["4 nodes, giving `text`", "agent Pair(role: text)"]),
        ("model sm^all", ["model small = simulated()"]),
        ("review.pro^blem", ["problem: text?"]),
        ("for no^te in", ["note: text"]),
        ("in no^tes", ["notes: list[text]"]),
        ("value.^passed", ["passed: bool"]),
        ("pairs ~^> vote", ["`swarm optimize` learns"]),
        ("sim^ulated", ["accuracy"]),
    ],
)
def test_hover(editor, around, phrases):
    text = hover(editor, around)
    assert all(phrase in text for phrase in phrases), text


def test_labels_follow_their_file(editor):
    data = editor.folder / "a.csv"
    data.write_text("name,meaning\nb,the second\na,\n")
    source = 'let data = "a.csv"\ntype T = labels(data, "name", about = "meaning")\n'
    assert editor.type("labels.swarm", source) == []
    text = hover(editor, "type ^T", "labels.swarm")
    assert 'labels(data, "name", about = "meaning")' in text
    assert '| "a"\n| "b" about "the second"' in text
    assert 'let data = "a.csv"' in hover(editor, "labels(da^ta", "labels.swarm")
    data.write_text("title,meaning\nb,\n")
    change = types.FileEvent(data.as_uri(), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([change]))
    [error] = editor.diagnostics("labels.swarm", lambda found: found.diagnostics)
    assert "no column `name`" in error.message


def test_the_hover_of_a_fallback_lists_its_models(editor):
    source = 'model m = fallback(a, google("g"))\nmodel a = anthropic("c", rpm = 5)\n'
    assert editor.type("models.swarm", source) == []
    assert 'fallback(anthropic("c"), google("g"))' in hover(editor, "model ^m", "models.swarm")


def test_the_lock_file_shows_in_hovers_and_when_it_is_stale(editor, project):
    project.ok(f"init '{editor.folder}'")
    project.ok(f"optimize '{editor.folder}/triage.swarm'")
    lock = (editor.folder / "triage.swarm.simulated.lock").read_text()
    edges = re.findall(r'"edge": "(.*?)", "probability": ([\d.]+), "kept": (\w+)', lock)
    source = (editor.folder / "triage.swarm").read_text()
    assert editor.type("triage.swarm", source) == [] and len(edges) == 3
    for around in ("staff ^~> vote", "output ^vote"):
        text = hover(editor, around, "triage.swarm")
        for edge, probability, kept in edges:
            verdict = "kept" if kept == "true" else "dropped"
            assert f"`{edge}`: {float(probability):.2f}, {verdict}" in text
    tune(editor.folder / "triage.swarm.simulated.lock", "staff[0]", instruction="Be brief.")
    [stale] = editor.type("triage.swarm", source.replace("a courier", "a pilot"))
    assert "triage.swarm.simulated.lock:1: " in stale.message
    assert "node `staff[2]` changed" in stale.message
    assert editor.covered(editor.uri("triage.swarm"), stale.range) == "Triage"
    assert "Learned" not in hover(editor, "output ^vote", "triage.swarm")


@pytest.mark.parametrize(
    ("around", "file", "line"),
    [
        ("ops.^Check", "ops.swarm", "op Check("),
        ("ops.^Review", "ops.swarm", "type Review"),
        ("(to^ne =", "ops.swarm", "op Check("),
        ("decide.^Majority", "decide.swarm", "op Majority["),
        ("std.^decide", "decide.swarm", "# Ways to"),
        ('"ops^.swarm"', "ops.swarm", "type Review"),
        ("{{ ^role }}", "main.swarm", "op Draft("),
        ("Draft(role = ^role)", "main.swarm", "agent Pair("),
        ("input.^question", "main.swarm", "  input question"),
        ("pair.^first", "main.swarm", "  first ="),
        ("second.^notes", "main.swarm", "  gather notes"),
    ],
)
def test_go_to_definition(editor, around, file, line):
    [found] = editor.ask("definition", types.DefinitionParams, "main.swarm", around)
    assert Path(found.uri).name == file
    assert editor.text_of(found.uri).split("\n")[found.range.start.line].startswith(line)


def test_go_to_python(editor):
    editor.type("ops.swarm", OPS)
    [found] = editor.ask("definition", types.DefinitionParams, "ops.swarm", "look.py:l^ook")
    assert (found.uri, found.range.start.line) == (editor.uri("look.py"), 3)


@pytest.mark.parametrize(
    ("old", "typed", "offered", "absent"),
    [
        ("decide.Majority()", "decide.^", "Majority First", "Draft"),
        ("decide.Majority()", "Dr^", "Draft Pair k pairs range", "mend"),
        ('Check(tone = "kind")', "Check(^", "tone temperature", "role"),
        ("simulated()", "openai(te^)", "temperature base_url", "accuracy"),
        ("import std.decide", "import std.^", "decide web", "std.web"),
        ("let k = 2", "sw^", "swarm op", "k"),
        ("gather notes: text", "gather notes: ^", "text ops", "k Draft"),
        ("gather notes: text", "sys^", "system gather", "prompt"),
        ("vote -> check", "v^", "vote check output", "Draft"),
        ("pair.first -> check", "pair.^", "first second notes", "vote"),
        ("vote -> check", "vote -> check.^\n  mend ->", "draft", "tone"),
        ("{{ not value.passed }}", "{{ not value.^", "passed problem", "question"),
        ("{{ note | trim }}", "{{ no^", "note notes role input loop", "k reviews"),
        ("{{ note | trim }}", "{{ note | ^ }}", "trim upper", "note"),
        ("{{ note | trim }}", "{% if (input.^", "question", "role"),
        ('review.problem }}{% endfor %}"', "review.^", "passed problem", "review"),
        ("let k = 2", 'op New {\n  prompt = "{{ input.^ }}"\n}', "question", "role"),
        ("{{ note | trim }}", "plain wo^", "", "note"),
    ],
)
def test_completion_in_unfinished_code(editor, old, typed, offered, absent):
    text = MAIN.replace(old, typed)
    editor.type("main.swarm", text.replace("^", ""))
    items = editor.ask("completion", types.CompletionParams, "main.swarm", text)
    labels = {item.label.removesuffix(" = ") for item in items}
    assert labels >= {*offered.split()} and not labels & {*absent.split()}, labels


def renamed(editor, around, new, name="main.swarm"):
    changes = editor.ask("rename", types.RenameParams, name, around, new_name=new).changes
    return {Path(uri).name: editor.edited(uri, edits) for uri, edits in changes.items()}


@pytest.mark.parametrize(
    "around",
    [
        *("ops.^Check", "ops.^Review", "(^tone =", "input ^question", "op ^Draft", "let ^k"),
        *("second.^notes", "{{ ^note |", "pair.^first", "output ^mend", "for ^pair"),
    ],
)
def test_rename_reaches_every_use(editor, around):
    old = re.search(r"\^(\w+)", around)[1]
    files = {"main.swarm": MAIN, "ops.swarm": OPS}
    expected = {name: re.sub(rf"\b{old}\b", "né", text) for name, text in files.items()}
    assert files | renamed(editor, around, "né") == expected


def test_rename_tells_names_that_are_spelt_alike(editor):
    text = renamed(editor, "Draft(^role: text)", "part")["main.swarm"]
    assert "{{ part }}" in text and "Draft(part = role)" in text and "Pair(role: text)" in text
    text = renamed(editor, "= ^decide.", "d")["main.swarm"]
    assert text == MAIN.replace("std.decide", "std.decide as d").replace("decide.M", "d.M")


def test_rename_and_references_reach_importers_that_are_not_open(editor):
    (editor.folder / "sub").mkdir()
    (editor.folder / "sub/other.swarm").write_text('import "../ops.swarm" as o\nlet c = o.Check\n')
    editor.type("ops.swarm", OPS)
    changed = renamed(editor, "op ^Check", "Judge", "ops.swarm")
    assert len(changed) == 3 and "o.Judge" in changed["other.swarm"]
    context = types.ReferenceContext(include_declaration=False)
    found = editor.ask(
        "references", types.ReferenceParams, "ops.swarm", "op ^Check", context=context
    )
    assert sorted(Path(place.uri).name for place in found) == ["main.swarm", "other.swarm"]


@pytest.mark.parametrize(
    ("name", "around", "new", "reason"),
    [
        ("main.swarm", "decide.^Majority", "Most", "standard library"),
        ("main.swarm", "output ^mend", "two words", "is not a name"),
        ("main.swarm", "output ^mend", "vote", "given twice"),
        ("main.swarm", "{{ ^note |", "role", "hide another"),
        ("main.swarm", "value.^passed", "ok", "no record's field"),
        ("ops.swarm", "(^words", "count", "Python gets `words` by name"),
    ],
)
def test_a_rename_that_would_change_the_meaning_is_refused(editor, name, around, new, reason):
    editor.type("ops.swarm", OPS)
    with pytest.raises(JsonRpcException, match=reason):
        renamed(editor, around, new, name)


def test_rename_waits_for_errors_to_be_mended(editor):
    editor.type("main.swarm", MAIN.replace("first = Draft(role)", "first = Draft(role"))
    with pytest.raises(JsonRpcException, match=r"mend the error at main\.swarm"):
        renamed(editor, "op ^Draft", "Write")


def test_formatting(editor):
    def edits(text):
        editor.type("main.swarm", text)
        options = types.FormattingOptions(tab_size=8, insert_spaces=False)
        params = types.DocumentFormattingParams(editor.document("main.swarm"), options)
        return list(editor.wait(editor.client.text_document_formatting_async(params)))

    ugly = MAIN.replace(" = ", "=") + "#😀"
    assert editor.edited(editor.uri("main.swarm"), edits(ugly)) == MAIN + "\n#😀\n"
    assert edits(MAIN) == edits(ugly + "\nlet") == []


def test_every_request_is_answered_while_a_file_is_typed(editor):
    for end in range(1, len(MAIN), 23):
        editor.type("main.swarm", typed := MAIN[:end])
        editor.ask("hover", types.HoverParams, "main.swarm", editor.texts["main.swarm"] + "^")
        editor.ask(
            "completion", types.CompletionParams, "main.swarm", editor.texts["main.swarm"] + "^"
        )
    assert len(typed) > 500


CHOOSING = """\
model small = simulated()
let bar = choose(3, 5)
op Say { gather heard: text\n prompt = "{{ heard }}" }
swarm S {
  panel = choose(1, 3) * Say()
  last = Say()
  panel -> last when {{ value | length > bar }}
  output last
}
"""


def test_a_choice_shows_its_options_and_is_renamed_in_a_condition(editor):
    editor.type("main.swarm", CHOOSING)
    assert "`bar` is one of `3`, `5`." in hover(editor, "length > ^bar")
    assert "`panel` is one of `1`, `3`." in (text := hover(editor, "^panel ->"))
    assert "3 nodes" in text
    assert renamed(editor, "let ^bar", "least")["main.swarm"] == CHOOSING.replace("bar", "least")


def test_a_chat_and_its_statements_are_known(editor):
    source = """model m = simulated()
op Reply {
  history = {{ input.messages | rejectattr("role", "eq", "system") }}
  require = {{ reply != input.messages[-1].content }}
  require_message = "Not {{ reply }}"
}
swarm S {
  input messages: chat
  answer = Reply()
  output answer
}
"""
    assert editor.type("main.swarm", source) == []
    assert "messages: chat" in hover(editor, "{{ input.mess^ages |")
    assert "content: text" in hover(editor, "].con^tent")
    assert "reply: text" in hover(editor, "Not {{ re^ply")
    own = "type chat = list[{ role: text, content: text }]\n"
    assert editor.type("main.swarm", source + own) == []
    assert own.strip() in hover(editor, "messages: ch^at")


def test_the_editor_knows_a_team_and_its_worker(editor):
    source = teams.SPEC % (
        "value = {{ dict(result=job.task.about, score=none, spawn=[]) }}",
        "agents = 2",
    )
    assert editor.type("team.swarm", source) == []
    assert "op[{ job: Job, output: Done }]" in hover(editor, "work.^Team", "team.swarm")
    assert "text" in hover(editor, "job.task.^about", "team.swarm")
    [wrong] = editor.type("team.swarm", source.replace("job.task.about", "job.task.abuot"))
    assert "abuot" in wrong.message
