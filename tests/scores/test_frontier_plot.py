"""The frontier of a cascade job, in the report and in JSON."""

import base64
import re

import pytest

from tests.examples.copies import copy_example


@pytest.mark.slow
def test_a_frontier_has_plain_ticks_and_no_name_twice(project):
    copy_example(project, "cascade")
    # Matplotlib labels minor ticks only where the costs span about one power of ten.
    source = project.read("panel.swarm").replace(
        "[tiny, small, medium, large, legacy]", "[tiny, small, medium]"
    )
    project.write(
        "panel.swarm", source.replace("input = 0.8, output = 3", "input = 0.45, output = 0.9")
    )
    found = project.ok("optimize panel.swarm --json --report r.html").json
    names = [point["name"] for point in found["frontier"]]
    assert len(set(names)) == len(names) and any(name.endswith(" (2)") for name in names)
    plot = re.search(r'alt="The frontier" src="[^,]*,([^"]*)"', project.read("r.html"))[1]
    axis = base64.b64decode(plot).decode().split('id="matplotlib.axis_1"')[1].split("axis_2")[0]
    *ticks, _ = re.findall(r"(?s)<text[^>]*>(.*?)</text>", axis)
    assert len(ticks) > 2 and all(re.fullmatch(r"0\.0*[125]", tick) for tick in ticks)
