"""Runs one node on the values that arrived at its ports."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from swarmlang.contracts import Draw, Message, Request, Row
from swarmlang.diagnostics import RunError
from swarmlang.ir.graph import Op
from swarmlang.ir.overlay import Tuning
from swarmlang.runtime.asking import ask, build_messages, model_of, requirement
from swarmlang.runtime.functions import PythonCall
from swarmlang.runtime.gateway import Gateway
from swarmlang.runtime.pool import gather
from swarmlang.runtime.results import NodeResult, Received
from swarmlang.semantics.coercion import MisfitError, coerce, files_in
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

    def check_room(self, calls: int) -> None:
        if self.calls + calls > self.max_calls:
            message = f"this row is past the limit of {self.max_calls:,} calls"
            raise RunError(message, "if that is meant, raise --max-calls-per-row")

    def count_call(self) -> None:
        self.check_room(1)
        self.calls += 1


def guarded(node: str, part: str, code: Callable[..., Result], *arguments: Any) -> Result:
    """Runs a spec's Jinja code, whose failure is the row's and not the job's."""
    try:
        return code(*arguments)
    except Exception as error:
        raise RunError(f"{node}: in its {part}: {error or type(error).__name__}") from error


class Worker:
    """One op, ready to run for any of its nodes."""

    def __init__(self, op: Op, gateway: Gateway, folder: Path) -> None:
        self.op, self._gateway, self._find_file = op, gateway, files_in(folder)
        self.python = PythonCall(op, folder, gateway.concurrency) if op.python else None
        self.is_inline = not op.calls_model and (self.python is None or self.python.is_inline)
        self.each_ports = [port.name for port in op.ports if port.mode == "each"]
        self._computed = [argument for argument in op.arguments if argument.expression]
        self._constants: dict[str, Value] = {}
        for argument in op.arguments:
            if not argument.expression:
                self._constants[argument.name] = self._typed(
                    op.name, argument.name, argument.value, argument.type
                )

    def calls(
        self, name: str, received: Received, state: RowState
    ) -> Iterator[tuple[Draw, Variables]]:
        """The variables of each call: one for each combination of values at the `each` ports."""
        row = state.row
        outer = {**state.outer, "input": row.inputs, DRAW: (state.seed, row.key, name)}
        variables = {**outer, **self._constants, **received}
        for argument in self._computed:
            assert argument.expression
            value = guarded(
                name, f"argument `{argument.name}`", expression(argument.expression.code), outer
            )
            variables[argument.name] = self._typed(name, argument.name, value, argument.type)
        if not self.each_ports:
            yield Draw(state.seed, row.key, name), variables
            return
        lists = [received[port] for port in self.each_ports]
        state.check_room(math.prod(map(len, lists)))
        for item, values in enumerate(itertools.product(*lists)):
            draw = Draw(state.seed, row.key, name, item)
            yield draw, {**variables, **dict(zip(self.each_ports, values, strict=True)), DRAW: draw}

    def messages(self, draw: Draw, variables: Variables, tuning: Tuning) -> tuple[Message, ...]:
        wraps = self._gateway.models[model_of(self.op, tuning)].traits.wraps
        return guarded(
            draw.node, "prompt", build_messages, self.op, tuning, variables, draw.row, wraps
        )

    def run_inline(self, name: str, received: Received, state: RowState) -> NodeResult:
        result = NodeResult(received)
        for draw, variables in self.calls(name, received, state):
            if self.python:
                emit = partial(self._emit, name)
                result.values += self.python.call_inline(variables, draw, emit, result.warnings)
            else:
                result.values += self._compute(name, variables)
        return result

    async def run(
        self, name: str, received: Received, state: RowState, tuning: Tuning
    ) -> NodeResult:
        parts = await gather(
            [
                self._run_once(draw._replace(sample=sample), variables, received, state, tuning)
                for draw, variables in self.calls(name, received, state)
                for sample in range(self.op.samples)
            ]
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
            heard = tuple(value for values in received.values() for value in values)
            messages = self.messages(draw, variables, tuning)
            request = Request(
                messages, op.reply_type, op.temperature, op.max_tokens, draw, heard=heard
            )
            meets = partial(guarded, name, "`require`", requirement, op, variables)
            exchange, problem = await ask(
                self._gateway, model_of(op, tuning), request, meets, state.count_call
            )
            result.exchanges.append(exchange)
            result.seconds = sum(reply.seconds for reply in exchange.replies)
            if problem:
                result.warnings.append(f"{name}: {problem}")
                return result
            variables = {**variables, "reply": exchange.value}
        if self.python:
            emit, cache = partial(self._emit, name), self._gateway.cache
            result.values, seconds = await self.python.call(
                variables, draw, emit, result.warnings, cache
            )
            result.seconds += seconds
        elif op.value:
            result.values = self._compute(name, variables)
        else:
            result.values = list(variables["reply"]) if op.many else [variables["reply"]]
        return result

    def _compute(self, name: str, variables: Variables) -> list[Value]:
        assert self.op.value
        return self._emit(name, guarded(name, "value", expression(self.op.value.code), variables))

    def _emit(self, name: str, returned: Any) -> list[Value]:
        op = self.op
        if not op.many:
            items = [returned]
        elif isinstance(returned, str | dict) or not hasattr(returned, "__iter__"):
            if returned is not None:
                raise RunError(f"{name}: a `many` op gives a list, not {type(returned).__name__}")
            items = []
        else:
            items = guarded(name, "value", list, returned)
        keep_none = op.result.kind == "optional"
        return [
            self._typed(name, None, item, op.result)
            for item in items
            if keep_none or item is not None
        ]

    def _typed(self, name: str, argument: str | None, value: Any, type_: Any) -> Value:
        try:
            return coerce(value, type_, False, self._find_file)
        except MisfitError as error:
            part = f"argument `{argument}`" if argument else "result"
            raise RunError(f"{name}: its {part} is of the wrong type: {error}") from None
        except Exception as error:  # a lazy Jinja filter, or a user's object, fails as it is read
            raise RunError(f"{name}: in its value: {error}") from error
