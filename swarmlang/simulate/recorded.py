"""Reads a recorded DAG: node-link JSON, GraphML or an edge list."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from swarmlang.diagnostics import DataError, suggest
from swarmlang.simulate.flatten import Graph

MAX_BYTES = 250_000_000
_NODE_LINK = 'expected {"nodes": [{"id": "a"}, …], "edges": [{"source": "a", "target": "b"}, …]}'
_OTHER_FORMATS = (".dot", ".gv", ".gml", ".gexf", ".jsonl", ".yaml", ".yml", ".xlsx", ".gz")
_DIRECTED = "each edge must run from a step to one that waits for it"
_SEPARATORS = "\t;,|"
_HEADINGS = {
    **dict.fromkeys(("source", "from", "parent", "src", "prerequisite"), "source"),
    **dict.fromkeys(("target", "to", "child", "dst", "step"), "target"),
    "cost": "cost",
    "value": "value",
}
_LAYOUT = "name the columns on the first line: `source,target` and, if wanted, `cost,value`"


def read_graph(path: Path, source: str) -> Graph:
    """The format goes by the extension. `source` names the file in messages."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        hint = "save it as node-link JSON (.json), GraphML (.graphml) or an edge list (.csv)"
        raise DataError(f"{source} is in a format that can't be read here", hint)
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise DataError(f"{source} has {size:,} bytes, and the limit is {MAX_BYTES:,}")
        if suffix in (".graphml", ".xml"):
            return _read_graphml(path, source)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"can't read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        message = f"{source} is not UTF-8 text (byte {error.start + 1:,})"
        raise DataError(message, "save it as UTF-8") from None
    return _read_node_link(text, source) if suffix == ".json" else read_edge_list(text, source)


def _read_graphml(path: Path, source: str) -> Graph:
    try:
        graph = nx.read_graphml(path)
    except (ParseError, nx.NetworkXError, ValueError, LookupError) as error:
        raise DataError(f"{source} is not valid GraphML: {error}") from None
    if not graph.is_directed():
        raise DataError(f"{source} is undirected", f'{_DIRECTED}; set edgedefault="directed"')
    dag: Graph = nx.DiGraph(graph)
    defaults = graph.graph.get("node_default", {})
    for attributes in dag.nodes.values():
        attributes.update(defaults | attributes)
    return dag


def _read_node_link(text: str, source: str) -> Graph:
    # networkx's own reader turns a misspelt id into a new step without a word.
    try:
        data = json.loads(text, object_hook=lambda item: {k.lower(): v for k, v in item.items()})
    except (ValueError, RecursionError) as error:
        raise DataError(f"{source} is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise DataError(f"{source} is not a JSON object", _NODE_LINK)
    if data.get("directed") is False:
        raise DataError(f"{source} is undirected", f'{_DIRECTED}; set "directed" to true')
    key = "links" if "links" in data else "edges"
    if not isinstance(data.get(key), list) or not isinstance(data.get("nodes", []), list):
        raise DataError(f"{source} needs a list of `edges` and a list of `nodes`", _NODE_LINK)
    graph: Graph = nx.DiGraph()
    for index, node in enumerate(data.get("nodes", [])):
        name = _name(node, "id", f"{source}: nodes[{index}]")
        if name in graph:
            raise DataError(f"{source}: nodes[{index}] repeats the id `{name}`")
        graph.add_nodes_from([(name, node)])
    for index, edge in enumerate(data[key]):
        place = f"{source}: {key}[{index}]"
        parent, child = _name(edge, "source", place), _name(edge, "target", place)
        for name in (parent, child):
            if "nodes" in data and name not in graph:
                raise DataError(f"{place} names `{name}`, which is not the id of any node")
        graph.add_edges_from([(parent, child, edge)])
    return graph


def _name(item: Any, key: str, place: str) -> str:
    if not isinstance(item, dict) or item.get(key) is None:
        raise DataError(f"{place} has no `{key}`", _NODE_LINK)
    return str(item[key])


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
