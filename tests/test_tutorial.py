"""The tutorial, from its first line to its last, on the model that it names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from tests.support.project import ROOT

STEP = re.compile(r"(?ms)(?:Save this\s+as `([\w.]+)`:\n\n)?^```(sh|swarm|python)\n(.*?)^```")


def as_script(page):
    lines = ["set -e"]
    for name, language, code in STEP.findall(page):
        if language == "sh":
            lines.append(code)
        else:
            lines.append(f"{f'cat > {name}' if name else 'python'} <<'END'\n{code}END")
    return "\n".join(lines)


@pytest.mark.real_model
@pytest.mark.skipif(sys.platform == "win32", reason="its commands are for a POSIX shell")
def test_the_tutorial_does_what_it_says(project):
    shutil.copy(
        ROOT / "examples/quickstart/tickets.csv",
        project.write("examples/quickstart/tickets.csv", ""),
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = as_script((ROOT / "docs/tutorial.md").read_text("utf-8"))

    done = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert "The gain is real" in done.stdout and "\ncancelled 2\n" in done.stdout
    assert re.search(r"all rows +1\.000 .* 2\n", done.stdout)
    _, *rows = openpyxl.load_workbook("tutorial/sorted.xlsx").active.values
    assert len(rows) == 190 and sum(row[1] == row[2] for row in rows) > 120
