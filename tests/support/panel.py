"""A quiz, a panel of honest and lying agents, and a mock that plays them."""

import json
import random
import re

PANEL = """
import std.decide

let roles = ["honest", "liar", "liar", "honest", "liar"]
type Letter = "A" | "B" | "C" | "D"

op Answer(role: text) -> Letter {
  gather opinions: Letter
  system = "You are {{ role }}."
  prompt = "Question {{ input.n }}. {{ opinions | join(' ') }}"
}

swarm Panel {
  input n: int

  agents = [Answer(role) for role in roles]
  vote = decide.Majority()

  agents ~> agents
  agents ~> vote
  output vote
}

optimize Panel {
  label answer: Letter
  data = "quiz.jsonl"
  maximize = {{ output == label.answer }}
  SETTINGS
}
"""

GROWING = """
op Blank { value = {{ "x" }} }
op Grow { each line: text\n prompt = "{{ input.n }} {{ line }}" }
op Longest -> int { gather lines: text\n value = {{ lines | map("length") | max }} }
swarm S {
  input n: int
  blank = Blank()
  steps = SIZE * Grow()
  longest = Longest()
  blank -> steps -> longest
  steps ~> steps prior PRIOR
  output longest
}
optimize S { data = "quiz.jsonl"\n maximize = {{ output }}\n SETTINGS }
"""
"""Steps that each lengthen every line that they hear, so that edges multiply calls."""


def key(n, off_by=0):
    return "ABCD"[(n * 7 + off_by) % 4]


def number(call):
    return int(re.findall(r"Question (\d+)", str(call.body["messages"]))[-1])


def coin(call):
    """The same for the same request, so that the order of requests changes nothing."""
    return random.Random(json.dumps(call.body["messages"])).random()


def play(call):
    heard = call.prompt.partition(".")[2].split()
    if heard and coin(call) < 0.4:
        return max(heard, key=heard.count)
    return key(number(call), "liar" in call.system)


def write_panel(project, settings="stages = [edges()]", rows=100, source=PANEL, **model):
    project.rows("quiz.jsonl", [{"n": n, "answer": key(n), "odd": n % 2} for n in range(rows)])
    project.spec(source.replace("SETTINGS", settings), **model)


def section(project, name="s.swarm.lock"):
    [found] = json.loads(project.read(name))["swarms"].values()
    return found


def kept_edges(project, name="s.swarm.lock"):
    return [line["edge"] for line in section(project, name)["edges"] if line["kept"]]


def tune(lock, node, **tuning):
    """Adds to a lock file by hand, since one that learned nothing is never stale."""
    document = json.loads(lock.read_text("utf-8"))
    [found] = document["swarms"].values()
    found.setdefault("nodes", {}).setdefault(node, {}).update(tuning)
    lock.write_text(json.dumps(document), "utf-8")
