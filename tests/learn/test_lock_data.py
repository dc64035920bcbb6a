"""The file beside the lock file."""

import zipfile
import zlib

import pytest

from tests.learn.intents import ALONE, GUESS, requests, spec
from tests.support.repository import Repository

DATA = "s.swarm.lock.data"


@pytest.fixture
def trained(project):
    project.rows("rows.jsonl", requests(60))
    project.spec(spec(ALONE))
    project.ok("optimize s.swarm")
    return project


def parts(project):
    with zipfile.ZipFile(project.folder / DATA) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_same_job_writes_the_same_files_and_the_lock_file_stays_short(trained):
    before = (trained.read("s.swarm.lock"), (trained.folder / DATA).read_bytes())
    assert len(before[0]) < 2500
    (trained.folder / "s.swarm.lock").unlink()
    (trained.folder / DATA).unlink()
    trained.ok("optimize s.swarm")
    assert (trained.read("s.swarm.lock"), (trained.folder / DATA).read_bytes()) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: None,
        lambda data: data[:-40],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
        lambda data: b"version https://git-lfs.github.com/spec/v1\n",
    ],
)
def test_a_damaged_file_is_an_error_and_optimize_mends_it(trained, damage):
    path = trained.folder / DATA
    path.write_bytes(data) if (data := damage(path.read_bytes())) else path.unlink()
    for command in ("run s.swarm text=parcel", "check s.swarm"):
        trained.swarm(command).failed_with(DATA)
    trained.ok("optimize s.swarm")
    assert trained.ok("run s.swarm text=parcel").out.strip() == "shipping"


def test_a_file_from_a_later_release_is_left_alone(trained):
    with zipfile.ZipFile(trained.folder / DATA, "w") as archive:
        archive.writestr("version", "2")
    trained.swarm("optimize s.swarm").failed_with("has version 2")
    assert parts(trained) == {"version": b"2"}


def test_each_swarm_keeps_its_part_and_old_parts_go(trained):
    other = spec(ALONE).partition("swarm S")[2].replace("optimize S", "optimize T")
    trained.spec(spec(ALONE) + "swarm T" + other.replace("rows.jsonl", "more.jsonl"))
    for seed in (1, 2):
        trained.rows("more.jsonl", requests(60, seed))
        trained.ok("optimize s.swarm --swarm T --no-lock")
        assert len(parts(trained)) == 3
    assert trained.ok("run s.swarm --swarm S text=parcel").out.strip() == "shipping"


def test_compiled_ir_needs_no_other_file(trained):
    trained.write("out/ir.json", trained.ok("compile s.swarm").out)
    (trained.folder / DATA).unlink()
    assert trained.ok("run out/ir.json text=parcel").out.strip() == "shipping"


def test_compare_runs_the_old_revision_on_its_own_weights(project):
    project.rows("test.jsonl", requests(40, seed=9))
    project.spec(spec(ALONE, 'test = "test.jsonl"'))
    project.rows("rows.jsonl", requests(60, vague=1))
    project.ok("optimize s.swarm")
    Repository(project.folder).commit()
    project.rows("rows.jsonl", requests(60))
    project.ok("optimize s.swarm")
    found = project.ok("compare s.swarm --against HEAD --json").json
    assert found["old"]["score"] < 0.7 and found["new"]["score"] == 1


def test_a_private_input_is_neither_read_nor_stored(project, server):
    server.answer = lambda call: call.shown[-1] if call.shown else "billing"
    rows = requests(80)
    project.rows("rows.jsonl", [row | {"secret": f"hush {row['intent']}"} for row in rows])
    body = GUESS + "ask = Ask()\nguess -> ask\noutput ask"
    source = spec(
        body, "stages = [demos(sets = 2)]", "gather hint: Intent", "input private secret: text"
    )
    project.spec(source.replace("{{ input.text }}", "{{ input.text }} {{ hint }}"))
    project.ok("optimize s.swarm")
    stored = [zlib.decompress(data) for name, data in parts(project).items() if name != "version"]
    assert len(stored) == 2 and not any(b"hush" in data for data in stored)
    found = project.ok('run s.swarm text="parcel courier" secret="invoice charge refund receipt"')
    assert found.out.strip() == "shipping" and "shipping" in server.calls[-1].prompt
