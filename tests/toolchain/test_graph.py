"""`swarm graph`: its DOT is read back by Graphviz, and its SVG by an XML parser."""

import json
import re
from xml.etree import ElementTree

import pygraphviz
import pytest

from swarmlang.report.graph import svg as graph_svg
from tests.support.panel import PANEL, play, section, write_panel

TEAMS = """
op Say(hint: text) { gather heard: text
  prompt = "{{ hint }} {{ heard }}" }

agent Pair() {
  first = Say(HINT)
  second = Say("again")
  first -> second
  output second
}

swarm Teams {
  pairs = [Pair() for n in range(2)]
  judge = Say("judge")
  pairs -> judge
  output judge
}
"""


def read_dot(project, flags=""):
    return pygraphviz.AGraph(string=project.ok(f"graph s.swarm {flags}").out)


def texts(svg):
    return ["".join(e.itertext()) for e in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def crowd(project, agents):
    write_panel(project, source=PANEL.replace("in roles]", f"in roles * {agents // 5}]"))


def test_agents_are_clusters_and_fixed_edges_are_solid(project, monkeypatch):
    project.spec(TEAMS.replace("HINT", '"begin"'))
    graph = read_dot(project)
    assert [sorted(cluster.nodes()) for cluster in graph.subgraphs()] == [
        ["pairs[0].first", "pairs[0].second"],
        ["pairs[1].first", "pairs[1].second"],
    ]
    assert len(graph.edges()) == 4 and not any(edge.attr["style"] for edge in graph.edges())
    assert project.load().graph(format="mermaid").count("subgraph") == 2

    monkeypatch.setenv("PATH", "")  # no Graphviz of the system's can be found
    assert project.ok("graph s.swarm -o g.svg").err == ""
    assert {"pairs[0]", "first", "Say(begin)", "judge"} <= set(texts(project.read("g.svg")))


@pytest.mark.slow
def test_the_picture_agrees_with_the_lock_file(project, server):
    server.answer = play
    write_panel(project, "stages = [edges(steps = 20)]", rows=40)
    before = read_dot(project)
    assert {edge.attr["style"] for edge in before.edges()} == {"dashed"}
    assert sum(1 + (edge.attr["dir"] == "both") for edge in before.edges()) == 25
    project.ok("optimize s.swarm")

    graph, lines = read_dot(project), section(project)["edges"]
    drawn = {f"{edge[0]} -> {edge[1]}": edge.attr for edge in graph.edges()}
    drawn |= {f"{e[1]} -> {e[0]}": e.attr for e in graph.edges() if e.attr["dir"] == "both"}
    assert drawn.keys() == {line["edge"] for line in lines}
    for line in lines:
        looks = drawn[line["edge"]]
        assert (looks["style"] != "dashed") == line["kept"]
        assert float(looks["label"]) == pytest.approx(line["probability"], abs=0.0051)
    by_chance = sorted(drawn.values(), key=lambda looks: float(looks["label"]))
    assert float(by_chance[0]["penwidth"]) < float(by_chance[-1]["penwidth"])
    pruned = {node for node in graph.nodes() if node.attr["class"] == "pruned"}
    assert "agents[1]" in pruned and "vote" not in pruned

    mermaid = project.ok("graph s.swarm --format mermaid").out
    assert mermaid.count(":::pruned") == len(pruned)
    assert mermaid.count(" -->") == sum(line["kept"] for line in lines)
    assert read_dot(project, "--no-lock").string() == before.string()

    project.ok("compile s.swarm -o s.json")
    compiled = pygraphviz.AGraph(string=project.ok("graph s.json").out)
    assert {node for node in compiled.nodes() if node.attr["class"] == "pruned"} == pruned

    project.write("s.swarm", project.read("s.swarm").replace("Question", "Riddle"))
    project.swarm("graph s.swarm").failed_with("stale", "--no-lock")


@pytest.mark.parametrize("hint", ['a"b\\N\\', "<b>&amp;</i>", "`x` #1; | é漢", "$x^$ \t %%"])
def test_text_stays_text(project, hint):
    project.spec(TEAMS.replace("HINT", json.dumps(hint, ensure_ascii=False)))
    spec, shown = project.load(), f"Say({hint})".replace("\t", " ")
    assert shown.split() in [text.split() for text in texts(spec.graph(format="svg"))]
    label = re.search(r'n0\("first<br/>([^"<>`|]*)"\)', spec.graph(format="mermaid"))[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == shown


@pytest.mark.slow
@pytest.mark.parametrize("agents", [100, 1000])
def test_a_crowd_is_a_heat_map(project, agents):
    crowd(project, agents)
    project.ok("graph s.swarm -o g.svg")
    svg = project.read("g.svg")
    assert "<image" in svg and len(svg) < 1_000_000
    assert f"{agents:,} of {agents**2:,} potential edges" in svg
    names = {text for text in texts(svg) if text.startswith("agents[")}
    assert len(names) == 100 if agents == 100 else 20 < len(names) < 100


def test_text_formats_say_what_they_leave_out(project):
    crowd(project, 100)
    mermaid = project.ok("graph s.swarm --format mermaid").out
    assert mermaid.count("-.->") == 100 and "least likely 9,900 unused edges" in mermaid
    crowd(project, 600)
    project.swarm("graph s.swarm -o g.mmd").failed_with("600 edges", "500", ".svg")


def test_a_layout_that_fails_gives_a_heat_map_unless_a_drawing_was_asked_for(project, monkeypatch):
    write_panel(project)
    monkeypatch.setattr(graph_svg, "LAYOUT_SECONDS", 0)
    project.swarm("graph s.swarm -o g.svg --view drawing").failed_with("no layout", "heatmap")
    assert "into vote" in texts(project.load().graph("g.svg"))


@pytest.mark.parametrize(
    "flags", ["-o g.png", "-o s.swarm --format dot", "-o g.dot --view heatmap"]
)
def test_wrong_usage_writes_nothing(project, flags):
    spec = project.spec(TEAMS.replace("HINT", '"begin"')).read_text()
    project.swarm(f"graph s.swarm {flags}").failed_with(code=2)
    assert [path.read_text() for path in project.folder.iterdir()] == [spec]
