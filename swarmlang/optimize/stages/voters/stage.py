"""`voters()`: learns who is asked for a vote or a cascade, from one table of answers.

Voters that don't hear each other give the same answers under every rule. So it buys answers, and
not graphs: each one that is bought helps to score every rule.
"""

from dataclasses import dataclass, replace

from swarmlang.ir.graph import Swarm
from swarmlang.ir.target import VotersStage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.goal import is_about_cost
from swarmlang.optimize.study import Candidate, Stage, Study
from swarmlang.semantics.cascades import CASCADE, MAJORITY, may_run
from swarmlang.semantics.scores import figure_of
from swarmlang.semantics.wiring import Wiring, in_order, members

MOST_ROWS = 1000
MOST_VOTERS = 100
"""The time to fit the voters grows with the square of their number."""
LIKELY_SHARE = 0.4
"""About how much of the table is bought."""


@dataclass
class Voters(Stage):
    settings: VotersStage
    name = "voters"
    decides = True

    def applies(self, swarm: Swarm) -> bool:
        return bool(voting_nodes(Wiring(swarm)))

    def estimate(self, outline: Outline) -> Effort:
        rows: float = min(MOST_ROWS, outline.train_rows + outline.validation_rows)
        rows *= LIKELY_SHARE if figure_of(outline.target.score) == "mean" else 1
        return Effort(rows, turns=12, agents_left=1 if is_about_cost(outline.target) else 3)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        from swarmlang.optimize.stages.voters.survey import survey  # it imports numba

        found, nodes = current, voting_nodes(study.wiring)
        for done, node in enumerate(nodes):
            graph = study.wiring.graph(found.overlay.edges)
            if node not in may_run(study.swarm, graph, found.overlay.tunings, study.swarm.output):
                continue
            with study.budget.allow(study.budget.left.times(1 / (len(nodes) - done))):
                new = await survey(study, found, node, MOST_ROWS)
            if found is not current and new is not found and found.survey and new.survey:
                both = new.survey._replace(gain=found.survey.gain + new.survey.gain)
                name = f"{found.name}; {study.runner.names[node]}: {new.name}"
                new = replace(new, name=name, survey=both)
            found = new
        return [] if found is current else [found]


def voting_nodes(wiring: Wiring) -> list[int]:
    """The nodes whose voters can be learned, the nearest to the output first.

    They are the cascades, and a majority at the output of which every voter is optional and
    gives one value.
    """
    swarm, sources = wiring.swarm, dict[int, set[int]]()
    votes = {
        node
        for node in range(len(swarm.nodes))
        if (op := swarm.op(node)).tune
        and not any(argument.expression for argument in op.arguments)
        and (op.python == CASCADE or (op.python == MAJORITY and node == swarm.output))
    }
    unfit = set()
    for fan in (*wiring.fixed, *wiring.potential) if votes else ():
        for node in votes.intersection(members(fan.targets) if fan.port else ()):
            sources.setdefault(node, set()).add(fan.source)
            op, is_fixed = swarm.op(fan.source), not swarm.links[fan.link].potential
            gives_several = op.many or op.samples > 1 or any(p.mode == "each" for p in op.ports)
            if swarm.op(node).python == MAJORITY and (is_fixed or gives_several):
                unfit.add(node)
    fit = {node for node, found in sources.items() if 2 <= len(found) <= MOST_VOTERS} - unfit
    if len(fit) < 2:
        return list(fit)
    return [node for node in reversed(in_order(wiring.graph(wiring.start_edges()))) if node in fit]
