"""Sets of nodes as the bits of an int, so that a million edges are a thousand objects."""

from collections.abc import Iterable, Iterator


def mask_of(nodes: Iterable[int]) -> int:
    mask = 0
    for node in nodes:
        mask |= 1 << node
    return mask


def members(mask: int) -> Iterator[int]:
    """The nodes of a set, in rising order."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class GrowingDag:
    """A DAG that takes edges one source at a time, and knows which would close a cycle."""

    def __init__(self, parents: Iterable[int]) -> None:
        self._parents = list(parents)

    def upstream(self, node: int) -> int:
        """The node and its ancestors: an edge from it to any of these would close a cycle."""
        parents = self._parents
        seen, pending = 1 << node, parents[node]
        while pending:
            lowest = pending & -pending
            seen |= lowest
            pending = (pending | parents[lowest.bit_length() - 1]) & ~seen
        return seen

    def connect(self, source: int, targets: Iterable[int]) -> None:
        bit = 1 << source
        for target in targets:
            self._parents[target] |= bit
