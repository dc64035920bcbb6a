"""Visits the syntax tree without knowing its kinds of node."""

from collections.abc import Iterator
from typing import Any

from swarmlang.diagnostics import Span
from swarmlang.syntax import tree


def children(node: Any) -> Iterator[tree.Syntax]:
    """The nodes directly inside a node, or inside a list of them."""
    for part in vars(node).values() if isinstance(node, tree.Syntax) else node:
        if isinstance(part, tree.Syntax):
            yield part
        elif type(part) in (list, tuple):
            yield from children(part)


def walk(root: Any) -> Iterator[tree.Syntax]:
    """Every node inside `root`, parents first. It takes no stack, since `a + b + ...` is deep."""
    pending = [*children(root)][::-1]
    while pending:
        yield (node := pending.pop())
        pending += [*children(node)][::-1]


def meaning(declarations: list[tree.Declaration]) -> list[Any]:
    """A file without its places: equal for two texts that differ only in layout."""
    found: list[Any] = []
    padded: set[tree.Syntax] = set()
    for node in walk(declarations):
        if isinstance(node, tree.Code):
            padded.add(node.body)
        found.append(type(node))
        if isinstance(node, tree.String):
            found.append(node.value.strip() if node in padded else node.value)
        else:
            parts = [v for v in vars(node).values() if not isinstance(v, Span | tree.Syntax)]
            found += [len(part) if isinstance(part, list) else part for part in parts]
    return found
