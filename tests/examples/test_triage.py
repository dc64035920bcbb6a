import csv

from tests.examples.copies import copy_example


def test_it_keeps_only_the_colleague_who_knows(project, server):
    copy_example(project, "triage")
    queues = dict(csv.reader(project.read("tickets.csv").splitlines()))
    server.answer = lambda call: (
        queues[call.prompt.split("\n")[0]] if "a support lead" in call.system else "billing"
    )
    ticket = "'ticket=My order is stuck at customs.'"
    assert project.ok(f"run triage.swarm {ticket}").out == "billing\n"
    optimized = project.ok("optimize triage.swarm --json").json["test"]["optimized"]
    assert (round(optimized["score"], 2), optimized["calls_per_row"]) == (0.99, 1)
    assert project.ok(f"run triage.swarm {ticket}").out == "delivery\n"
