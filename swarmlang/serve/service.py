"""Runs requests through one session, which lasts as long as the server."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from swarmlang.api.loading import Loaded
from swarmlang.api.session import Result, for_callers
from swarmlang.diagnostics import BudgetError, ModelError, OutageError, SwarmError
from swarmlang.semantics.values import to_python
from swarmlang.serve.inputs import RequestError, Uploads, row_of


class Service:
    """The lock file is read once, so that all requests meet the same graph."""

    def __init__(self, loaded: Loaded) -> None:
        self.swarm, self._loaded = loaded.swarm, loaded
        self._simulated = loaded.is_simulated
        loaded.learned()  # a stale lock file stops the server before it listens
        self._under_way: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with for_callers(self._loaded) as self._session:
            try:
                yield
            finally:  # no request outlives the session, or leaves its uploads behind
                for task in self._under_way:
                    task.cancel()
                await asyncio.gather(*self._under_way, return_exceptions=True)

    async def answer(self, given: Mapping[str, Any], lenient: bool = False) -> dict[str, Any]:
        """Raises `RequestError` where there is no output."""
        self._under_way.add(task := asyncio.create_task(self._answer(given, lenient)))
        task.add_done_callback(self._under_way.discard)
        return await task

    async def _answer(self, given: Mapping[str, Any], lenient: bool) -> dict[str, Any]:
        options = self._loaded.options
        with TemporaryDirectory(prefix="swarm-uploads-") as folder:
            row = row_of(given, self.swarm, Uploads(Path(folder)), lenient)
            try:
                outcome = await self._session.outcome(row, options.seed)
                if outcome.error:
                    raise outcome.error
            except SwarmError as error:
                if (status := _status(error)) != 500:  # a row's own error may quote its inputs
                    options.progress.note(error.brief)
                raise RequestError(status, error.message) from None
        answer = Result.of(outcome).to_json()
        del answer["error"]
        output = to_python(outcome.output, lambda file: file.name)
        return answer | {"output": output, "simulated": self._simulated}


def _status(error: SwarmError) -> int:
    if isinstance(error, BudgetError):
        return 402
    return 502 if isinstance(error, OutageError | ModelError) else 500
