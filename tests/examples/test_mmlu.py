"""Against a mock whose honest agents are always right unless they hear a majority that is not."""

import csv
import hashlib
import json
import re
import runpy
import tarfile
from statistics import mode

import pytest

import swarmlang
from tests.examples.copies import copy_example


@pytest.fixture(autouse=True)
def _mmlu(project, server):
    copy_example(project, "mmlu")
    files = project.folder.glob("sample/*/*.csv")
    truth = {row[0]: row[5] for file in files for row in csv.reader(file.read_text().splitlines())}

    def answer(call):
        if "Rate from 0 to 100" in call.system:
            return "50"
        right = truth[call.prompt.split("\n")[0].removeprefix("question: ")]
        letter = mode(re.findall(r"answered:? ([A-D])", call.prompt)[::-1] or [right])
        if "mislead" in call.system:
            letter = "A" if right != "A" else "B"
        return (
            json.dumps({"argument": "Because.", "answer": letter})
            if "debate" in call.system
            else letter
        )

    server.answer = answer


@pytest.mark.parametrize("search", ["edges(steps = 60)", "reinforce(steps = 30, lr = 0.4)"])
def test_the_optimizer_shuts_out_the_liars(project, search):
    flags = f"--swarm Adversarial --set k=2 --set 'search={search}'"
    test = project.ok(f"optimize mmlu.swarm {flags} --json").json["test"]
    assert test["single"]["score"] == test["optimized"]["score"] == 1 > test["start"]["score"]
    assert project.ok(f"eval mmlu.swarm {flags} --json").json["score"] == 1


def test_k_of_each_give_the_papers_count_of_potential_edges(project):
    for k, edges in [(1, 4), (3, 36), (5, 100), (7, 196)]:
        wiring = swarmlang.load("mmlu.swarm", swarm="Adversarial", set={"k": k}).loaded.wiring
        assert sum(fan.targets.bit_count() for fan in wiring.potential) == edges


def test_random_and_full_graphs_are_misled(project):
    command = "eval baselines.swarm --swarm Random --sample 5 --json"
    drawn, full = (project.ok(f"{command} --set density={p}").json for p in (0.5, 1))
    assert (drawn["score"], full["score"]) == pytest.approx((0.3, 0.5))
    assert drawn["calls_per_row"] < full["calls_per_row"] == 6


def test_a_tree_and_a_direct_answer_join_one_swarm(project, server):
    scored = project.ok("eval mmlu.swarm --swarm Mixed --json").json
    decisions = [call for call in server.calls if "Several answers" in call.system]
    assert scored["score"] == 1 and len(decisions) == 12
    assert all("Answer 2:" in call.prompt and "Answer 3:" not in call.prompt for call in decisions)
    project.ok("optimize mmlu.swarm --swarm Mixed --set 'search=reinforce(steps = 2)'")
    edges = json.loads(project.read("mmlu.swarm.lock"))["swarms"]["Mixed"]["edges"]
    assert "team[1] -> team[0].answer" in [line["edge"] for line in edges]


def test_seven_roles_vote(project, server):
    scored = project.ok("eval mmlu.swarm --swarm Roles --set search=paper --json").json
    assert (scored["score"], scored["calls_per_row"]) == (1, 7)
    assert len({call.system for call in server.calls}) == 7


def test_the_cost_table_shows_pruning_mend_the_debate(project, capsys):
    runpy.run_path("costs.py")["main"](["k=1"])
    lines = capsys.readouterr().out.splitlines()[2:]
    table = {cells[0]: cells[1:] for cells in (line.strip("| ").split(" | ") for line in lines)}
    assert table["Debate"][0] == "none" and int(table["Adversarial"][0]) > 0
    calls = {name: int(cells[1]) for name, cells in table.items()}
    assert calls == {"Debate": 12 * 3 * 2, "Pruned": 12 * 3, "Adversarial": 12}
    assert [cells[-1][:4] for cells in table.values()] == ["0.00", "1.00", "1.00"]


def test_the_download_is_checked_and_keeps_only_what_is_needed(project):
    with tarfile.open("data.tar", "w") as tar:
        for folder in ("dev", "val"):
            tar.add(f"sample/{folder}", f"data/{folder}")
        tar.add("sample/val", "data/test")
    archive, download = project.folder / "data.tar", runpy.run_path("download.py")["download"]
    with pytest.raises(ValueError, match="has the sha256"):
        download(archive.as_uri(), "0" * 64, project.folder / "data")
    assert not (project.folder / "data").exists()
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert download(archive.as_uri(), sha256, project.folder / "data") == 2
    flags = "--swarm Debate --set folder=data --set questions=2 --json"
    assert project.ok(f"eval baselines.swarm {flags}").json["calls"] == 2 * 18
