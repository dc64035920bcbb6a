"""Reads a table with one edge on each line."""

import csv
import io
import unicodedata
from collections.abc import Iterator

import networkx as nx

from swarmlang.diagnostics import DataError, suggest
from swarmlang.simulate.flatten import Graph

_SEPARATORS = "\t;,|"
_HEADINGS = {
    **dict.fromkeys(("source", "from", "parent", "src", "prerequisite"), "source"),
    **dict.fromkeys(("target", "to", "child", "dst", "step"), "target"),
    "cost": "cost",
    "value": "value",
}
_LAYOUT = "name the columns on the first line: `source,target` and, if wanted, `cost,value`"


def read_edge_list(text: str, source: str) -> Graph:
    """A line's cost and value are its target's. A line with no source declares a root."""
    graph: Graph = nx.DiGraph()
    header: list[str] = []
    columns: list[str | None] = []
    targets: set[str] = set()
    for line, cells in _rows(text, source):
        place = f"{source}, line {line}"
        if not columns:
            columns = [_HEADINGS.get(cell.lower()) for cell in cells]
            if columns.count("source") == columns.count("target") == 1:
                header = cells
                continue
            if any(columns):
                raise DataError(f"{place}: this looks like a header, but lacks a column", _LAYOUT)
            columns = ["source", "target"]
        if [cell.lower() for cell in cells] == [cell.lower() for cell in header]:
            continue  # files joined end to end
        if len(cells) > len(columns) or (not header and len(cells) < 2):
            raise DataError(f"{place}: expected {len(columns)} cells, found {len(cells)}", _LAYOUT)
        if not header and {_HEADINGS.get(cell.lower()) for cell in cells} == {"source", "target"}:
            raise DataError(f"{place}: the header comes after other lines", _LAYOUT)
        targets.add(_add(graph, dict(zip(columns, cells, strict=False)), place))
    if not header and len(graph) > 2:
        _refuse_unknown_header(graph, source)
    _refuse_misspellings(graph, targets, source)
    return graph


def _refuse_unknown_header(graph: Graph, source: str) -> None:
    """Column names that we don't know would pass for an edge that touches no other."""
    first = list(graph)[:2]
    if graph.has_edge(*reversed(first)) and all(graph.degree[name] == 1 for name in first):
        raise DataError(f"{source}: can't tell whether the first line is a header", _LAYOUT)


def _refuse_misspellings(graph: Graph, targets: set[str], source: str) -> None:
    """A name that is spelt two ways would pass for two steps."""
    declares_roots = any(not graph.pred[name] for name in targets)
    spellings: dict[str, str] = {}
    for name in graph:
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := spellings.setdefault(folded, name)) != name:
            raise DataError(
                f"{source}: `{other}` and `{name}` look like one step spelt two ways",
                "spell them the same, or give them clearly different names",
            )
        if declares_roots and name not in targets:
            raise DataError(
                f"{source}: `{name}` is a source and never a target; if it is a root, give it a "
                "line with an empty source",
                suggest(name, targets, "steps"),
            )


def _add(graph: Graph, row: dict[str | None, str], place: str) -> str:
    """Add a line's edge and figures, and return its target."""
    parent, child = row.get("source"), row.get("target")
    if not child:
        raise DataError(f"{place} has no target", "for a step with no parent leave out the source")
    graph.add_node(child)
    if parent:
        graph.add_edge(parent, child)
    for key in ("cost", "value"):
        if cell := row.get(key):
            earlier = graph.nodes[child].setdefault(key, cell)
            if earlier != cell:
                raise DataError(
                    f"{place}: the {key} of `{child}` is {cell} here and {earlier} further up",
                    "costs and values belong to steps, not edges: a line gives its target's",
                )
    return child


def _rows(text: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each line that is neither blank nor a `#` comment."""
    lines = ["\n" if line.lstrip().startswith("#") else line for line in io.StringIO(text)]
    first = next((line for line in lines if line.strip()), "")
    separator = max(_SEPARATORS, key=first.count)
    if separator not in first:
        separator, lines = " ", [line.strip().removesuffix(" {}") for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise DataError(f"{source}, line {reader.line_num}: {error}") from None
