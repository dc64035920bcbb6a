"""Runs one node on the values that arrived at its ports."""

import itertools
import math
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from swarmlang.contracts import Draw, Message, Request, Row
from swarmlang.diagnostics import RunError
from swarmlang.ir.graph import Expression, Op
from swarmlang.ir.overlay import Tuning
from swarmlang.ir.types import Type
from swarmlang.runtime.nodes.model import (
    ToolLoop,
    ask,
    asked_type,
    build_messages,
    model_of,
    own_files,
    requirement,
    with_files,
)
from swarmlang.runtime.nodes.python import PythonCall
from swarmlang.runtime.calls.gateway import Gateway
from swarmlang.runtime.results import Exchange, NodeResult, Received
from swarmlang.runtime.concurrency import gather
from swarmlang.semantics.coercion import FindFile, MisfitError, OwnFiles, coerce, files_in
from swarmlang.semantics.reading import as_template, variables_of
from swarmlang.semantics.templates import DRAW, Variables, expression
from swarmlang.semantics.values import Value

Result = TypeVar("Result")


@dataclass(slots=True)
class RowState:
    """What the nodes of one row share."""

    row: Row
    seed: int
    max_calls: int
    outer: dict[str, Value] = field(default_factory=dict)
    """What a score's expressions see besides `input`."""
    calls: int = 0
    caller: "RowState | None" = None
    """Inside a tool, the state of the row itself, which keeps the count."""

    def within(self, seed: int, variable: str, arguments: Value) -> "RowState":
        """The state of one call of a tool."""
        outer = {**self.outer, variable: arguments}
        return RowState(self.row, seed, self.max_calls, outer, caller=self.caller or self)

    def check_room(self, calls: int) -> None:
        if (self.caller or self).calls + calls > self.max_calls:
            message = f"this row is past the limit of {self.max_calls:,} calls"
            raise RunError(message, "if that is meant, raise --max-calls-per-row")

    def count_call(self) -> None:
        self.check_room(1)
        (self.caller or self).calls += 1


def guarded(node: str, part: str, code: Callable[..., Result], *arguments: Any) -> Result:
    """Runs a spec's Jinja code, whose failure is the row's and not the job's."""
    try:
        return code(*arguments)
    except Exception as error:
        raise RunError(f"{node}: in its {part}: {error or type(error).__name__}") from error


@lru_cache(maxsize=4096)
def _reads(code: Expression) -> frozenset[str]:
    return variables_of(as_template(code.code))


class Worker:
    """One op, ready to run for any of its nodes."""

    def __init__(self, op: Op, gateway: Gateway, folder: Path, private: frozenset[str]) -> None:
        self._private = private
        self.op, self._gateway, self._find_file = op, gateway, files_in(folder)
        self.python = PythonCall(op, folder, gateway) if op.python else None
        self.is_inline = not op.calls_model and (self.python is None or self.python.is_inline)
        self.each_ports = [port.name for port in op.ports if port.mode == "each"]
        self._computed = [argument for argument in op.arguments if argument.expression]
        self._toolbox = None
        if op.has_tools:
            from swarmlang.runtime.tools.toolbox import Toolbox  # a tool is a graph of workers

            self._toolbox = Toolbox(op, gateway, folder)
        self._constants: dict[str, Value] = {}
        for argument in op.arguments:
            if not argument.expression:
                self._constants[argument.name] = self._typed(
                    op.name, argument.name, argument.value, argument.type, self._find_file
                )
        # A path that the spec spells out may be any file. One made from a row or a reply may not.
        self._value_is_fixed = op.value is None or _reads(op.value) <= self._constants.keys()

    def calls(self, name: str, received: Received, state: RowState) -> list[tuple[Draw, Variables]]:
        """The variables of each call: one for each combination of values at the `each` ports."""
        row = state.row
        outer = {**state.outer, "input": row.inputs, DRAW: (state.seed, row.key, name)}
        variables = {**outer, **self._constants, **received}
        for argument in self._computed:
            assert argument.expression
            value = guarded(
                name, f"argument `{argument.name}`", expression(argument.expression.code), outer
            )
            files = OwnFiles(row.inputs) if _reads(argument.expression) else self._find_file
            variables[argument.name] = self._typed(name, argument.name, value, argument.type, files)
        if not self.each_ports:
            return [(Draw(state.seed, row.key, name), variables)]
        lists = [received[port] for port in self.each_ports]
        state.check_room(math.prod(map(len, lists)))
        calls: list[tuple[Draw, Variables]] = []
        for item, values in enumerate(itertools.product(*lists)):
            draw = Draw(state.seed, row.key, name, item)
            own = dict(zip(self.each_ports, values, strict=True))
            calls.append((draw, {**variables, **own, DRAW: draw}))
        return calls

    def messages(self, draw: Draw, variables: Variables, tuning: Tuning) -> tuple[Message, ...]:
        wraps = self._gateway.models[model_of(self.op, tuning)].traits.wraps
        row = draw.row
        if tuning.demonstrations:
            row = Row(inputs=variables["input"], key=row).public_key(self._private)
        return guarded(draw.node, "prompt", build_messages, self.op, tuning, variables, row, wraps)

    def run_inline(self, name: str, received: Received, state: RowState) -> NodeResult:
        result = NodeResult(received)
        for draw, variables in self.calls(name, received, state):
            if self.python:
                emit = partial(self._emit, name, self._find_file)
                result.values += self.python.call_inline(variables, draw, emit, result.warnings)
            else:
                result.values += self._compute(name, variables)
        return result

    def run(
        self, name: str, received: Received, state: RowState, tuning: Tuning
    ) -> Coroutine[Any, Any, NodeResult]:
        calls = self.calls(name, received, state)
        if len(calls) == 1 == self.op.samples:
            return self._run_once(*calls[0], received, state, tuning)
        return self._run_all(calls, received, state, tuning)

    async def _run_all(
        self,
        calls: list[tuple[Draw, Variables]],
        received: Received,
        state: RowState,
        tuning: Tuning,
    ) -> NodeResult:
        parts = await gather(
            self._run_once(draw._replace(sample=sample), variables, received, state, tuning)
            for draw, variables in calls
            for sample in range(self.op.samples)
        )
        result = parts[0]
        for part in parts[1:]:
            result.values += part.values
            result.exchanges += part.exchanges
            result.warnings += part.warnings
            result.seconds = max(result.seconds, part.seconds)
        return result

    async def _run_once(
        self, draw: Draw, variables: Variables, received: Received, state: RowState, tuning: Tuning
    ) -> NodeResult:
        op, name, result = self.op, draw.node, NodeResult(received)
        if op.calls_model:
            exchange, problem = await self._ask(draw, variables, received, state, tuning)
            result.exchanges.append(exchange)
            result.seconds = exchange.seconds
            for turn in exchange.turns:
                result.warnings += [f"{name}: {text}" for use in turn for text in use.warnings]
            if problem:
                result.warnings.insert(0, f"{name}: {problem}")  # a failed row quotes the first
                return result
            variables = {**variables, "reply": with_files(op, variables, exchange.value)}
        if self.python:
            emit = partial(self._emit, name, self._find_file)
            result.values, seconds = await self.python.call(variables, draw, emit, result.warnings)
            result.seconds += seconds
        elif op.value:
            result.values = self._compute(name, variables)
        else:
            result.values = variables["reply"][: op.max_values] if op.many else [variables["reply"]]
        return result

    async def _ask(
        self, draw: Draw, variables: Variables, received: Received, state: RowState, tuning: Tuning
    ) -> tuple[Exchange, str | None]:
        op, loop = self.op, None
        heard = tuple(value for values in received.values() for value in values)
        messages, type_ = self.messages(draw, variables, tuning), asked_type(op, variables)
        request = Request(messages, type_, op.temperature, op.max_tokens, draw, heard=heard)
        meets = partial(guarded, draw.node, "`require`", requirement, op, variables)
        if toolbox := self._toolbox:
            files = own_files(op, variables)
            request = request._replace(tools=await toolbox.offer(files))
            loop = ToolLoop(op.max_turns, partial(toolbox.use, state, files))
        model = model_of(op, tuning)
        return await ask(self._gateway, model, request, meets, state.count_call, loop)

    def _compute(self, name: str, variables: Variables) -> list[Value]:
        assert self.op.value
        value = guarded(name, "value", expression(self.op.value.code), variables)
        files = self._find_file if self._value_is_fixed else own_files(self.op, variables)
        return self._emit(name, files, value)

    def _emit(self, name: str, files: FindFile, returned: Any) -> list[Value]:
        op = self.op
        keep_none = op.result.kind == "optional"
        if returned is None:
            return [None] if keep_none and not op.many else []
        if not op.many:
            return [self._typed(name, None, returned, op.result, files)]
        if isinstance(returned, str | dict) or not hasattr(returned, "__iter__"):
            raise RunError(f"{name}: a `many` op gives a list, not {type(returned).__name__}")
        items: list[Any] = guarded(name, "value", list, returned)
        return [
            self._typed(name, None, item, op.result, files)
            for item in items
            if keep_none or item is not None
        ][: op.max_values]

    def _typed(
        self, name: str, argument: str | None, value: Any, type_: Type, files: FindFile
    ) -> Value:
        try:
            return coerce(value, type_, False, files)
        except MisfitError as error:
            part = f"argument `{argument}`" if argument else "result"
            raise RunError(f"{name}: its {part} is of the wrong type: {error}") from None
        except Exception as error:  # a lazy Jinja filter, or a user's object, fails as it is read
            raise RunError(f"{name}: in its value: {error}") from error
