"""What a user reads or copies names only models that OpenAI goes on serving."""

import os
import re
from importlib import resources
from pathlib import Path
from typing import get_args

import pytest
from openai.types import ChatModel

from tests.support.project import ROOT

FOLDERS = ("benchmarks", "docs", "editors", "examples", "grammar", "stdlib", "swarmlang")
SUFFIXES = (".jinja", ".js", ".json", ".lua", ".md", ".py", ".svg", ".swarm", ".yaml", ".yml")
RECORDINGS = ("benchmarks/cost/recordings.py", "docs/benchmarks/cost.md")
"""These say which models made some recorded replies, and call none."""


def texts():
    files = [ROOT / "README.md"]
    for name in FOLDERS:
        for parent, folders, names in os.walk(ROOT / name):
            folders[:] = [name for name in folders if name not in ("node_modules", ".swarm")]
            files += [Path(parent, name) for name in names if name.endswith(SUFFIXES)]
    found = {str(file.relative_to(ROOT)): file.read_text("utf-8") for file in files}
    return {name: text for name, text in found.items() if name not in RECORDINGS}


TEXTS = texts()
DECLARATIONS = {
    found for text in TEXTS.values() for found in re.findall(r'openai\("gpt-[^)]*\)', text)
}


@pytest.fixture(scope="module")
def retired():
    """The `openai` package lists them in a docstring, which only its source has."""
    source = resources.files("openai.types.shared").joinpath("chat_model.py").read_text("utf-8")
    names = set(re.findall(r'"([\w.-]+)"', source.partition("Deprecated values:")[2]))
    assert names, "the `openai` package no longer lists its deprecated models here"
    return names


def named(text, models):
    """Matches ids as written, so a paper's "GPT-4 Turbo" is not one."""
    return models.intersection(re.findall(r"\w+(?:[.-]\w+)*", text))


def test_a_retired_model_is_found_in_a_spec_and_in_prose(retired):
    text = 'openai("gpt-4o-mini"), openai/gpt-4.1 or gpt-5. Not gpt-5.9-new, nor GPT-4 Turbo.'
    assert named(text, retired) == {"gpt-4o-mini", "gpt-4.1", "gpt-5"}


def test_no_file_names_a_retired_model(retired):
    assert "swarmlang/project/template/triage.swarm" in TEXTS
    assert {file: names for file, text in TEXTS.items() if (names := named(text, retired))} == {}


@pytest.mark.parametrize("declaration", sorted(DECLARATIONS))
def test_a_named_model_exists_has_a_price_and_is_sent_no_temperature(project, server, declaration):
    project.spec(
        'op Ask { prompt = "hi" }\nswarm S { a = Ask()\n output a }', f"model m = {declaration}"
    )
    assert project.ok("run s.swarm --max-usd 1 --json").json["usd"] > 0
    [call] = server.calls
    assert call.body["model"] in get_args(ChatModel)
    assert "temperature" not in call.body
