"""Collects diagnostics, so that checking goes on past an error."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from swarmlang.diagnostics import Diagnostic, Span

MAX_WORK = 2_000_000
MAX_FINDINGS = 50
"""Of each severity. Each hint searches all the names, so more would take quadratic time."""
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
        self._work = self._attempts = 0
        self._counts = Counter[str]()
        self.circumstances: Callable[[], Related] = tuple
        """Gives notes on the options of `choose` that are being compiled."""

    def spend(self, span: Span, steps: int = 1) -> None:
        """Counts compile-time work, so that no spec can take unbounded time or memory."""
        self._work += steps
        if self._work > MAX_WORK:
            raise LimitError(span, f"this spec is past the limit of {MAX_WORK:,} computed values")

    def in_context(self, diagnostic: Diagnostic) -> Diagnostic:
        """Adds a note for each option of a `choose` that led to a diagnostic."""
        related = tuple(dict.fromkeys(diagnostic.related + self.circumstances()))
        return replace(diagnostic, related=related)

    def add(self, diagnostic: Diagnostic) -> None:
        self.failures += diagnostic.severity == "error"
        severity, span = diagnostic.severity, diagnostic.span
        if (key := (span, diagnostic.message)) in self._found:
            return
        self._counts[severity] += 1
        if self._counts[severity] <= MAX_FINDINGS:
            self._found[key] = self.in_context(diagnostic)
            return
        message = f"there are more {severity}s, past the limit of {MAX_FINDINGS} that are shown"
        if self._counts[severity] == MAX_FINDINGS + 1:
            self._found[span, message] = Diagnostic(severity, message, span)
        if severity == "error" and self._attempts:  # outside one, the compilation may be over
            raise LimitError(span, message)

    def error(self, span: Span, message: str, hint: str | None = None) -> None:
        self.add(Diagnostic("error", message, span, hint))

    def warn(self, span: Span, message: str, hint: str | None = None) -> None:
        self.add(Diagnostic("warning", message, span, hint))

    @contextmanager
    def attempt(self, span: Span) -> Iterator[None]:
        """Runs one statement; if it fails, records why and goes on after the `with`."""
        self._attempts += 1
        try:
            yield
        except CompileError as error:
            self.add(error.diagnostic)
        except AlreadyReportedError:
            self.failures += 1
        except RecursionError:
            self.error(span, "this is past the limit on nesting", "split it into smaller parts")
        finally:
            self._attempts -= 1

    def in_order(self) -> list[Diagnostic]:
        return sorted(self._found.values(), key=lambda diagnostic: diagnostic.span)


def defined_twice(noun: str, name: str, second: Span, first: Span) -> CompileError:
    related = (("the first is here", first),)
    return CompileError(second, f"{noun} `{name}` is given twice", "remove or rename one", related)


class Distinct:
    """The names of one kind in one place, none of which may be given twice."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._spans: dict[str, Span] = {}

    def add(self, name: str, span: Span) -> None:
        if name in self._spans:
            raise defined_twice(self._noun, name, span, self._spans[name])
        self._spans[name] = span


def check_distinct(noun: str, names: Iterable[tuple[str, Span]]) -> None:
    distinct = Distinct(noun)
    for name, span in names:
        distinct.add(name, span)
