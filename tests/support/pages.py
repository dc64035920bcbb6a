"""Runs a page of the docs as a shell script, from its first block of code to its last."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.project import ROOT

STEP = re.compile(r"(?ms)(?:Save this\s+as `([\w.]+)`:\n\n)?^```(sh|swarm|python)\n(.*?)^```")


def run_page(page):
    """What the page's commands print."""
    lines = ["set -e"]
    for name, language, code in STEP.findall((ROOT / page).read_text("utf-8")):
        if language == "sh":
            lines.append(code)
        else:
            lines.append(f"{f'cat > {name}' if name else 'python'} <<'END'\n{code}END")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command, environment = ["bash", "-c", "\n".join(lines)], os.environ | {"PATH": path}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
