"""Lets plain `arun` calls share a session, and so its connections and rate limits."""

import asyncio
import os
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from swarmlang.api.loading import Loaded
from swarmlang.api.session import Result, Session, run_one, sessions
from swarmlang.project.lock import lock_path
from swarmlang.runtime.calls.ledger import Ledger
from swarmlang.runtime.watching import Watcher
from swarmlang.usercode import any_changed, stamp

_OF_ONE_CALL = {"seed": 0, "max_calls": None, "max_usd": None}
"""The options that may differ between calls that share a session."""


@dataclass
class _Shared:
    opening: AsyncGenerator[Session]
    """The event loop closes a generator that is still open as it ends, with no task to wait for."""
    session: Session
    environment: dict[str, str | None]
    running: int = 0

    def suits(self, loaded: Loaded) -> bool:
        """Whether the spec, its Python, its files, its lock file and its keys are as they were."""
        return (
            loaded.compilation is self.session.loaded.compilation
            and not any(map(any_changed, self.session.runner.services.files_read))
            and all(os.environ.get(name) == value for name, value in self.environment.items())
        )


class SessionPool:
    """A spec's sessions: one for each event loop and set of options."""

    def __init__(self) -> None:
        self._open: dict[tuple[Any, ...], _Shared] = {}

    async def run(
        self, loaded: Loaded, inputs: Mapping[str, Any], watcher: Watcher | None = None
    ) -> Result:
        options = loaded.options
        if options.cluster or options.rerun_python:  # these do their work as a session opens
            return await run_one(loaded, inputs, watcher)
        settings = vars(options) | _OF_ONE_CALL | {"columns": None}
        key = (asyncio.get_running_loop(), *settings.values())
        shared = old = self._open.get(key)
        if shared is None or not shared.suits(loaded):
            # Opening never waits, so no other call can come between the look-up and this.
            common = options.changed(_OF_ONE_CALL)
            # A copy would have to work out its wiring again.
            fresh = await _open(loaded if common == options else replace(loaded, options=common))
            self._open = {k: other for k, other in self._open.items() if not k[0].is_closed()}
            shared = self._open[key] = fresh
        shared.running += 1
        try:
            if old and old is not shared and not old.running:
                await old.opening.aclose()
            with shared.session.gateway.billed_to(Ledger(options.max_calls, options.max_usd)):
                return await shared.session.result(inputs, options.seed, watcher)
        finally:
            shared.running -= 1
            if not shared.running and self._open.get(key) is not shared:
                await shared.opening.aclose()


async def _open(loaded: Loaded) -> _Shared:
    locks = [str(lock_path(loaded.path, simulated)) for simulated in {False, loaded.is_simulated}]
    stamps: dict[str, str | None] = {path: stamp(path) for path in locks}
    session = await anext(opening := sessions(loaded))
    stamps |= {path: stamp(path) for path in map(os.fspath, session.runner.fixed_files())}
    session.runner.services.files_read.append(stamps)
    names = {name for model in session.gateway.models.values() for name in model.traits.variables}
    return _Shared(opening, session, {name: os.environ.get(name) for name in names})
