"""The cascade example does what its README says."""

import re

from tests.examples.copies import copy_example


def test_its_commands_write_the_lock_file_that_it_shows(project):
    copy_example(project, "cascade")
    commands, shown = re.findall(r"(?s)```(?:sh|json)\n(.*?)```", project.read("README.md"))
    printed = [project.ok(line.removeprefix("swarm ")).out for line in commands.splitlines()]

    assert printed[1].startswith("Against the best single agent, panel[3] (large)")
    lock = [line.strip() for line in project.read("panel.swarm.simulated.lock").splitlines()]
    assert all(line.strip() in lock for line in shown.splitlines())
    cheap = project.ok("eval panel.swarm --json").json
    assert cheap["score"] > 0.93 and cheap["usd_per_row"] < 0.00015 / 4
