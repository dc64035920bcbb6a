"""The cascade example does what its README says."""

import json
import re

from tests.examples.copies import copy_example


def test_its_commands_write_a_lock_file_like_the_one_that_it_shows(project):
    copy_example(project, "cascade")
    commands, shown = re.findall(r"(?s)```(?:sh|json)\n(.*?)```", project.read("README.md"))
    printed = [project.ok(line.removeprefix("swarm ")).out for line in commands.splitlines()]

    assert printed[1].startswith("Against the best single agent, panel[3] (large)")
    # The last digits of a machine's arithmetic can steer the search, so the numbers may differ.
    lock = json.loads(project.read("panel.swarm.simulated.lock"))
    learned = lock["swarms"]["Panel"]["nodes"]["vote"]["arguments"]
    example = json.loads("{" + shown.strip(",\n") + "}")
    assert learned["by_confidence"] == example["by_confidence"]
    assert learned["waves"][0].keys() == example["waves"][0].keys()
    assert learned["waves"][0]["models"][0] in ("tiny", "small")
    cheap = project.ok("eval panel.swarm --json").json
    assert cheap["score"] > 0.93 and cheap["usd_per_row"] < 0.00015 / 4
