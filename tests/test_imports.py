"""No modules import each other in a circle, however the imports are written.

`lint-imports` checks the floors, but sees neither the standard library nor imports by name.
"""

import ast
from functools import cache

import networkx as nx
import pytest

from tests.support.project import ROOT

PACKAGES = {"swarmlang": "swarmlang", "stdlib": "swarmlang.stdlib", "grammar": "swarmlang.grammar"}
IMPORTERS = ("import_module", "__import__", "require")


@cache
def statements_and_calls(source):
    kinds = ast.Import | ast.ImportFrom | ast.Call
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]


def read_sources():
    """Each module's source, by its name as a file: a package is `name.__init__`."""
    sources = {}
    for folder, package in PACKAGES.items():
        for file in (ROOT / folder).rglob("*.py"):
            parts = file.relative_to(ROOT / folder).with_suffix("").parts
            sources[".".join([package, *parts])] = file.read_text("utf-8")
    return sources


def imports_of(module, sources):
    """Yields the modules that one imports: at its top, in functions, for types, or by name."""
    for node in statements_and_calls(sources[module]):
        if isinstance(node, ast.Import):
            yield from (module_named(alias.name, sources) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = module.split(".")[: -node.level] if node.level else []
            origin = ".".join(filter(None, [*above, node.module]))
            yield from (home_of(origin, alias.name, sources) for alias in node.names)
        elif getattr(node.func, "attr", getattr(node.func, "id", None)) in IMPORTERS:
            match node.args:
                case [ast.Constant(name), *_] if not name.startswith("."):
                    yield module_named(name, sources)
                case [ast.JoinedStr([ast.Constant(start), *_]), *_] if not start.startswith("."):
                    yield from (m for m in sources if m.startswith(start) and m != module)
                case _ if module != "swarmlang.extras":  # `require`, whose callers are read
                    pytest.fail(f"{module}: can't tell what `{ast.unparse(node)}` imports")


def module_named(name, sources):
    return next((module for module in (name, f"{name}.__init__") if module in sources), None)


def home_of(origin, name, sources):
    """Finds the module that `from origin import name` needs. `swarmlang` only passes names on."""
    if origin == "swarmlang":
        for node in statements_and_calls(sources["swarmlang.__init__"]):
            if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
                return module_named(node.module, sources)
    return module_named(f"{origin}.{name}", sources) or module_named(origin, sources)


def circles(sources):
    """Returns each set of modules that all depend on each other."""
    edges = [(name, other) for name in sources for other in imports_of(name, sources) if other]
    graph = nx.DiGraph(edges)
    return [sorted(found) for found in nx.strongly_connected_components(graph) if len(found) > 1]


def test_there_is_no_circle_of_imports():
    assert circles(read_sources()) == []


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("syntax.tree", "from swarmlang.syntax import parser"),
        ("syntax.tree", "if TYPE_CHECKING:\n    from swarmlang.syntax.parser import Parsed"),
        ("syntax.tree", "def later():\n    import swarmlang.syntax.parser"),
        ("syntax.tree", "importlib.import_module('swarmlang.syntax.parser')"),
        ("stdlib.excerpts", "from . import web"),
        # These close a circle through an import by name that is already there.
        ("cli.jobs", "from swarmlang.cli.main import COMMANDS"),
        ("serve.app", "from swarmlang.serve import serve"),
        ("api.loading", "import swarmlang"),
        ("api.loading", "from swarmlang import load"),
        ("stdlib.score", "from swarmlang import usercode"),
    ],
)
def test_a_circle_is_found(module, line):
    sources = read_sources()
    sources[f"swarmlang.{module}"] += line
    assert any(f"swarmlang.{module}" in circle for circle in circles(sources))


def test_an_import_whose_name_cannot_be_read_is_refused():
    with pytest.raises(pytest.fail.Exception, match="can't tell"):
        circles({"swarmlang.a": "import_module(name)"})
