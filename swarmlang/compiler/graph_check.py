"""Runs the checks that need a whole graph: ports, cycles, and what can reach the output."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError

from swarmlang.compiler.expansion import Expansion, NodeDraft
from swarmlang.compiler.findings import Findings
from swarmlang.compiler.links import LinkDraft
from swarmlang.diagnostics import Span, listing
from swarmlang.ir.graph import Swarm
from swarmlang.semantics.fitting import ports_for
from swarmlang.semantics.wiring import Fan, Wiring, fixed_edges, mask_of, members

MAX_EDGES = 5_000_000


class Usage:
    """Collects the nodes and arrows that are of no use, over all the shapes of a swarm.

    One that some option uses is fine, as `panel ~> panel` is where `panel` has one member or three.
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.has_shapes = False
        """Whether the swarm has more shapes than one."""
        self._empty_arrows: dict[Span, str | None] = {}
        self._idle_nodes: dict[tuple[Span, str, str], dict[str, bool]] = defaultdict(dict)

    def note_arrow(self, span: Span, why_empty: str | None) -> None:
        if self._empty_arrows.setdefault(span, why_empty) and why_empty is None:
            self._empty_arrows[span] = None

    def note_node(self, node: NodeDraft, is_idle: bool, problem: str, hint: str) -> None:
        known = self._idle_nodes[node.span, problem, hint]
        known[node.name] = is_idle and known.get(node.name, True)

    def report(self) -> None:
        for span, why in self._empty_arrows.items():
            if why:
                self._findings.error(span, "this leaves no potential edge", why)
        for (span, problem, hint), known in self._idle_nodes.items():
            if names := [name for name, is_idle in known.items() if is_idle]:
                self._findings.warn(span, f"{listing(names, 3)} {problem}", hint)


class GraphCheck:
    """Checks one graph. Given a `usage`, it leaves that to report what is of no use."""

    def __init__(
        self, swarm: Swarm, graph: Expansion, output_span: Span, usage: Usage | None = None
    ) -> None:
        self.swarm, self.graph, self.output_span = swarm, graph, output_span
        self.findings = graph.findings
        self._usage, self._reports = usage or Usage(graph.findings), usage is None

    def run(self, since: int) -> None:
        """Runs the checks. `since` is the count of failures before this graph was expanded.

        After a failure the graph has parts missing, so what can feed or reach a node isn't checked.
        """
        edges = 0
        for link in self.graph.links:
            if (edges := edges + len(link.sources) * len(link.targets)) > MAX_EDGES:
                self.findings.error(
                    link.span, f"this graph is past the limit of {MAX_EDGES:,} edges"
                )
                return
            self._check_ports(link)
        if (wiring := wire(self.swarm, self.graph)) is None:
            return
        has_edges = self._check_potential(wiring)
        fans: dict[int, list[Fan]] = defaultdict(list)
        for fan in wiring.fixed + wiring.potential:
            fans[fan.source].append(fan)
        complete = self.findings.failures == since and (has_edges or self._usage.has_shapes)
        self._check_output_count(wiring.order, fans)
        if complete:
            self._check_fed(wiring.order, fans)
            self._check_reach(wiring.order, fans)
        if self._reports:
            self._usage.report()

    def _name(self, node: int) -> str:
        return self.swarm.nodes[node].name

    def _one_per_op(self, nodes: Iterable[int]) -> list[int]:
        return list({self.swarm.nodes[node].op: node for node in reversed([*nodes])}.values())[::-1]

    def _check_ports(self, link: LinkDraft) -> None:
        swarm = self.swarm
        sources = {swarm.op(node).result: node for node in self._one_per_op(link.sources)[::-1]}
        for result, source in sources.items():
            for target in self._one_per_op(link.targets):
                ports = swarm.op(target).ports
                fitting = ports_for(result, ports, link.port)
                a, b = self._name(source), self._name(target)
                if len(fitting) > 1:
                    message = f"`{a}` gives {result}, which fits several ports of `{b}`"
                    hint = f"name one of {listing(fitting)}, as in `{b}.{fitting[0]}`"
                    return self.findings.error(link.span, message, hint)
                if not (fitting or link.potential or (link.when and not link.port)):
                    offered = [f"{p.name}: {p.type}" for p in ports if link.port in (None, p.name)]
                    hint = f"it takes {listing(offered)}"
                    if not offered:
                        hint = (
                            f"give `{swarm.op(target).name}` a port, "
                            f"such as `gather notes: {result}`"
                        )
                    message = f"`{a}` gives {result}, which fits no port of `{b}`"
                    return self.findings.error(link.span, message, hint)
        return None

    def _check_potential(self, wiring: Wiring) -> bool:
        """Notes the `~>` that leave no edge, and returns whether there is none."""
        links = self.graph.links
        alive = {links[fan.link].span for fan in wiring.potential}
        for link in links:
            if link.potential:
                why = None if link.span in alive else self._why_none(link)
                self._usage.note_arrow(link.span, why)
        return all(link.span in alive for link in links if link.potential)

    def _why_none(self, link: LinkDraft) -> str:
        swarm = self.swarm
        sources, targets = self._one_per_op(link.sources), self._one_per_op(link.targets)
        if any(
            ports_for(swarm.op(s).result, swarm.op(t).ports, link.port)
            for s in sources
            for t in targets
        ):
            return (
                "each pair is a node with itself, is an edge already, or goes against a fixed edge"
            )
        a, b = sources[0], targets[0]
        return (
            f"`{self._name(a)}` gives {swarm.op(a).result}, which fits no port of `{self._name(b)}`"
        )

    def _each_ports(self) -> dict[str | None, int]:
        """For each name of an `each` port, the nodes that have one."""
        having: dict[str | None, int] = defaultdict(int)
        for node in range(len(self.swarm.nodes)):
            for port in self.swarm.op(node).ports:
                if port.mode == "each":
                    having[port.name] |= 1 << node
        return having

    def _check_output_count(self, order: list[int], fans: dict[int, list[Fan]]) -> None:
        swarm, each = self.swarm, self._each_ports()
        several = mask_of(n for n in order if swarm.op(n).many or swarm.op(n).samples > 1)
        once: dict[str | None, int] = defaultdict(int)
        for fan in (fan for node in order for fan in fans[node]):
            several |= once[fan.port] & fan.targets & each[fan.port]
            once[fan.port] |= fan.targets
        pending = list(members(several))
        while pending:
            for fan in fans[pending.pop()]:
                pending += members(new := fan.targets & each[fan.port] & ~several)
                several |= new
        if several >> swarm.output & 1 and not swarm.output_many:
            name = self._name(swarm.output)
            hint = f"write `output many {name}` for a list, or send them to a node that picks one"
            self.findings.error(self.output_span, f"`{name}` can emit several values", hint)

    def _check_fed(self, order: list[int], fans: dict[int, list[Fan]]) -> None:
        """Finds the nodes with an `each` port that nothing can fill, which can never run."""
        swarm, each = self.swarm, self._each_ports()
        fed: dict[str | None, int] = defaultdict(int)
        everything, live = mask_of(order), 0

        def unfed(node: int) -> list[str]:
            ports = swarm.op(node).ports
            return [p.name for p in ports if p.mode == "each" and not fed[p.name] >> node & 1]

        pending = [node for node in order if not unfed(node)]
        while pending:
            if not live >> (node := pending.pop()) & 1:
                live |= 1 << node
                for fan in fans[node]:
                    new = fan.targets & ~fed[fan.port] & each[fan.port]
                    fed[fan.port] |= fan.targets
                    pending += [target for target in members(new) if not unfed(target)]
        output, op = swarm.output, swarm.op(swarm.output)
        ports = [port.name for port in op.ports]
        starved = ports and not op.calls_model and not any(fed[p] >> output & 1 for p in ports)
        if unfed(output) or starved:
            name, port = self._name(output), (unfed(output) or ports)[0]
            hint = f"its port `{port}` needs an edge from a node that runs, as in `a -> {name}`"
            self.findings.error(self.output_span, f"nothing can feed the output `{name}`", hint)
            return
        self._warn(
            members(everything & ~live), "can never run", "nothing fills an `each` port of it"
        )

    def _check_reach(self, order: list[int], fans: dict[int, list[Fan]]) -> None:
        reach, before = 1 << self.swarm.output, 0
        while reach != before:
            before = reach
            for node in reversed(order):
                if any(fan.targets & reach for fan in fans[node]):
                    reach |= 1 << node
        hint = "only nodes that lead to the output run; add an edge, or remove it"
        self._warn(members(mask_of(order) & ~reach), "can never reach the output", hint)

    def _warn(self, nodes: Iterable[int], problem: str, hint: str) -> None:
        idle = set(nodes)
        for index, node in enumerate(self.graph.nodes):
            self._usage.note_node(node, index in idle, problem, hint)


def wire(swarm: Swarm, graph: Expansion) -> Wiring | None:
    """Builds the swarm's wiring. Where it has cycles, reports each and returns None."""
    try:
        return Wiring(swarm)
    except CycleError:
        _report_cycles(swarm, graph)
        return None


def _report_cycles(swarm: Swarm, graph: Expansion) -> None:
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
