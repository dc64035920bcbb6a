import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

WITH_SWARM = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.slow
def test_the_project_works_as_its_files_say(project, monkeypatch):
    printed = project.ok("init 'my swarm'").out
    assert "cd 'my swarm'" in printed
    monkeypatch.chdir(project.folder / "my swarm")
    workflow = Path(".github/workflows/swarm.yml").read_text()
    in_ci = re.findall(r"run: swarm (.*)", workflow)
    assert [command.split()[0] for command in in_ci] == ["check", "fmt", "eval"]
    told = re.findall(r"(?m)^ *swarm ([^#\n]*)", printed + Path("README.md").read_text())
    for command in [*in_ci, *dict.fromkeys(map(str.strip, told)), *in_ci]:
        assert "warning:" not in project.ok(command).err
    spec = Path("triage.swarm")
    spec.write_text(spec.read_text().replace("accuracy = 0.8", "accuracy = 0.1"))
    project.swarm(in_ci[-1]).failed_with("below --min-score")


def test_the_hooks_stop_a_bad_spec(project):
    project.ok("init .")
    hooks = re.findall(r"entry: swarm (.*)", project.read(".pre-commit-config.yaml"))
    project.write("ugly.swarm", "let a=1\n")
    project.write("wrong.swarm", "let a = b\n")
    for file, codes in {"triage": [0, 0], "ugly": [0, 1], "wrong": [1, 0]}.items():
        assert [project.swarm(f"{hook} {file}.swarm").code for hook in hooks] == codes


def test_it_never_overwrites(project):
    project.write("README.md", "mine")
    (project.folder / "tickets.csv").symlink_to("nowhere")
    project.swarm("init .").failed_with("already has `tickets.csv`, `README.md`")
    assert project.read("README.md") == "mine"
    assert len([*project.folder.iterdir()]) == 2


def test_it_leaves_no_half_of_a_project(project):
    project.write(".github", "a file where a folder must go")
    project.swarm("init .").failed_with("can't write .github/workflows/swarm.yml")
    assert [file.name for file in project.folder.iterdir()] == [".github"]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("words", "offers"),
    [("swarm fm", "fmt"), ("swarm fmt --ch", "--check"), ("swarm run --backend s", "simulate")],
)
def test_bash_completes(words, offers):
    script = f"""
        eval "$(_SWARM_COMPLETE=bash_source swarm)"
        COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}
        _swarm_completion swarm; echo "${{COMPREPLY[@]}}"
    """
    shell = subprocess.run(["bash", "-c", script], env=os.environ | WITH_SWARM, capture_output=True)
    assert shell.stdout.decode().strip() == offers, shell.stderr
