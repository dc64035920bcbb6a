"""Picks a sandbox and runs a job in it. With no sandbox, nothing runs."""

import os
import threading
from collections.abc import Callable

from swarmlang import SetupError

from . import bubblewrap, monty
from .types import Job, Outcome

# The time limit is on the clock, so a program must not have to share its core with thirty others.
_cores = threading.Semaphore(
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)


def run(job: Job, sandbox: str) -> Outcome:
    runner = choose(job.seconds, job.megabytes, sandbox)
    with _cores:
        return runner(job)


def choose(seconds: float, megabytes: int, sandbox: str) -> Callable[[Job], Outcome]:
    if not 0 < seconds <= 3600:
        raise SetupError(f"`seconds` must be above 0 and at most 3600, not {seconds:g}")
    if not 64 <= megabytes <= 65536:
        raise SetupError(f"`megabytes` must be from 64 to 65536, not {megabytes}")
    problems = []
    for name, module in (("bubblewrap", bubblewrap), ("monty", monty)):
        if sandbox in ("auto", name):
            if not (problem := module.problem()):
                return module.run  # type: ignore[no-any-return]
            problems.append(f"{name}: {problem}")
    raise SetupError(f"there is no sandbox, so the code was not run ({'; '.join(problems)})")
