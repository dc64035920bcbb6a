import os
import subprocess
import sys

import pytest

import swarmlang
from tests.examples.copies import copy_example
from tests.support.serving import served
from tests.support.typist import hire


def test_the_application_needs_only_another_base_url(project, monkeypatch):
    pytest.importorskip("mcp")
    copy_example(project, "assistant")
    script = hire(project, monkeypatch)
    script.answer = lambda r: ["returns"] if r.draw.node == "topic" else ["Yes", ", you can."]
    spec = swarmlang.load("assistant.swarm", set={"llm": 'provider("typist.py:Typist", "t")'})
    with served(spec) as http:
        moved = os.environ | {"OPENAI_BASE_URL": f"{http.base_url}/v1", "OPENAI_API_KEY": "unused"}
        command, typed = [sys.executable, "app.py"], "Can I send it back?\nReally?\n"
        printed = subprocess.check_output(command, input=typed, env=moved, text=True)
    system, *turns = [message.text for message in script.requests[-1].messages]
    assert printed == "Yes, you can.\n" * 2 and "30 days" in system
    assert turns == ["Can I send it back?", "Yes, you can.", "Really?"]
