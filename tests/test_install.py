"""The built wheel works outside the checkout, and the README's commands work in their order."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.slow

SHIPPED = ("swarmlang", "stdlib", "grammar")
LITTER = shutil.ignore_patterns("__pycache__", "*.lock*", ".swarm")


def copy_source(folder):
    for name in SHIPPED:
        shutil.copytree(ROOT / name, folder / name, ignore=LITTER)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the wheel's files in it, as an installer would leave them."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    copy_source(source)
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


def test_an_editable_install_works_after_a_plain_one_was_used(project, monkeypatch):
    copy_source(project.folder)
    shutil.copytree(ROOT / "examples", "examples", ignore=LITTER)
    home = project.folder / ".venv"
    venv.create(home, symlinks=True)
    [site] = home.glob("lib/*/site-packages")
    # The dependencies, pip among them, are those of the environment that runs the tests.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / ".cache"))

    def run(program, arguments):
        command = [home / "bin" / program, *arguments.split()]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    install = "-m pip install --no-index --no-deps --no-build-isolation"
    run("python", f"{install} --ignore-installed .")
    before = set(site.rglob("*"))
    spec = "examples/quickstart/tickets.swarm"
    run("swarm", f"eval {spec} --backend simulate --report eval.html")
    run("swarm", "simulate examples/scaling/migration.swarm")
    run("swarm", "init new")
    assert set(site.rglob("*")) == before

    run("python", f"{install} -e .")
    assert not (site / "swarmlang").exists()
    assert run("swarm", f"check {spec}") == "1 file checked: 0 errors, 0 warnings\n"


def test_ci_runs_the_readmes_commands_in_their_order(project, monkeypatch):
    project.write(".ci/run", (ROOT / ".ci/run").read_bytes())
    readme = (ROOT / "README.md").read_text("utf-8")
    project.write("README.md", readme.replace("&& pytest", "&& pytest --edited").encode())
    for name in ("pip", "swarm", "ruff", "mypy", "lint-imports", "pytest"):
        project.write(f"bin/{name}", f'#!/bin/sh\necho {name} "$@" >> log\n').chmod(0o755)
    empty_environment = '#!/bin/sh\nmkdir "$3/bin" && touch "$3/bin/activate"\n'
    project.write("bin/python3", empty_environment).chmod(0o755)
    monkeypatch.setenv("PATH", str(project.folder / "bin"), prepend=os.pathsep)
    monkeypatch.delenv("CI", raising=False)
    subprocess.run(["bash", ".ci/run"], check=True)
    assert project.read("log").splitlines() == [
        "pip install -c constraints.txt .",
        "swarm optimize examples/quickstart/tickets.swarm",
        "pip install -c constraints.txt -e .[dev]",
        "ruff check .",
        "ruff format --check .",
        "mypy",
        "lint-imports",
        "pytest --edited -n auto",
    ]
