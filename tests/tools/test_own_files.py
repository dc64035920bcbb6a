"""Text from a model or a request can name only the row's own files."""

import json

import pytest

from swarmlang import RunError
from tests.tools.scripts import asking, call_then_repeat, offered

READ = "op Read(doc: file) -> file { value = {{ doc }} }"
ELSEWHERE = ["other.txt", "../other.txt", "in/../other.txt", "{folder}/other.txt"]


@pytest.fixture
def files(project):
    project.write("other.txt", "not for this row")
    return [project.write("in/a.txt", "alpha"), project.write("in/b.png", b"\x89PNG")]


def test_a_tool_gets_the_file_that_the_model_names(project, server, files):
    server.answer = call_then_repeat(("Read", {"doc": "a.txt"}), ("Read", {"doc": "b.png"}))
    run = project.load(asking("[Read]", READ, inputs="input docs: list[file]")).run(docs=files)
    assert run.output == "alpha | [image: b.png]"
    schema = offered(server.calls[0])["Read"]["parameters"]["properties"]["doc"]
    assert schema["enum"] == ["a.txt", "b.png"]
    assert server.calls[1].prompt[1]["image_url"]["url"].startswith("data:image/png")


@pytest.mark.parametrize("name", ELSEWHERE)
@pytest.mark.parametrize("count", [0, 2])
def test_a_tool_gets_no_other_file(project, server, files, name, count):
    server.answer = call_then_repeat(("Read", {"doc": name.format(folder=project.folder)}))
    spec = project.load(asking("[Read]", READ, inputs="input docs: list[file]"))
    assert "is not one of this row's files" in spec.run(docs=files[:count]).output


def test_two_files_of_one_name_are_not_guessed_between(project, server, files):
    server.answer = call_then_repeat(("Read", {"doc": "a.txt"}))
    spec = project.load(asking("[Read]", READ, inputs="input docs: list[file]"))
    assert "several" in spec.run(docs=[files[0], project.write("a.txt", "twin")]).output


PICK = """
    op Pick -> file { prompt = "Which?"\n %s }
    op Show { each doc: file\n value = {{ doc | string }} }
    swarm S { input docs: list[file]\n pick = Pick()\n show = Show()\n pick -> show\n output show }
"""


def test_a_reply_chooses_among_the_rows_files(project, server, files):
    server.answer = lambda call: json.dumps(
        {"answer": ["other.txt", "b.png", "a.txt"][call.number]}
    )
    spec = project.load(PICK % 'require = {{ reply.suffix == ".txt" }}')
    assert spec.run(docs=files).output == "alpha"
    assert len(server.calls) == 3 and '"a.txt" | "b.png"' in server.calls[0].system


@pytest.mark.parametrize("conversion", ["", "value = {{ reply }}"])
def test_a_reply_names_no_other_file(project, server, files, conversion):
    server.answer = lambda call: "other.txt"
    with pytest.raises(RunError, match="not one of this row's files"):
        project.load(PICK % conversion).run(docs=[])


def test_a_text_input_names_no_other_file_and_the_spec_can(project, files):
    source = """
        op Path -> file { value = {{ "other.txt" }} }
        op Show(doc: file) { each fixed: file\n value = {{ doc ~ ", " ~ fixed }} }
        swarm S {
          input name: text
          input own: file
          path = Path()
          show = Show({{ input.name }})
          path -> show
          output show
        }
    """
    spec = project.load(source)
    assert spec.run(name="a.txt", own=files[0]).output == "alpha, not for this row"
    with pytest.raises(RunError, match="not one of this row's files"):
        spec.run(name="other.txt", own=files[0])
