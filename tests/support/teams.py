"""A spec with a team, whose tasks and worker are data that a test writes."""

import json

SPEC = """
    import std.work
    op First -> many work.Task { value = {{ input.tasks }} }
    op Step -> work.Done { each job: work.Job
      %s }
    swarm Job { input tasks: list[work.Task]
      first = First()
      team = work.Team(Step(), %s)
      first -> team
      output many team }
"""
BY_MODEL = 'prompt = "{{ job }}"'
# A model that says that each task took as many seconds as its `about`.
TIMED = """
    import json
    from swarmlang import Provider, Reply

    class Timed(Provider):
        async def complete(self, request):
            seconds = float(json.loads(request.messages[-1].text)["task"]["about"])
            text = json.dumps({"result": self.spec.name, "score": None, "spawn": []})
            return Reply(text, input_tokens=10, output_tokens=10, seconds=seconds)
"""


def task(name, *after, about=""):
    return {"id": name, "about": about, "after": list(after)}


def done(result="ok", score=None, spawn=()):
    return {"result": result, "score": score, "spawn": list(spawn)}


def with_model(project, server, work, settings="agents = 4", **options):
    """`work` takes a job, and gives what the model replies."""

    def answer(call):
        reply = work(json.loads(call.prompt))
        return json.dumps(reply) if isinstance(reply, dict) else reply

    server.answer = answer
    return project.load(SPEC % (BY_MODEL, settings), **options)


def with_python(project, code, settings="agents = 4", **options):
    """`code` defines `step`, and may use `task`, `done`, `asyncio` and `random`."""
    head = "import asyncio, random\nfrom tests.support.teams import done, task\n"
    project.write("w.py", code)
    project.write("w.py", head + project.read("w.py"))
    return project.load(SPEC % ('python = "w.py:step"', settings), **options)


def ids(result):
    return [finished["id"] for finished in result.output]


def asked(server):
    return [json.loads(call.prompt)["task"]["id"] for call in server.calls]
