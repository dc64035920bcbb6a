"""A folder with a spec in it, and the `swarm` command run there."""

import json
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

import swarmlang
from swarmlang.cli.main import swarm

ROOT = Path(__file__).parents[2]
KEY = "sk-test-0123456789"
MODEL = 'model m = openai("gpt-4o-mini")\n'


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def failed_with(self, *phrases, code=1):
        """Asserts one clear message."""
        assert self.code == code, self.err
        assert "Traceback" not in self.err and "a bug in swarmlang" not in self.err, self.err
        assert self.err.lower().count("error: ") >= 1, self.err
        for phrase in phrases:
            assert phrase in self.err


class Project:
    """The working folder is this one, and the spec is `s.swarm`."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def read(self, name):
        return (self.folder / name).read_text("utf-8")

    def lines(self, name):
        return [json.loads(line) for line in self.read(name).splitlines()]

    def rows(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def spec(self, source, model=MODEL):
        """Writes the spec, with a model at its end so that line numbers stay as written."""
        return self.write("s.swarm", textwrap.dedent(source).lstrip("\n") + "\n" + model)

    def load(self, source=None, **options):
        if source is not None:
            self.spec(source)
        return swarmlang.load("s.swarm", **options)

    def swarm(self, command, stdin=None):
        result = CliRunner().invoke(swarm, shlex.split(command), stdin, catch_exceptions=False)
        return Finished(result.exit_code, result.stdout, result.stderr)

    def ok(self, command, stdin=None):
        finished = self.swarm(command, stdin)
        assert finished.code == 0, finished.err
        return finished

    def start(self, command, **options):
        """The command as a process of its own."""
        arguments = [sys.executable, "-m", "swarmlang", *shlex.split(command)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(arguments, text=True, **(pipes | options))
