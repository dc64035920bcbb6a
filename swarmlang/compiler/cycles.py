"""Reports the cycles of a graph's fixed edges."""

from graphlib import CycleError

from swarmlang.compiler.expansion import Expansion
from swarmlang.ir.graph import Swarm
from swarmlang.semantics.wiring import Wiring, fixed_edges


def wire(swarm: Swarm, graph: Expansion) -> Wiring | None:
    """The swarm's edges, or None after an error for each of its cycles."""
    try:
        return Wiring(swarm)
    except CycleError:
        _report(swarm, graph)
        return None


def _report(swarm: Swarm, graph: Expansion) -> None:
    import networkx as nx  # a fifth of a command's start-up, which a sound spec is spared

    links = fixed_edges(swarm)
    edges: nx.DiGraph[int] = nx.DiGraph(list(links))
    for component in nx.strongly_connected_components(edges):
        start = min((node for node in component if node >= 0), default=-1)
        if len(component) > 1 or edges.has_edge(start, start):
            cycle = nx.find_cycle(edges.subgraph(component), start)
            names = [swarm.nodes[edge[0]].name for edge in cycle if edge[0] >= 0]
            shown = names if len(names) <= 12 else [*names[:6], "...", *names[-5:]]
            graph.findings.error(
                graph.links[max(links[edge[:2]] for edge in cycle)].span,
                f"these edges form a cycle: {' -> '.join([*shown, names[0]])}",
                "a swarm is a DAG; to repeat steps, make several and join them in a `for` loop",
            )
