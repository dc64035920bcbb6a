"""Infers type parameters from the edges that arrive."""

from collections import defaultdict
from collections.abc import Iterator

from swarmlang.compiler.expansion import Expansion
from swarmlang.compiler.types import Variable, substitute, variables_in
from swarmlang.ir.types import Type
from swarmlang.semantics.fitting import fits, same


def infer(graph: Expansion) -> dict[Variable, Type]:
    """Infers type variables from the edges that arrive. Those left out take their defaults."""
    arrivals = _arrivals(graph)
    needs = {
        variable: [v for source, _, _ in found for v in variables_in(source)]
        for variable, found in arrivals.items()
    }
    order = list(_needed_first(needs))
    solved: dict[Variable, Type] = {}
    # Variables that wait on each other first get a turn with what is known. Whatever is still
    # open after that reads the defaults of its sources.
    for use_defaults in (False, False, True):
        for variable in order:
            if variable in solved:
                continue
            candidates = [
                candidate
                for source, port, others in arrivals[variable]
                if use_defaults
                or all(v in solved or v not in arrivals for v in variables_in(source))
                if not any(same(substitute(source, solved), other) for other in others)
                for candidate in _match(port, substitute(source, solved), variable)
            ]
            if candidates:
                widest = (c for c in candidates if all(fits(other, c) for other in candidates))
                solved[variable] = next(widest, candidates[0])
    return solved


def _needed_first(needs: dict[Variable, list[Variable]]) -> Iterator[Variable]:
    """Yields each variable after those that it needs, as far as cycles allow.

    graphlib refuses cycles, and networkx is slow to import.
    """
    unseen = dict(needs)
    for start in needs:
        path = [(start, iter(unseen.pop(start)))] if start in unseen else []
        while path:
            if (needed := next((v for v in path[-1][1] if v in unseen), None)) is None:
                yield path.pop()[0]
            else:
                path.append((needed, iter(unseen.pop(needed))))


def _arrivals(graph: Expansion) -> dict[Variable, list[tuple[Type, Type, list[Type]]]]:
    """Lists the edges that bear on each variable.

    Each is the type that arrives, the port's type, and those of the ports with no variable.
    """
    arrivals: dict[Variable, list[tuple[Type, Type, list[Type]]]] = defaultdict(list)
    fixed: set[Variable] = set()  # where a fixed edge arrives, potential ones have no say
    for link in sorted(graph.links, key=lambda link: link.potential):
        sources = None
        for target in link.targets:
            if not graph.nodes[target].types:
                continue
            sources = sources or dict.fromkeys(
                graph.nodes[s].signature.result for s in link.sources
            )
            ports = [
                p.type for p in graph.nodes[target].signature.ports if link.port in (None, p.name)
            ]
            plain = [port for port in ports if not variables_in(port)]
            for port in ports:
                for variable in variables_in(port):
                    if not link.potential:
                        fixed.add(variable)
                    elif variable in fixed:
                        continue
                    arrivals[variable] += [(source, port, plain) for source in sources]
    return dict(arrivals)


def _match(pattern: Type, value: Type, variable: Variable) -> Iterator[Type]:
    """What `variable` must be for `value` to fit `pattern`."""
    if pattern == variable:
        yield value
    elif pattern.kind == "optional":
        yield from _match(pattern.inner, value.present, variable)
    elif pattern.kind == "list" == value.kind:
        yield from _match(pattern.inner, value.inner, variable)
    elif (
        pattern.kind == "record"
        and (fields := dict(value.fields)).keys() == dict(pattern.fields).keys()
    ):
        for name, field in pattern.fields:
            yield from _match(field, fields[name], variable)
