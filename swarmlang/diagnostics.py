"""Defines diagnostics for a spec, the errors that end a command, and helpers that word them."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

_EXCERPT_WIDTH = 160
# All control characters but the tab and the line feed, and those that reorder a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Span(NamedTuple):
    """A stretch of one line. Lines and columns count from 1, in characters."""

    file: str
    line: int = 1
    column: int = 1
    length: int = 1


@dataclass(frozen=True)
class Diagnostic:
    """One finding, the same for the terminal and for JSON."""

    severity: Literal["error", "warning"]
    message: str
    span: Span
    hint: str | None = None
    related: tuple[tuple[str, Span], ...] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "severity": self.severity,
            "file": self.span.file,
            "line": self.span.line,
            "column": self.span.column,
            "message": self.message,
            "hint": self.hint,
        }

    def render(self, sources: Mapping[str, str]) -> str:
        """Shows the finding with its source line and a caret. `sources` has each file's text."""
        lines = _excerpt(self.severity, self.message, self.span, sources)
        for note, span in self.related:
            lines += _excerpt("note", note, span, sources)
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


def _excerpt(kind: str, message: str, span: Span, sources: Mapping[str, str]) -> list[str]:
    heading = f"{span.file}:{span.line}:{span.column}: {kind}: {message}"
    lines = sources.get(span.file, "").split("\n", span.line)
    if span.file not in sources or span.line > len(lines):
        return [heading]
    start = max(0, span.column - _EXCERPT_WIDTH * 3 // 4)
    text = lines[span.line - 1][start : start + _EXCERPT_WIDTH]
    column = span.column - 1 - start
    # Tabs are copied so that the caret lines up whatever their width.
    indent = "".join(c if c == "\t" else " " for c in text[:column])
    carets = "^" * max(1, min(span.length, len(text) - column))
    gutter = f"{span.line:>4}"
    return [heading, f"{gutter} | {text}", f"{' ' * len(gutter)} | {indent}{carets}"]


class SwarmError(Exception):
    """A failure that the user can act on. The command line prints it with no traceback."""

    def __init__(self, message: str, hint: str | None = None, cause: str | None = None) -> None:
        """Keeps `cause`, another program's words, out of `brief`: it may quote a request."""
        self.brief, self.hint, self.cause = message, hint, cause
        self.message = f"{message}: {cause}" if cause else message
        super().__init__(self.message)

    def __str__(self) -> str:
        return visible(f"{self.message}\n  hint: {self.hint}" if self.hint else self.message)

    def _render_traceback_(self) -> list[str]:
        """Returns the lines that IPython shows in place of swarmlang's own frames."""
        return [f"{type(self).__name__}: {self}"]


class SpecError(SwarmError):
    """A spec does not compile."""

    def __init__(self, diagnostics: Sequence[Diagnostic], sources: Mapping[str, str]) -> None:
        super().__init__("\n\n".join(d.render(sources) for d in diagnostics))
        self.diagnostics = tuple(diagnostics)


class UsageError(SwarmError):
    """A command or an API call was given the wrong arguments."""


class DataError(SwarmError):
    """An input, a data file or a results file can't be used."""


class LockError(SwarmError):
    """A lock file is stale or damaged."""


class ModelError(SwarmError):
    """A model can't be used at all, so going on would only fail again."""


class SetupError(SwarmError):
    """Something that every row needs is missing. Raised by a Python op, it stops the whole job."""


class BudgetError(SwarmError):
    """The next model call would exceed `max_calls` or `max_usd`."""


class RunError(SwarmError):
    """One row ended with no output."""


class OutageError(RunError):
    """A model did not answer, which says nothing about the swarm: the row has no score."""

    def as_fatal(self) -> ModelError:
        return ModelError(self.brief, self.hint, self.cause)


def visible(text: str) -> str:
    """Escapes the characters that a terminal would obey, as JSON does, so JSON stays valid."""
    return _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], text)


def suggest(name: str, known: Iterable[str], noun: str = "names") -> str | None:
    """Makes a hint for an unknown name: the nearest known one, or else a short list of them."""
    names = list(dict.fromkeys(known))
    by_lower = {candidate.lower(): candidate for candidate in reversed(names)}
    if close := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f"did you mean `{by_lower[close[0]]}`?"
    return f"the {noun} here are {listing(names)}" if names else None


def listing(names: Iterable[str], most: int = 12) -> str:
    """Lists names in backticks, cut short where there are many."""
    quoted = [f"`{name}`" for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if usd == 0 or usd >= 0.1:
        return f"${usd:,.2f}".removesuffix(".00")
    return "$" + f"{float(f'{usd:.2g}'):.10f}".rstrip("0")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
