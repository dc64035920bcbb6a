"""The Python behind `std.code`."""

from typing import Any

from swarmlang import SwarmError
from swarmlang.extras import needs

from . import extraction
from . import sandbox as sandboxes
from .excerpts import cut
from .sandbox.types import MAX_OUTPUT_BYTES, Job, Outcome

_SHOWN_ERRORS, _SHOWN_CHARACTERS = 3, 4000


class SandboxLimitError(SwarmError):
    """The sandbox stopped a program, so it is not known whether its answer is right."""


def extract(message: str, stub: str) -> str:
    return extraction.extract(message, stub)


@needs(sandboxes.choose)
def run(program: str, seconds: float, megabytes: int, sandbox: str) -> dict[str, Any]:
    job = Job(extraction.extract_script(program), None, seconds, megabytes)
    outcome = sandboxes.run(job, sandbox)
    error = _problems(outcome, job) or None
    return {
        "output": cut(outcome.output, _SHOWN_CHARACTERS),
        "error": error,
        "limit": outcome.limit,
    }


@needs(sandboxes.choose)
def test(
    message: str, tests: str | None, stub: str, seconds: float, megabytes: int, sandbox: str
) -> dict[str, Any]:
    job = Job(
        extraction.extract(message, stub, tests or ""), _tests(tests, stub), seconds, megabytes
    )
    outcome = sandboxes.run(job, sandbox)
    fine = "All tests passed." if job.tests else "The program loads. There were no tests to run."
    feedback = _problems(outcome, job) or fine
    if outcome.output.strip() and not outcome.passed:
        feedback += f"\n\nIt printed:\n{cut(outcome.output, _SHOWN_CHARACTERS // 4)}"
    return {
        "program": job.program,
        "passed": outcome.passed,
        "limit": outcome.limit,
        "feedback": feedback,
    }


@needs(sandboxes.choose)
def passes(
    message: str, tests: str | None, stub: str, seconds: float, megabytes: int, sandbox: str
) -> bool:
    if not _tests(tests, stub):
        raise SwarmError("there is no test to pass: `tests` is empty and `stub` has no examples")
    result = test(message, tests, stub, seconds, megabytes, sandbox)
    if result["limit"]:
        raise SandboxLimitError(result["feedback"].partition("\n")[0])
    return bool(result["passed"])


def _tests(tests: str | None, stub: str) -> list[str]:
    if tests is None:
        return extraction.example_tests(stub)
    return [tests] if tests.strip() else []


def _problems(outcome: Outcome, job: Job) -> str:
    if outcome.limit == "unsupported":
        cause = outcome.errors[-1].rpartition("\n")[2]
        return f"The portable sandbox can't run this program: {cause}"
    if outcome.limit:
        passed = {
            "time": f"time, {job.seconds:g} s",
            "memory": f"memory, {job.megabytes} MB",
            "output": f"output, {MAX_OUTPUT_BYTES:,} bytes",
            "processes": "processes: it may start no process or thread",
        }
        return f"The program was stopped at the sandbox's limit on {passed[outcome.limit]}."
    shown, more = outcome.errors[:_SHOWN_ERRORS], len(outcome.errors[_SHOWN_ERRORS:])
    return "\n\n".join([*shown, f"Other tests that failed: {more}"] if more else shown)
