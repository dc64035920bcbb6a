"""A provider that types out scripted replies piece by piece, as a streaming model does."""

import asyncio
import threading

from swarmlang import Provider, Reply

MODEL = 'model m = provider("typist.py:Typist", "typist", retries = 2)\n'


class Script:
    """`answer` takes a request, and returns the steps of one try at it.

    A step is a piece of text, an exception to raise, a `threading.Event` to wait for, or the
    fields of the reply as a dict.
    """

    def __init__(self):
        self.answer = lambda request: ["o", "k"]
        self.requests, self.cancelled = [], threading.Event()

    def tries(self, *tries):
        """Plays these in turn, and the last from then on."""
        self.answer = lambda request: tries[min(len(self.requests), len(tries)) - 1]


class Typist(Provider):
    script = Script()

    async def complete(self, request):
        script, text, fields = self.script, "", {"input_tokens": 10, "output_tokens": 2}
        script.requests.append(request)
        try:
            for step in script.answer(request):
                if isinstance(step, Exception):
                    raise step
                if isinstance(step, dict):
                    fields |= step
                elif isinstance(step, str):
                    text += step
                    if request.on_text:
                        request.on_text(step)
                while isinstance(step, threading.Event) and not step.is_set():
                    await asyncio.sleep(0.002)
        except asyncio.CancelledError:
            script.cancelled.set()
            raise
        return Reply(text, **fields)


def hire(project, monkeypatch):
    """Makes the typist the model of the project's specs, and returns its script."""
    project.write("typist.py", "from tests.support.typist import Typist\n")
    write = project.spec
    monkeypatch.setattr(project, "spec", lambda source, model=MODEL: write(source, model))
    monkeypatch.setattr("swarmlang.runtime.calls.lane.FIRST_WAIT", 0.002)
    monkeypatch.setattr(Typist, "script", Script())
    return Typist.script
