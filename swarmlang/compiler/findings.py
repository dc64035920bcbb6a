"""Collects diagnostics, so that checking goes on past an error."""

from collections.abc import Iterator
from contextlib import contextmanager

from swarmlang.diagnostics import Diagnostic, Span

MAX_WORK = 2_000_000
Related = tuple[tuple[str, Span], ...]


class CompileError(Exception):
    """Abandons the statement being compiled."""

    def __init__(
        self, span: Span, message: str, hint: str | None = None, related: Related = ()
    ) -> None:
        self.diagnostic = Diagnostic("error", message, span, hint, related)


class AlreadyReportedError(Exception):
    """Abandons a statement in silence: it uses something whose own error has been reported."""


class LimitError(Exception):
    """Abandons the whole compilation."""

    def __init__(self, span: Span, message: str) -> None:
        self.diagnostic = Diagnostic("error", message, span)


class Findings:
    def __init__(self) -> None:
        # Keyed by place and message, since a loop or a replica finds the same thing many times.
        self._found: dict[tuple[Span, str], Diagnostic] = {}
        self.failures = 0
        """Rises with every error and every abandoned statement, repeats included."""
        self._work = 0

    def spend(self, span: Span, steps: int = 1) -> None:
        """Counts compile-time work, so that no spec can take unbounded time or memory."""
        self._work += steps
        if self._work > MAX_WORK:
            raise LimitError(span, f"this spec is past the limit of {MAX_WORK:,} computed values")

    def add(self, diagnostic: Diagnostic) -> None:
        self.failures += diagnostic.severity == "error"
        self._found.setdefault((diagnostic.span, diagnostic.message), diagnostic)

    def error(self, span: Span, message: str, hint: str | None = None) -> None:
        self.add(Diagnostic("error", message, span, hint))

    def warn(self, span: Span, message: str, hint: str | None = None) -> None:
        self.add(Diagnostic("warning", message, span, hint))

    @contextmanager
    def attempt(self, span: Span) -> Iterator[None]:
        """Runs one statement; if it fails, records why and goes on after the `with`."""
        try:
            yield
        except CompileError as error:
            self.add(error.diagnostic)
        except AlreadyReportedError:
            self.failures += 1
        except RecursionError:
            self.error(span, "this is past the limit on nesting", "split it into smaller parts")

    def in_order(self) -> list[Diagnostic]:
        return sorted(self._found.values(), key=lambda diagnostic: diagnostic.span)


def defined_twice(noun: str, name: str, second: Span, first: Span) -> CompileError:
    related = (("the first is here", first),)
    return CompileError(second, f"{noun} `{name}` is given twice", "remove or rename one", related)
