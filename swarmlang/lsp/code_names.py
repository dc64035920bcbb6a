"""Finds the names in templates and `{{ }}` expressions, with the compiler's own checker."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from jinja2 import nodes

from swarmlang.compiler.code_check import Checker, Variables, readable_fields
from swarmlang.compiler.code_parse import parse_code
from swarmlang.compiler.context import CodeScope, SemanticIndex
from swarmlang.compiler.types import resolve
from swarmlang.compiler.values import Module
from swarmlang.compiler.values import Scope as CompilerScope
from swarmlang.ir.types import ANY, Type, record
from swarmlang.lsp.names import completions_of
from swarmlang.lsp.symbols import (
    FAILURES,
    Completions,
    Scope,
    Symbol,
    Use,
    define,
    fields_of,
    header_of,
    ports_of,
)
from swarmlang.semantics.templates import environment
from swarmlang.syntax import tree
from swarmlang.syntax.tree import walk

_ROW = ("input", "label")
_FALLBACK_SCOPES = [CodeScope(dict.fromkeys(_ROW, ANY), None)]
"""For code that the compiler did not come to, such as a model's `truth`."""


def code_in(
    declaration: tree.Declaration, semantic_index: SemanticIndex
) -> Iterator[tuple[tree.String, bool]]:
    """Yields a declaration's templates and expressions, each with whether it is an expression."""
    bodies = set()
    for node in walk(declaration):
        if isinstance(node, tree.Code):
            bodies.add(node.body)
        elif isinstance(node, tree.String) and (
            node in bodies or node in semantic_index.code_scopes
        ):
            yield node, node in bodies


def type_of(symbol: Symbol) -> Type:
    """Returns the type of an input or a label."""
    assert isinstance(symbol.source, tree.Field)
    with suppress(*FAILURES):
        return resolve(symbol.source.type, CompilerScope(symbol.module))
    return ANY


class CodeNames:
    def __init__(
        self,
        module: Module,
        semantic_index: SemanticIndex,
        conditions: Mapping[tree.String, Scope] | None = None,
    ) -> None:
        self.module, self.semantic_index = module, semantic_index
        self.conditions = conditions or {}
        self.root = next(iter(semantic_index.modules.values()))
        self.blocks = [
            d for d in self.root.declarations if isinstance(d, tree.Swarm | tree.Optimize)
        ]

    def all(self) -> list[Use]:
        return [
            use
            for declaration in self.module.declarations
            for string, bare in code_in(declaration, self.semantic_index)
            for use in self.of(string, bare, declaration)
        ]

    def of(
        self, string: tree.String, bare: bool, around: tree.Declaration, text: str | None = None
    ) -> list[Use]:
        """Finds the names in `string`, or in a `text` that stands in its place."""
        written = string if text is None else tree.String(string.span, text, string.start)
        constants = self.conditions.get(string, {}).items()
        own = {name: symbol for name, symbol in constants if name not in ("value", "input")}
        if isinstance(around, tree.Op):
            symbols = [*header_of(around, self.module).values(), *ports_of(around, self.module)]
            own = {symbol.text: symbol for symbol in symbols}
        uses: dict[object, Use] = {}
        with suppress(*FAILURES):
            code = parse_code(written, bare)
            for code_scope in self.semantic_index.code_scopes.get(string) or _FALLBACK_SCOPES:
                rows = {
                    name: self._row(name, code_scope)
                    for name in _ROW
                    if name in code_scope.variables
                }
                for use in _UseCollector(written, code_scope, self.module, own, rows).uses_in(code):
                    first = uses.setdefault(use.span, use)
                    joined = tuple(dict.fromkeys(first.symbols + use.symbols))
                    uses[use.span] = replace(first, symbols=joined)
        return list(uses.values())

    def _row(self, name: str, code_scope: CodeScope) -> list[Symbol]:
        """Lists the inputs or the labels: those of every swarm, if none uses the code yet."""
        kind = tree.Swarm if name == "input" else tree.Optimize
        return [
            symbol
            for block in self.blocks
            if isinstance(block, kind)
            if code_scope.block is None or code_scope.block.name.text == block.name.text
            for symbol in fields_of(block, self.root)
        ]


class _UseCollector(Checker):
    def __init__(
        self,
        string: tree.String,
        code_scope: CodeScope,
        module: Module,
        own: dict[str, Symbol],
        rows: dict[str, list[Symbol]],
    ) -> None:
        # These types are new objects, so that a field of the row is known by its owner's identity.
        types = {name: record({s.text: type_of(s) for s in row}) for name, row in rows.items()}
        super().__init__(string, code_scope.variables | types, module, "this code")
        self.rows = {id(types[name]): row for name, row in rows.items()}
        self.symbols = {
            name: symbol for name, symbol in own.items() if name in code_scope.variables
        }
        self.uses: list[Use] = []

    def uses_in(self, code: nodes.Node) -> list[Use]:
        # All that a template sets under one name is one symbol: to rename it all is always safe.
        assigned = [node for node in code.find_all(nodes.Name) if node.ctx != "load"]
        for node in assigned:
            if node.name not in self.given:
                name = tree.Name(self.place(node, node.name), node.name)
                self.symbols.setdefault(node.name, define(name, "variable", self.module))
        self.visit(code, dict(self.given))
        types = {use.symbols: use.type for use in reversed(self.uses) if use.symbols}
        for node in assigned:
            symbols = self._symbols(node.name)
            self.note(node, node.name, symbols, {}, types.get(symbols))
        return self.uses

    def _symbols(self, name: str) -> tuple[Symbol, ...]:
        return (self.symbols[name],) if name in self.symbols else ()

    def note(
        self,
        node: nodes.Node,
        name: str,
        symbols: tuple[Symbol, ...],
        completions: Completions,
        type_: Type | None,
    ) -> None:
        self.uses.append(Use(self.place(node, name), name, symbols, lambda: completions, type_))

    def name(self, node: nodes.Name, scope: Variables) -> Type:
        visible = {name: type_ for name, type_ in scope.items() if not name.startswith("_tool")}
        completions = {**completions_of(environment.globals, "function"), **visible}
        self.note(node, node.name, self._symbols(node.name), completions, scope.get(node.name))
        return scope.get(node.name, ANY)

    def field(self, node: nodes.Node, owner: nodes.Node, type_: Type, name: str) -> Type:
        fields = readable_fields(type_)
        symbols = tuple(symbol for symbol in self.rows.get(id(type_), ()) if symbol.text == name)
        self.note(node, name, symbols, fields, fields.get(name))
        return fields.get(name, ANY)

    def filter(self, node: nodes.Filter | nodes.Test, scope: Variables) -> Type:
        known = environment.tests if isinstance(node, nodes.Test) else environment.filters
        self.note(
            node, node.name, (), completions_of(filter(str.isidentifier, known), "function"), None
        )
        return super().filter(node, scope)
