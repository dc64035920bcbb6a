"""Gives the agents that were dropped the demonstrations that their kept peers learned.

Edges are learned before prompts, so without this a dropped agent would always be compared,
untaught, with taught ones.
"""

from collections import defaultdict

from swarmlang.ir.overlay import Overlay, Tuning
from swarmlang.optimize.study import Search


def lent(search: Search, kept: Overlay) -> dict[str, Tuning]:
    """The tunings of `kept`, and more. Peers are nodes of one op with one type of reply."""
    swarm, names = search.swarm, search.runner.names
    live, tunings = search.wiring.graph(kept.edges), dict(kept.tunings)
    peers, private = defaultdict(list), search.evaluator.privacy.nodes
    for node in range(len(names)):
        if (op := swarm.op(node)).calls_model and op.tune and node not in private:
            peers[op.name, op.prompt, op.reply_type, tuple(tool.name for tool in op.tools)].append(
                node
            )
    for nodes in peers.values():
        learned = [tunings[names[node]].demonstrations for node in nodes if names[node] in tunings]
        if learned := list(filter(None, learned)):
            for turn, node in enumerate(node for node in nodes if node not in live):
                tunings[names[node]] = Tuning(demonstrations=learned[turn % len(learned)])
    return tunings
