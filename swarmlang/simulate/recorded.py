"""Reads a recorded DAG: node-link JSON, GraphML or an edge list."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from swarmlang.diagnostics import DataError
from swarmlang.simulate.edge_list import read_edge_list
from swarmlang.simulate.flatten import Graph

MAX_BYTES = 250_000_000
_NODE_LINK = 'expected {"nodes": [{"id": "a"}, …], "edges": [{"source": "a", "target": "b"}, …]}'
_OTHER_FORMATS = (".dot", ".gv", ".gml", ".gexf", ".jsonl", ".yaml", ".yml", ".xlsx", ".gz")
_DIRECTED = "each edge must run from a step to one that waits for it"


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
