"""A git repository that no setting of the developer's reaches."""

import os
import subprocess

_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_SETTINGS = ["-c", "user.name=test", "-c", "user.email=test@example.org"]


class Repository:
    def __init__(self, folder):
        self.folder = folder
        self("init", "--initial-branch=main")

    def __call__(self, *arguments):
        variables = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")} | _ISOLATED
        command = ["git", *_SETTINGS, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self):
        self("add", "--all")
        self("commit", "--allow-empty", "--message=a change")
