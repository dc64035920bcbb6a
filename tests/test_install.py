"""The built wheel works outside the checkout, and the quickstart shows a real gain."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.project import ROOT

SHIPPED = ("swarmlang", "stdlib", "grammar")
LITTER = shutil.ignore_patterns("__pycache__", "*.lock", ".swarm")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the wheel's files in it, as an installer would leave them."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in SHIPPED:
        shutil.copytree(ROOT / name, source / name, ignore=LITTER)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def test_the_wheel_holds_every_module_and_data_file(installed):
    for name in SHIPPED:
        home = installed / "swarmlang" / name.removeprefix("swarmlang")
        files = [
            file
            for file in (ROOT / name).rglob("*")
            if file.is_file() and "__pycache__" not in file.parts
        ]
        assert [file for file in files if not (home / file.relative_to(ROOT / name)).exists()] == []


@pytest.mark.real_model
def test_the_quickstart_shows_a_real_gain_from_the_wheel(installed, project):
    shutil.copytree(ROOT / "examples/quickstart", "quickstart", ignore=LITTER)
    environment = os.environ | {"PYTHONPATH": str(installed)}

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments],
            env=environment,
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout

    assert python("-c", "import swarmlang.stdlib as s; print(s.__file__)").startswith(
        str(installed)
    )
    report = json.loads(
        python(
            "-m", "swarmlang", "optimize", "quickstart/tickets.swarm", "--json", "--max-calls=500"
        )
    )
    assert report["improved"] and report["held_out"] and not report["simulated"]


def test_python_that_starts_in_a_clone_finds_the_clones_grammar_and_library(project):
    for folder in ("swarmlang", "grammar", "stdlib"):
        shutil.copytree(ROOT / folder, folder)
    code = "import swarmlang.grammar as g, swarmlang.stdlib as s; print(g.__file__, s.__file__)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.count(str(project.folder)) == 2
