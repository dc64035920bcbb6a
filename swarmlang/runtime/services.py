"""What a session lends to the nodes that run in it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from swarmlang.contracts import Progress, Rate, Reply, Request, Traits
from swarmlang.runtime.calls.store import Memo
from swarmlang.runtime.tracing.tracer import Tracer
from swarmlang.usercode import Stamps

MAX_CALLS_PER_ROW = 10_000


@dataclass(frozen=True)
class Services:
    """Nodes see nothing else of a session, so a cluster's worker can give them its own."""

    folder: Path
    """Where the spec's paths start from."""
    traits: Mapping[str, Traits]
    call_model: Callable[[str, Request], Awaitable[Reply]]
    memo: Memo | None = None
    offline: bool = False
    concurrency: int = 32
    max_calls_per_row: int = MAX_CALLS_PER_ROW
    progress: Progress = field(default_factory=Progress)
    tracer: Tracer | None = None
    files_read: list[Stamps] = field(default_factory=list)
    """Nodes add the files that they were built from. Once one changes, the session is stale."""
    rate: Callable[[str], Rate] = field(default=lambda model: Rate())
    """What a model costs. Only a graph with a lazy port asks, since it may load a price list."""
    is_scoring: bool = False
    """Whether the job scores its rows."""
    cache_folder: Path | None = None
