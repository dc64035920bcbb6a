"""`std.memory`."""

import sys

import pytest

import swarmlang

FILLER = "The office keeps the usual hours, and its staff answer letters in turn.\n\n" * 30


def searcher(project, settings, edges=""):
    return project.load(f"""
        import std.memory
        op Notes -> many any {{ value = {{{{ ["Parking is free", {{"locker": "B7"}}] }}}} }}
        swarm S {{
          input query: text
          {"notes = Notes()" if edges else ""}
          recall = memory.{"Recall" if edges else "Search"}({{{{ input.query }}}}, {settings})
          {edges}
          output recall
        }}
    """)


def test_the_best_passage_of_the_right_document_comes_first(project):
    project.write("terms.txt", f"{FILLER}Refunds are paid within 14 days.\n\n{FILLER}")
    project.write("boats.html", "<h1>Boats</h1><p>Tickets are paid for on board.</p>")
    spec = searcher(project, '["terms.txt", "boats.html"], passage_characters = 200')
    first, second = spec.run(query="refund paid").output
    assert first["source"] == "terms.txt" and "Refunds are paid within 14 days." in first["text"]
    assert len(first["text"]) <= 200
    assert second["source"] == "boats.html" and 0 < second["score"] < first["score"]
    assert len(spec.run(query="office").output) == 3
    for query in ("submarine", "the", ""):
        assert spec.run(query=query).output == []
    project.write("empty.txt", "")
    assert searcher(project, '["empty.txt"]').run(query="office").output == []


def test_a_vowel_sign_does_not_end_a_word(project):
    project.write("a.txt", "यह किताब है")
    spec = searcher(project, '["a.txt"], language = "hindi"')
    assert spec.run(query="किताबें").output and not spec.run(query="कुत्ता").output


def test_splitting_loses_no_text(project):
    text = "".join(f"word {'x' * (n % 40)}{'.' * (n % 2)} " for n in range(200))
    project.write("a.txt", text)
    found = searcher(project, '["a.txt"], top = 1000, passage_characters = 120').run(query="word")
    assert sorted(" ".join(p["text"] for p in found.output).split()) == sorted(text.split())


def test_a_changed_document_is_indexed_again(project):
    spec = searcher(project, '["a.txt"]')
    for boat in ("Tern", "Puffin"):
        project.write("a.txt", f"The boat is called {boat}.")
        assert boat in spec.run(query="boat").output[0]["text"]


def test_other_nodes_results_are_searched(project):
    spec = searcher(project, "top = 1", "notes -> recall")
    assert spec.run(query="parking").output[0]["text"] == "Parking is free"
    assert spec.run(query="Which locker?").output[0]["source"] == "note 2"


def test_each_row_of_an_earlier_run_is_a_passage(project):
    outputs = ["Zürich has trams", "東京には地下鉄がある", "Venice has boats"]
    project.rows("out.jsonl", [{"row": n, "output": text} for n, text in enumerate(outputs)])
    spec = searcher(project, '["out.jsonl"]')
    for query, wanted in zip(["zürich", "地下鉄", "boat"], outputs, strict=True):
        (found,) = spec.run(query=query).output
        assert [text for text in outputs if text in found["text"]] == [wanted]


def test_a_missing_extra_names_its_install_command(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "bm25s", None)
    searcher(project, "[]")
    project.swarm("run s.swarm query=boat").failed_with("`bm25s`", 'pip install ".[memory]"')


def test_an_unknown_language_lists_the_known(project):
    with pytest.raises(swarmlang.SetupError, match=r"`language` must be one of .*german"):
        searcher(project, '[], language = "de"').run(query="Boot")
