"""The state that is shared while a spec is lowered, and the index of names for editors."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from swarmlang.compiler.code_check import check_expression
from swarmlang.compiler.expressions import given
from swarmlang.compiler.findings import AlreadyReportedError, CompileError
from swarmlang.compiler.modules import Reader
from swarmlang.compiler.values import GivenValue, ModelRef, Module, Recipe, Scope
from swarmlang.diagnostics import Span, SwarmError, suggest
from swarmlang.ir.graph import Expression, Function, Op
from swarmlang.ir.models import CustomModel, ModelSpec, members_of
from swarmlang.ir.types import Type
from swarmlang.syntax import tree


class CodeScope(NamedTuple):
    """The names that a piece of run-time code can use, in one of the places where it runs."""

    variables: dict[str, Type]
    block: tree.Swarm | tree.Optimize | None


class Instance(NamedTuple):
    """A node or an agent in a swarm."""

    swarm: str
    nodes: tuple[int, ...]
    """The node, or all those in the agent."""
    op: Op
    """What gives its result."""


@dataclass
class SemanticIndex:
    modules: dict[str, Module] = field(default_factory=dict)
    """The root file comes first."""
    code_scopes: dict[tree.String, list[CodeScope]] = field(
        default_factory=lambda: defaultdict(list)
    )
    nodes: dict[Span, list[Instance]] = field(default_factory=lambda: defaultdict(list))
    """By the name that binds them."""
    arrows: dict[Span, list[tuple[str, int]]] = field(default_factory=lambda: defaultdict(list))
    """The links that each arrow makes, as a swarm and an index."""
    block: tree.Swarm | tree.Optimize | None = None
    """The one that is being lowered."""

    def add_code(self, code: tree.Code | tree.String, variables: dict[str, Type]) -> None:
        code_scopes = self.code_scopes[code.body if isinstance(code, tree.Code) else code]
        if (code_scope := CodeScope(variables, self.block)) not in code_scopes[-1:]:
            code_scopes.append(code_scope)


@dataclass
class LoweringContext:
    reader: Reader
    root: Module
    lower_tools: Callable[[GivenValue, Any], dict[str, Any]]
    """Takes the op that is being lowered. It is handed in, since tools are graphs of ops."""
    lower_recipes: Callable[[Any, dict[str, GivenValue]], dict[str, Any]]
    """Likewise, for the `op` arguments of a Python op. It also takes the settings they inherit."""
    semantic_index: SemanticIndex = field(default_factory=SemanticIndex)
    open_tools: list[Recipe] = field(default_factory=list)
    """The tools that are being lowered, from the outermost."""
    models: dict[str, ModelSpec] = field(default_factory=dict)
    used: set[tree.Op | tree.Agent] = field(default_factory=set)

    def expression(
        self, code: tree.Code, variables: dict[str, Type], module: Module, subject: str
    ) -> tuple[Expression, Type]:
        """Checks run-time code, and notes for editors what it can see."""
        self.semantic_index.add_code(code, variables)
        return check_expression(code, variables, module, subject)

    def check_exists(self, function: Function, span: Span) -> None:
        """Raises where a Python file doesn't define the name. None of the file is run."""
        try:
            names = (
                {"*"}
                if function.library
                else self.reader.python_names(self.root.beside(function.path))
            )
        except SwarmError as error:
            raise CompileError(span, error.message, error.hint) from None
        if not names & {function.name, "*"}:
            message = f"{function.path} has no function `{function.name}`"
            raise CompileError(span, message, suggest(function.name, sorted(names)))

    def model_name(self, model: ModelRef, span: Span) -> str:
        """Adds a model to the program. One that was not declared is named after itself."""
        for member in members_of(model.spec):
            if isinstance(member, CustomModel):
                self.check_exists(member.python, span)
        name = model.name or model.spec.name
        while self.models.setdefault(name, model.spec) != model.spec:
            name += "'"
        return name

    @cached_property
    def _first_model(self) -> tree.Model | tree.Broken | None:
        declarations = self.root.declarations
        return next((d for d in declarations if isinstance(d, tree.Model | tree.Broken)), None)

    def default_model(self, span: Span) -> GivenValue:
        if isinstance(self._first_model, tree.Model):
            return given(self._first_model.name, Scope(self.root))
        if self._first_model:
            raise AlreadyReportedError
        hint = 'declare one, such as: model small = openai("gpt-5.4-mini")'
        raise CompileError(span, f"this calls a model, and {self.root.file} declares none", hint)
