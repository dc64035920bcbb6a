"""What a sandbox is asked, and what it answers."""

from dataclasses import dataclass, field
from typing import Literal

Limit = Literal["time", "memory", "output", "processes", "unsupported"]
MAX_OUTPUT_BYTES = 1_000_000
MAX_ERROR_CHARACTERS = 1500


@dataclass(frozen=True)
class Job:
    program: str
    tests: list[str] | None
    """Each runs after the program, in its namespace. None runs the program as a script."""
    seconds: float
    megabytes: int

    @property
    def steps(self) -> list[tuple[str, str]]:
        """Each source, with the name that tracebacks give it."""
        tests = enumerate(self.tests or [], 1)
        return [("program", self.program), *((f"test {n}", test) for n, test in tests)]


@dataclass
class Outcome:
    errors: list[str] = field(default_factory=list)
    """The program's error, or else one for each test that failed."""
    limit: Limit | None = None
    output: str = ""

    @property
    def passed(self) -> bool:
        return not self.errors and not self.limit
