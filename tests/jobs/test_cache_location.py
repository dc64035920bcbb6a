"""A cache in another folder, and one that can only be read."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.jobs import ONE_STEP, PATIENCE, echo, write_rows


@pytest.fixture(autouse=True)
def _job(project, server, monkeypatch):
    monkeypatch.delenv("SWARM_CACHE_DIR", raising=False)
    server.answer = echo
    project.spec(ONE_STEP)
    write_rows(project, range(4))


@pytest.mark.parametrize("way", ["flag", "variable", "argument"])
def test_the_cache_can_be_moved(project, server, monkeypatch, tmp_path_factory, way):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "cache"
    with monkeypatch.context() as patch:
        if way == "variable":
            patch.setenv("SWARM_CACHE_DIR", str(elsewhere))
            project.ok("eval s.swarm")
        elif way == "flag":
            project.ok(f"eval s.swarm --cache-dir '{elsewhere}'")
        else:
            project.load(cache_dir=elsewhere).evaluate()

    assert sorted(path.name for path in project.folder.iterdir()) == ["rows.jsonl", "s.swarm"]
    report = project.ok(f"eval s.swarm --offline --json --cache-dir '{elsewhere}'").json
    assert (report["score"], len(server.calls)) == (1, 4)


@pytest.fixture
def read_only(project):
    """Fills the cache, makes the folder read-only, and gives a way to run `swarm` in it."""
    project.ok("eval s.swarm")
    python = [sys.executable]
    if os.geteuid() == 0:  # root writes anywhere, unless it gives that up
        if not shutil.which("setpriv"):
            pytest.skip("root needs `setpriv` to be bound by a folder's mode")
        python[:0] = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]

    def run(*arguments):
        command = [*python, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    modes = {path: path.stat().st_mode for path in [project.folder, *project.folder.rglob("*")]}
    try:
        for path, mode in modes.items():
            path.chmod(mode & ~0o222)
        if "PermissionError" not in run("-c", "open('probe', 'w')").stderr:
            pytest.skip("a folder can't be made read-only here")
        yield lambda command: run("-m", "swarmlang", *command.split())
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def test_eval_offline_works_in_a_read_only_folder(read_only):
    done = read_only("eval s.swarm --offline --json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["score"] == 1


def test_a_cache_that_cannot_be_written_is_named_before_any_call(read_only, server):
    done = read_only("eval s.swarm --seed 1")
    assert done.returncode == 1 and "cache" in done.stderr and "a bug" not in done.stderr
    assert len(server.calls) == 4
