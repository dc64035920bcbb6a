"""A Hugging Face chat model inside the process. Requests that wait together run together."""

import asyncio
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlang.contracts import Progress, Reply, Request, Traits
from swarmlang.diagnostics import ModelError
from swarmlang.ir.models import LocalModel
from swarmlang.models.local_tools import as_plain_chat, read_turn
from swarmlang.semantics.schema import as_asked
from swarmlang.semantics.values import digest

if TYPE_CHECKING:
    from swarmlang.models.local_engine import Engine

MAX_BATCH = 16
# Made to start with a digit, a model repeats the question's numbers; after a key, it answers.
WRAPS = frozenset(["int", "float", "optional"])


class Local:
    def __init__(self, spec: LocalModel, folder: Path, progress: Progress) -> None:
        self._spec, self._progress = spec, progress
        beside = folder / Path(spec.name).expanduser()
        self._source = str(beside.resolve()) if beside.is_dir() else spec.name
        # Weights in a folder can be retrained in place, and must not then meet the old replies.
        files = sorted(beside.iterdir()) if beside.is_dir() else []
        stamps = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
        identity = digest([spec.name, spec.revision, spec.dtype, spec.temperature, stamps])
        self.traits = Traits(
            f"the local model {spec.name}",
            identity,
            WRAPS,
            max_tokens=spec.max_tokens,
            types_beside_tools=True,
        )
        self._engine: Engine | None = None
        self._waiting: list[tuple[Request, asyncio.Future[Reply]]] = []
        self._dispatcher: asyncio.Task[None] | None = None
        self._stop = threading.Event()

    async def prepare(self, probe: bool) -> None:
        spec = self._spec
        if self._source == spec.name and spec.name.startswith((".", "/", "~")):
            raise ModelError(f"there is no model folder at {spec.name}")
        self._progress.note(f"loading {spec.name}")
        from swarmlang.models.local_engine import load_engine

        self._engine = load_engine(self._source, spec.revision, spec.device, spec.dtype)

    async def complete(self, request: Request) -> Reply:
        if any(message.images for message in request.messages):
            raise ModelError(
                f"{self.traits.label} can't read images", "use a vision model through openai(...)"
            )
        if request.temperature is None:
            request = request._replace(temperature=self._spec.temperature)
        if request.tools:
            request = as_plain_chat(request)
        if not request.tools:
            request = request._replace(reply_type=as_asked(request.reply_type, WRAPS))
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, future))
        if self._dispatcher is None or self._dispatcher.done():
            self._dispatcher = asyncio.create_task(self._dispatch())
        reply = await future
        return read_turn(reply, request.reply_type) if request.tools else reply

    async def _dispatch(self) -> None:
        assert self._engine
        while self._waiting:
            await asyncio.sleep(0.002)  # rows that the last batch woke join this one
            head = self._waiting[0][0].messages[:-1]
            batch = [entry for entry in self._waiting if entry[0].messages[:-1] == head][:MAX_BATCH]
            self._waiting = [entry for entry in self._waiting if all(entry is not e for e in batch)]
            started, failure = time.perf_counter(), None
            try:
                requests = [request for request, _ in batch]
                replies = await asyncio.to_thread(self._engine.answer, requests, self._stop)
            except Exception as error:
                failure = ModelError(f"{self.traits.label} failed: {error}")
                failure.__cause__ = error
            seconds = (time.perf_counter() - started) / len(batch)
            for index, (_, future) in enumerate(batch):
                if future.done():
                    continue
                if failure:
                    future.set_exception(failure)
                else:
                    future.set_result(replies[index]._replace(seconds=seconds))

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return 0.0

    def likely_seconds(self, input_tokens: int, output_tokens: int) -> float:
        return 0.05 + input_tokens / 1_000 + output_tokens / 50

    async def close(self) -> None:
        self._stop.set()
        if self._dispatcher:
            self._dispatcher.cancel()
