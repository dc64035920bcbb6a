"""How a job is run: the command line's shared flags."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from swarmlang.contracts import Progress
from swarmlang.diagnostics import UsageError, suggest
from swarmlang.report.progress import default_progress

MAX_CONCURRENCY = 10_000


@dataclass(frozen=True)
class Options:
    swarm: str | None = None
    """Which swarm, where the file has several."""
    seed: int = 0
    concurrency: int = 32
    """Model calls in flight."""
    lock: bool = True
    cache: bool = False
    """Whether `run` uses the cache. `evaluate` and `optimize` always do."""
    cache_dir: str | os.PathLike[str] | None = None
    """The folder of the cache. By default it is SWARM_CACHE_DIR, or `.swarm` beside the spec."""
    rerun_python: bool = False
    """Whether to drop the cached results of Python ops, and keep the models' replies."""
    offline: bool = False
    backend: Literal["real", "simulate"] = "real"
    max_calls: int | None = None
    max_usd: float | None = None
    """These two replace the limits of the `optimize` block, and also apply to `run`."""
    max_calls_per_row: int = 10_000
    columns: Mapping[str, str] = field(default_factory=dict)
    """For an input or a label, the name of its column in the rows."""
    sheet: str | None = None
    encoding: str | None = None
    """These two are as in `rows(...)`, for rows that are given to a job."""
    trace: str | os.PathLike[str] | None = None
    """A JSON Lines file that gets a line for each node and each model call."""
    otel: bool = False
    """Whether to emit OpenTelemetry spans."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then run the rows."""
    progress: Progress = field(default_factory=default_progress)

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise UsageError(f"the concurrency must be from 1 to the limit of {MAX_CONCURRENCY:,}")
        if self.backend not in ("real", "simulate"):
            raise UsageError(f"the backend is `real` or `simulate`, not `{self.backend}`")
        for name in ("max_calls", "max_usd", "max_calls_per_row"):
            if (limit := getattr(self, name)) is not None and not limit > 0:
                raise UsageError(f"`{name}` must be above 0")

    def changed(self, options: Mapping[str, Any]) -> "Options":
        known = [option.name for option in fields(self)]
        if name := next((name for name in options if name not in known), None):
            raise UsageError(f"there is no option `{name}`", suggest(name, known, "options"))
        return replace(self, **options)
