"""The portable sandbox: Monty, an interpreter for most of Python that has no way out."""

import builtins
import re
import sys
import time
from typing import Any

from swarmlang import SwarmError, require

from .types import MAX_ERROR_CHARACTERS, MAX_OUTPUT_BYTES, Job, Limit, Outcome

_LACKS = re.compile(r"\b[Mm]onty\b|is not supported in this environment")
_NO_MODULE = re.compile(r"No module named '(\w+)")
_NO_NAME = re.compile(r"name '(\w+)' is not defined")
_NO_ATTRIBUTE = re.compile(
    r"(module |type object )?'([\w.]+)'(?: object)? has no attribute '(\w+)'"
)


def problem() -> str | None:
    """Returns the reason why this sandbox can't be used here, or None."""
    try:
        require("pydantic_monty", "code")
    except SwarmError as error:
        return error.message
    return None


def run(job: Job) -> Outcome:
    monty = require("pydantic_monty", "code")
    outcome, printed = Outcome(), bytearray()

    def collect(stream: str, text: str) -> None:
        if len(printed) <= MAX_OUTPUT_BYTES:
            printed.extend(text.encode())
        if len(printed) > MAX_OUTPUT_BYTES:
            raise OverflowError

    limits = {
        "max_feed_duration_secs": job.seconds,
        "max_total_sleep_secs": job.seconds,
        "max_memory": job.megabytes * 1_000_000,
    }
    with (
        monty.Monty(max_processes=1, request_timeout=job.seconds + 2) as pool,
        pool.checkout(limits=limits, os_policy={"random_start": {"seed": 0}}) as session,
    ):
        # Monty's own clock starts afresh for each step.
        deadline = time.monotonic() + job.seconds
        inputs = {"__name__": "__main__" if job.tests is None else "program"}
        for name, source in job.steps:
            try:
                # The last expression would be copied out to this process, whatever its size.
                session.feed_run(f"{source}\nNone", inputs=inputs, print_callback=collect)
            except monty.MontyError as error:
                outcome.limit = _limit(error, monty)
                if outcome.limit in (None, "unsupported"):
                    outcome.errors.append(_traceback(error, job))
            if len(printed) > MAX_OUTPUT_BYTES:
                outcome = Outcome(limit="output")
            elif time.monotonic() > deadline:
                outcome = Outcome(limit="time")
            if outcome.limit or (outcome.errors and name == "program"):
                break
    outcome.output = printed.decode()
    return outcome


def _limit(error: Any, monty: Any) -> Limit | None:
    """Returns the limit that an error stands for, or None if full Python would raise it too."""
    if isinstance(error, monty.MontyCrashedError):
        return "time" if error.timed_out else "unsupported"
    raised = error.exception()
    if isinstance(raised, MemoryError):
        return "memory"
    if isinstance(raised, TimeoutError) and "limit exceeded" in str(raised):
        return "time"
    if isinstance(raised, AssertionError):
        return None  # its message quotes the program's own values
    return "unsupported" if _is_in_python(str(raised)) or _LACKS.search(str(raised)) else None


def _is_in_python(error: str) -> bool:
    """Tells whether full Python has what Monty says is missing.

    A name that comes from the program is only ever looked up here, never imported.
    """
    if found := _NO_MODULE.match(error):
        return found[1] in sys.stdlib_module_names
    if found := _NO_NAME.match(error):
        return found[1] in vars(builtins)
    if not (found := _NO_ATTRIBUTE.match(error)):
        return False
    kind, owner, attribute = found.groups()
    if kind == "module ":
        loaded = sys.modules.get(owner)
        return owner in sys.stdlib_module_names and (not loaded or attribute in dir(loaded))
    home, _, name = owner.rpartition(".")
    type_ = getattr(sys.modules.get(home or "builtins"), "__dict__", {}).get(name)
    return isinstance(type_, type) and attribute in dir(type_)


def _traceback(error: Any, job: Job) -> str:
    text: str = error.display() if hasattr(error, "display") else str(error)
    for number, (name, _) in enumerate(job.steps):
        text = text.replace(f"<python-input-{number}>", name)
    return text[-MAX_ERROR_CHARACTERS:]
