"""Makes the files in this folder that a release wrote: all but the specs and the Python.

They stand for files that users have, so they are not made again when a test fails. From the root
of the repository, with a checkout of the release (5f666eb) in RELEASE:

    python -m tests.jobs.released.make RELEASE
"""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import released
from tests.support.panel import key
from tests.support.project import Project
from tests.support.released import DATABASES, QUESTIONS, RELEASED, STEPS
from tests.support.server import ChatServer, completion, error

WRITTEN = "quiz.jsonl rows.jsonl team.swarm.lock coder.swarm.lock team.json out.jsonl trace.jsonl"


def make(release, project, server):
    def swarm(command, code=0):
        variables = os.environ | released.proxy_variables(server) | {"PYTHONPATH": str(release)}
        arguments = [sys.executable, "-m", "swarmlang", *shlex.split(command)]
        done = subprocess.run(arguments, cwd=project.folder, env=variables, stdout=subprocess.PIPE)
        assert done.returncode == code, command
        return done.stdout.decode().strip()

    project.rows("quiz.jsonl", [{"n": n, "answer": key(n)} for n in range(60)])
    server.answer = released.coder
    swarm("optimize coder.swarm")
    server.answer = released.team
    swarm("optimize team.swarm")
    swarm("compile team.swarm -o team.json")
    server.calls.clear()
    outputs = [swarm(f"run team.swarm n={n}") for n in QUESTIONS]
    seen = {"outputs": outputs, "requests": released.requests(server)}
    (RELEASED / "team.seen.json").write_text(json.dumps(seen) + "\n")
    shutil.rmtree(project.folder / ".swarm")

    server.answer = released.shop
    swarm("run shop.swarm --cache q=plain --trace trace.jsonl")
    swarm("run shop.swarm --cache q=capped --max-usd 1")
    swarm("run shop.swarm --cache 'q=double 21'")
    no_answers = {
        "refused": completion(None, refusal="I can't"),
        "flagged": error(403, "Your account was flagged"),
        "long": error(400, "This model's maximum context length is 8 tokens"),
    }
    server.answer = lambda call: no_answers[call.prompt]
    for q in no_answers:
        swarm(f"run shop.swarm --cache q={q}", code=1)

    # Rows 0 and 1 finish, 2 and 3 get one of their two replies, and 4 and 5 get none.
    def until_revoked(call):
        row, step = int(call.prompt.split()[-1]), call.prompt.split()[0]
        is_answered = row < (4 if step == "first" else 2)
        return f"old {row}" if is_answered else error(401, "the key was revoked")

    server.answer = until_revoked
    project.rows("rows.jsonl", [{"q": str(n)} for n in range(6)])
    swarm(f"{STEPS} --concurrency 1", code=1)

    for name in WRITTEN.split():
        shutil.copy(project.folder / name, RELEASED)
    for dump, name in DATABASES.items():
        with closing(sqlite3.connect(project.folder / name)) as database:
            pragmas = [
                f"PRAGMA {pragma} = {database.execute(f'PRAGMA {pragma}').fetchone()[0]};"
                for pragma in ("journal_mode", "user_version")
            ]
            text = "\n".join([*pragmas, *database.iterdump(), ""])
        # The cache names the files that Python ops opened.
        (RELEASED / dump).write_text(text.replace(str(project.folder.resolve()), "/project"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ChatServer() as server:
        for source in [*RELEASED.glob("*.swarm"), RELEASED / "ops.py"]:
            shutil.copy(source, folder)
        make(Path(sys.argv[1]).resolve(), Project(Path(folder)), server)
