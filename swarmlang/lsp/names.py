"""Finds every compile-time name of a file, with what it stands for and what else could."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from swarmlang.compiler.builtins import BUILTINS, parameters_of
from swarmlang.compiler.expansion import about_of
from swarmlang.compiler.expressions import CALL_SETTINGS
from swarmlang.compiler.ops import OP_SETTINGS
from swarmlang.compiler.program import SIMULATION_SETTINGS
from swarmlang.compiler.targets import TARGET_SETTINGS
from swarmlang.compiler.values import Builtin, Module
from swarmlang.ir.types import Type
from swarmlang.lsp.symbols import (
    DECLARED,
    Block,
    Completion,
    Completions,
    Scope,
    Scopes,
    Symbol,
    Use,
    define,
    fields_of,
    header_of,
    ports_of,
    statements,
)
from swarmlang.syntax import tree
from swarmlang.syntax.tree import children

_BUILT_IN: Completions = {
    name: value
    if isinstance(value, Type)
    else "function"
    if isinstance(value, Builtin)
    else "constant"
    for name, value in BUILTINS.items()
}
_SETTINGS: dict[type, tuple[Iterable[str], Iterable[str]]] = {
    tree.Op: (OP_SETTINGS, ("gather", "each", "lazy", "reply")),
    tree.Optimize: (TARGET_SETTINGS, ("label",)),
    tree.Simulate: (SIMULATION_SETTINGS, ()),
}


def completions_of(names: Iterable[str], kind: Completion) -> dict[str, Completion]:
    return dict.fromkeys(names, kind)


def _by_name(symbols: Iterable[Symbol]) -> dict[str, Symbol]:
    return {symbol.text: symbol for symbol in symbols}


class Names:
    def __init__(self, module: Module, scopes: Scopes) -> None:
        self.module, self.scopes = module, scopes
        self.declared = scopes.declared(module)
        self.uses: list[Use] = []
        self.conditions: dict[tree.String, Scope] = {}
        """The names that each `when` can read besides `value` and `input`."""
        for declaration in module.declarations:
            with suppress(RecursionError):  # the compiler reports it
                self._declaration(declaration)

    def _use(
        self,
        name: tree.Name,
        symbols: Iterable[Symbol],
        completions: Callable[[], Completions] = dict,
    ) -> None:
        self.uses.append(Use(name.span, name.text, tuple(symbols), completions))

    def _defined(self, symbol: Symbol) -> None:
        self.uses.append(Use(symbol.span, symbol.text, (symbol,)))

    def _declaration(self, declaration: tree.Declaration) -> None:
        name = declaration.name
        if kind := DECLARED.get(type(declaration)):
            self._defined(define(name, kind, self.module, declaration))
        elif isinstance(declaration, tree.Optimize):
            swarms = _by_name(s for s in self.declared.values() if s.kind == "swarm")
            self._use(name, [swarms[name.text]] if name.text in swarms else [], lambda: swarms)
        if isinstance(declaration, tree.Let | tree.Model):
            self._expression(declaration.value, {})
        elif isinstance(declaration, tree.Alias):
            self._type(declaration.type, {})
        elif isinstance(declaration, Block):
            self._block(declaration)

    def _block(self, block: Block) -> None:
        scope = header_of(block, self.module)
        fields = (
            fields_of(block, self.module) if isinstance(block, tree.Swarm | tree.Optimize) else []
        )
        for symbol in [*scope.values(), *fields, *ports_of(block, self.module)]:
            self._defined(symbol)
            if isinstance(param := symbol.source, tree.TypeParam):
                self._type(param.default, symbol.scope)
            elif isinstance(param, tree.Param):
                self._type(param.type, symbol.scope, also=("op", "model"))
                self._expression(param.default, symbol.scope)
        if isinstance(block, tree.Op):
            self._type(block.result, scope, also=("many",))
        for item in block.body:
            if isinstance(item, tree.Field | tree.Port | tree.Reply):
                self._type(item.type, scope)
            if isinstance(item, tree.Field):
                self._expression(item.teacher, scope)
        if isinstance(block, tree.Agent | tree.Swarm):
            words = ["input"] if isinstance(block, tree.Swarm) else ["about"]
            self._graph(block.body, scope, [*words, "output", "for", "let"], about_of(block))
            return
        settings, keywords = _SETTINGS[type(block)]
        bindings = [item for item in block.body if isinstance(item, tree.Binding)]
        given = {binding.name.text for binding in bindings}
        free = completions_of((name for name in settings if name not in given), "setting")
        for binding in bindings:
            self._use(binding.name, [], lambda: free | completions_of(keywords, "keyword"))
            self._expression(binding.value, scope)

    def _graph(
        self, items: list[tree.GraphItem], scope: Scope, words: list[str], about: Any = None
    ) -> None:
        whole = dict(scope)
        for symbol in statements(items, scope, self.module, about):
            assert isinstance(symbol.source, tree.Let | tree.Binding)
            self._defined(symbol)
            self._expression(symbol.source.value, symbol.scope)
            whole[symbol.text] = symbol

        def ends(keywords: list[str]) -> Completions:
            return {**completions_of(keywords, "keyword"), **whole, "nodes": "function"}

        for item in items:
            if isinstance(item, tree.Loop):
                variable = define(item.variable, "variable", self.module, item.values, whole)
                self._defined(variable)
                self._expression(item.values, whole)
                self._graph(item.body, whole | {variable.text: variable}, ["for", "let"])
            elif isinstance(item, tree.Output):
                self._expression(item.node, whole, partial(ends, ["many"]))
            elif isinstance(item, tree.Edges):
                for position, end in enumerate(end for side in item.ends for end in side.items):
                    self._expression(end, whole, partial(ends, [] if position else words))
                for modifier in item.modifiers:
                    self._expression(modifier, whole)
                    if isinstance(modifier, tree.Code):
                        self.conditions[modifier.body] = {**self.declared, **whole}

    def _visible(self, scope: Scope) -> Completions:
        return {**_BUILT_IN, **self.declared, **scope}

    def _expression(
        self,
        expr: tree.Syntax | None,
        scope: Scope,
        completions: Callable[[], Completions] | None = None,
    ) -> None:
        match expr:
            case tree.Name():
                definitions = self.scopes.definitions(expr, scope, self.module)
                self._use(expr, definitions, completions or partial(self._visible, scope))
            case tree.Attribute():
                self._expression(expr.owner, scope)
                members = self.scopes.members(expr.owner, scope, self.module)
                definitions = [member for member in members if member.text == expr.name.text]
                self._use(expr.name, definitions, partial(_by_name, members))
            case tree.Call():
                self._call(expr, scope)
            case tree.Comprehension():
                for name, values in expr.clauses:
                    self._expression(values, scope)
                    self._defined(variable := define(name, "variable", self.module, values, scope))
                    scope = {**scope, name.text: variable}
                self._expression(expr.item, scope)
            case tree.Binding():
                self._expression(expr.value, scope)
            case tree.Syntax():
                for child in children(expr):
                    self._expression(child, scope)

    def _call(self, call: tree.Call, scope: Scope) -> None:
        self._expression(call.callee, scope)
        origins = self.scopes.origins(call.callee, scope, self.module)
        parameters = [
            symbol
            for origin in origins
            if isinstance(origin.source, Block)
            for symbol in header_of(origin.source, origin.module).values()
            if symbol.kind == "parameter"
        ]
        built_in = call.callee.text if isinstance(call.callee, tree.Name) else ""
        settings = completions_of(CALL_SETTINGS if origins else parameters_of(built_in), "setting")
        named: Completions = {**settings, **_by_name(parameters)}

        def either() -> Completions:
            return {
                **{f"{name} = ": candidate for name, candidate in named.items()},
                **self._visible(scope),
            }

        for argument in call.arguments:
            if isinstance(argument, tree.Binding):
                definitions = [symbol for symbol in parameters if symbol.text == argument.name.text]
                self._use(argument.name, definitions, lambda: named)
            self._expression(argument, scope, either)

    def _type(self, expr: tree.TypeExpr | None, scope: Scope, also: tuple[str, ...] = ()) -> None:
        match expr:
            case tree.NamedType(name=tree.Name() as name):
                # Only a type parameter hides a type, and a declaration no built-in one but `chat`.
                own = _by_name(symbol for symbol in scope.values() if symbol.kind == "type")
                fixed = isinstance(BUILTINS.get(name.text), Type) or name.text in also
                if name.text == "chat":
                    fixed = getattr(self.declared.get("chat"), "kind", None) != "type"
                found = own.get(name.text) or (None if fixed else self.declared.get(name.text))
                self._use(name, [found] if found else [], partial(self._types, own, also))
                self._type(expr.argument, scope, also)
            case tree.NamedType():
                self._expression(expr.name, {})
            case tree.Call():
                self._expression(expr, {})
            case tree.OptionalType():
                self._type(expr.item, scope, also)
            case tree.RecordType():
                for _, field in expr.fields:
                    self._type(field, scope)

    def _types(self, own: Scope, also: tuple[str, ...]) -> Completions:
        words = completions_of(also, "keyword") | completions_of(["labels"], "function")
        return words | {
            name: candidate
            for name, candidate in self._visible(own).items()
            if isinstance(candidate, Type) or getattr(candidate, "kind", None) in ("type", "import")
        }
