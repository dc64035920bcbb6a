"""Parser tables are kept in the user's cache folder, and no command depends on it."""

import os
import shutil

import pytest

from tests.support.project import ROOT

CHECKED = ("1 file checked: 0 errors, 0 warnings\n", "")


@pytest.fixture
def cache(project, monkeypatch):
    project.spec('op Ask { prompt = "hi" }\nswarm S { a = Ask()\n output a }')
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    return project.folder / "cache/swarmlang"


def check(project):
    return project.start("check s.swarm").communicate()


def files_in(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def test_commands_that_start_together_leave_one_file_which_the_next_reuses(project, cache):
    processes = [project.start("check s.swarm") for _ in range(4)]
    assert [process.communicate() for process in processes] == [CHECKED] * 4
    written = files_in(cache)
    assert [file.suffix for file in written] == [".tables"]
    assert cache.stat().st_mode & 0o777 == 0o700
    assert check(project) == CHECKED
    assert files_in(cache) == written


def test_damaged_tables_are_written_anew(project, cache):
    check(project)
    [tables] = files_in(cache)
    half = tables.stat().st_size // 2
    os.truncate(tables, half)
    assert check(project) == CHECKED
    assert tables.stat().st_size > half


def test_each_install_and_each_grammar_has_its_own_tables(project, cache):
    check(project)
    for name in ("swarmlang", "grammar", "stdlib"):  # Python imports these, since it starts here
        shutil.copytree(ROOT / name, name)
    check(project)
    project.write("grammar/swarm.lark", project.read("grammar/swarm.lark") + "\n// edited\n")
    assert check(project) == CHECKED
    assert sorted(len(files_in(install)) for install in cache.iterdir()) == [1, 2]


def test_a_folder_that_others_can_write_is_not_used(project, cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    assert check(project) == CHECKED
    assert list(cache.iterdir()) == []


def test_a_command_works_where_the_folder_cannot_be_made(project, cache):
    project.write("cache", "a file is in the way")
    assert check(project) == CHECKED
