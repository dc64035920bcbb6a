"""Calls the Python function of an op."""

import asyncio
import inspect
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from swarmlang import usercode
from swarmlang.contracts import Context, Draw
from swarmlang.diagnostics import RunError, SetupError, SwarmError, listing
from swarmlang.ir.graph import Op
from swarmlang.runtime.calls.gateway import Gateway
from swarmlang.runtime.python_results import Edition
from swarmlang.runtime.threads import in_thread
from swarmlang.runtime.concurrency import InFlight
from swarmlang.semantics.templates import Variables
from swarmlang.semantics.values import Value, digest, to_python

Emit = Callable[[Any], list[Value]]


class PythonCall:
    def __init__(self, op: Op, folder: Path, gateway: Gateway) -> None:
        assert op.python
        self._op, self._named, self._folder = op, op.python, folder
        self._gateway, self._job = gateway, secrets.token_hex(4)
        self._function = usercode.load_function(op.python, folder)
        self._permits = asyncio.Semaphore(gateway.concurrency)
        self._in_flight = InFlight[dict[str, Any]]()
        self._is_async = inspect.iscoroutinefunction(self._function)
        self.is_inline = op.pure and not self._is_async and op.timeout is None
        self.takes = self._arguments_taken()
        self._given = [name for name in self.takes if name != "ctx"]

    def _arguments_taken(self) -> list[str]:
        op = self._op
        offered = [argument.name for argument in op.arguments] + [port.name for port in op.ports]
        offered += ["input", "reply", "ctx"] if op.calls_model else ["input", "ctx"]
        parameters = inspect.signature(self._function).parameters
        for name, parameter in parameters.items():
            gathers = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if name not in offered and parameter.default is parameter.empty and not gathers:
                raise SwarmError(
                    f"{self._named} needs the argument `{name}`, which the op `{op.name}` lacks",
                    f"it can take {listing(offered)}",
                )
        return [name for name in offered if usercode.takes(self._function, name)]

    def _arguments(self, variables: Variables, draw: Draw, warnings: list[str]) -> dict[str, Any]:
        arguments = {name: to_python(variables[name]) for name in self._given}
        if len(self._given) < len(self.takes):
            arguments["ctx"] = Context(
                draw, lambda text: warnings.append(f"{draw.node}: {text}"), self._gateway.offline
            )
        return arguments

    def call_inline(
        self, variables: Variables, draw: Draw, emit: Emit, warnings: list[str]
    ) -> list[Value]:
        try:
            returned = _drained(self._function(**self._arguments(variables, draw, warnings)))
        except (Exception, SystemExit) as error:
            return self._failed(error, draw, warnings)
        return emit(returned)

    async def call(
        self, variables: Variables, draw: Draw, emit: Emit, warnings: list[str]
    ) -> tuple[list[Value], float]:
        """The values that it emits, and the seconds that it took when it first ran."""
        if self.is_inline:
            return self.call_inline(variables, draw, emit, warnings), 0.0
        if not (cache := self._gateway.cache) or self._op.pure:
            values, seconds = await self._run(variables, draw, emit, warnings)
            return values or [], seconds
        key = digest([self._edition.name, [variables[name] for name in self._given], draw], 16)
        values, stored = None, cache.get(key)
        if stored:
            with suppress(RunError):  # it named a file that is gone, so it runs again
                values = emit(stored["returned"])
                if stored["job"] != self._job and not self._named.library:
                    self._note_reuse()

        async def run_and_store() -> dict[str, Any]:
            own: list[str] = []
            with self._edition.running():
                emitted, seconds = await self._run(variables, draw, emit, own)
            entry = {"warnings": own, "seconds": seconds, "job": self._job}
            if emitted is None:
                return entry
            plain = to_python(emitted if self._op.many else next(iter(emitted), None), _absolute)
            entry["returned"] = plain
            if stored:
                cache.replace(key, entry)
            return entry if stored else cache.put(key, entry) or entry

        if values is None:
            stored = await self._in_flight.share(key, run_and_store)
            values = emit(stored["returned"]) if "returned" in stored else []
        warnings += stored["warnings"]
        return values, stored["seconds"]

    async def _run(
        self, variables: Variables, draw: Draw, emit: Emit, warnings: list[str]
    ) -> tuple[list[Value] | None, float]:
        """The values are None after an exception that the op skips."""
        await self._permits.acquire()
        started = time.perf_counter()
        try:
            running = self._start(self._arguments(variables, draw, warnings))
            returned = await (running if self._op.timeout is None else self._in_time(running))
        except (Exception, SystemExit) as error:
            self._failed(error, draw, warnings)
            return None, 0.0
        finally:
            self._permits.release()
        seconds = 0.0 if self._op.pure else time.perf_counter() - started
        return emit(returned), seconds

    def _start(self, arguments: dict[str, Any]) -> Awaitable[Any]:
        return self._function(**arguments) if self._is_async else self._on_thread(arguments)

    async def _on_thread(self, arguments: dict[str, Any]) -> Any:
        returned = await in_thread(lambda: _drained(self._function(**arguments)))
        if isinstance(returned, AsyncGeneratorType):
            return [item async for item in returned]
        return await returned if hasattr(returned, "__await__") else returned

    async def _in_time(self, running: Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(self._op.timeout) as deadline:
                return await running
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no result after {self._op.timeout:g} s") from None
            raise

    @cached_property
    def _edition(self) -> Edition:
        named, op, cache = self._named, self._op, self._gateway.cache
        assert cache
        emits = f"{op.max_values} {op.result}" if op.max_values else str(op.result)
        code = [str(named), usercode.code_hash(named, self._folder), emits]
        return Edition(cache, code, self._folder, usercode.read_at_import(named, self._folder))

    def _note_reuse(self) -> None:
        self._gateway.progress.note(
            f"results of {self._named} come from the cache; if a database or a service that it "
            f"asks has changed, pass --rerun-python"
        )

    def _failed(self, error: BaseException, draw: Draw, warnings: list[str]) -> list[Value]:
        if isinstance(error, SetupError):
            raise SetupError(f"{draw.node}: {error.message}", error.hint) from error
        cause = usercode.explain(error, Path(self._named.path).name)
        if self._op.on_error == "fail":
            raise RunError(f"{draw.node}: {cause}") from error
        warnings.append(f"{draw.node}: emitted nothing after {cause}")
        return []


def _drained(returned: Any) -> Any:
    """A generator's own exceptions must come while it still counts as the user's code."""
    return list(returned) if isinstance(returned, GeneratorType) else returned


def _absolute(file: Any) -> str:
    return str(Path(file))
