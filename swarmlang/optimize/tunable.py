"""Which nodes' prompts the optimizer may change, and so copy into the lock file."""

from swarmlang.ir.overlay import Overlay
from swarmlang.optimize.search import Search
from swarmlang.semantics.reading import reads, templates_of
from swarmlang.semantics.wiring import Graph, in_order


def tunable_nodes(search: Search, overlay: Overlay) -> list[int]:
    """The nodes that run, call a model, allow tuning, and see nothing private."""
    graph, swarm = search.wiring.graph(overlay.edges), search.swarm
    nodes = [node for node in sorted(graph) if swarm.op(node).calls_model and swarm.op(node).tune]
    private = seeing_private(search, graph)
    if hidden := [swarm.nodes[node].name for node in nodes if node in private]:
        search.progress.note(
            f"prompts that see a private input are left alone: {', '.join(hidden[:5])}"
        )
    return [node for node in nodes if node not in private]


def seeing_private(search: Search, graph: Graph) -> set[int]:
    """A node may repeat what it saw, so whatever reads its values sees it too."""
    swarm = search.swarm
    public = {f"input.{column.name}" for column in swarm.inputs if not column.private}
    seeing: set[int] = set()
    if len(public) == len(swarm.inputs):
        return seeing
    for node in in_order(graph):
        python = search.runner.workers[node].python
        read = {name for template in templates_of(swarm.op(node)) for name in reads(template)}
        if (
            any(name.partition(".")[0] == "input" for name in read - public)
            or (python and "input" in python.takes)
            or any(feed.port and feed.source in seeing for feed in graph[node])
        ):
            seeing.add(node)
    return seeing
