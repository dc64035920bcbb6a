"""Runs requests through one session, which lasts as long as the server."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from swarmlang.api.loading import Loaded
from swarmlang.api.running import result_of
from swarmlang.api.session import session
from swarmlang.diagnostics import BudgetError, ModelError, OutageError, SwarmError
from swarmlang.semantics.values import to_python
from swarmlang.serve.inputs import RequestError, Uploads, row_of


class Service:
    """The lock file is read once, so that all requests meet the same graph."""

    def __init__(self, loaded: Loaded) -> None:
        self.swarm, self._loaded = loaded.swarm, loaded
        self._overlay, self._simulated = loaded.learned().overlay, loaded.is_simulated
        self._under_way: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with session(self._loaded) as runner:
            if not self._loaded.options.offline:
                await runner.gateway.prepare()  # a missing key is no news for the first caller
            self._runner, self._plan = runner, runner.plan(self._overlay)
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
        runner, options = self._runner, self._loaded.options
        with TemporaryDirectory(prefix="swarm-uploads-") as folder:
            row = row_of(given, self.swarm, Uploads(Path(folder)), lenient)
            # What ends a job for good only fails a request here: the model may be back by now.
            runner.gateway.resume()
            try:
                outcome = await runner.run(self._plan, runner.state(row, options.seed))
                if outcome.error:
                    raise outcome.error
            except SwarmError as error:
                if (status := _status(error)) != 500:  # a row's own error may quote its inputs
                    options.progress.note(error.message)
                raise RequestError(status, error.message) from None
        answer = result_of(outcome).to_json()
        del answer["error"]
        output = to_python(outcome.output, lambda file: file.name)
        return answer | {"output": output, "simulated": self._simulated}


def _status(error: SwarmError) -> int:
    if isinstance(error, BudgetError):
        return 402
    return 502 if isinstance(error, OutageError | ModelError) else 500
