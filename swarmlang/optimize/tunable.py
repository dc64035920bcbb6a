"""Which nodes' prompts the optimizer may change, and so copy into the lock file."""

from swarmlang.ir.overlay import Overlay
from swarmlang.optimize.study import Search


def tunable_nodes(search: Search, overlay: Overlay) -> list[int]:
    """The nodes that run, call a model, allow tuning, and can carry nothing private."""
    graph, swarm = search.wiring.graph(overlay.edges), search.swarm
    nodes = [node for node in sorted(graph) if swarm.op(node).calls_model and swarm.op(node).tune]
    private = search.evaluator.privacy.nodes
    if hidden := [swarm.nodes[node].name for node in nodes if node in private]:
        search.progress.note(
            f"prompts that may see a private input are left alone: {', '.join(hidden[:5])}"
        )
    return [node for node in nodes if node not in private]
