"""How a job is going: a bar in a terminal, a line now and then in a log, a line in a notebook."""

import logging
import sys
import time
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

from swarmlang.contracts import Progress
from swarmlang.diagnostics import visible
from swarmlang.report.style import duration, spending

_LOG_EVERY_SECONDS = 20


def default_progress() -> Progress:
    """For the Python API. Only a notebook's kernel imports `ipykernel`."""
    return NotebookProgress() if "ipykernel" in sys.modules else LoggedProgress()


class LoggedProgress(Progress):
    """Gives each note to `logging`, once, so that a program shows them unless it says otherwise."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(visible(text))

    def _say(self, text: str) -> None:
        logging.getLogger("swarmlang").warning("%s", text)


class _Counting(LoggedProgress, ABC):
    def __init__(self) -> None:
        super().__init__()
        self._title, self._done = "", 0
        self._total: int | None = None
        self._paid: tuple[int, float | None] = (0, 0.0)
        self._began = self._shown = time.monotonic()

    def begin(self, title: str, total: int | None = None) -> None:
        self._title, self._total = visible(title), total
        self._done, self._began = 0, time.monotonic()

    def advance(self, units: int = 1) -> None:
        self._done += units
        self._update()

    def spent(self, calls: int, usd: float | None) -> None:
        self._paid = (calls, usd)
        self._update()

    def finish(self) -> None:
        self._title = ""

    def _say(self, text: str) -> None:
        print(f"note: {text}", file=sys.stderr, flush=True)

    @abstractmethod
    def _update(self) -> None:
        """Shows the count, where that is due."""

    def _is_due(self, seconds: float) -> bool:
        if is_due := bool(self._title) and time.monotonic() - self._shown > seconds:
            self._shown = time.monotonic()
        return is_due

    def _status(self) -> str:
        parts = [f"{self._done:,}" + (f"/{self._total:,}" if self._total else "")]
        if self._paid[0]:
            parts.append(spending(*self._paid))
        if self._total and 0 < self._done < self._total:
            left = (time.monotonic() - self._began) * (self._total / self._done - 1)
            parts.append(f"{duration(left)} left")
        return ", ".join(parts)


class NotebookProgress(_Counting):
    def __init__(self) -> None:
        super().__init__()
        self._line: Any = None

    def finish(self) -> None:
        super().finish()
        self._said.clear()  # the next job's output is in another cell
        if self._line:
            self._line.update({"text/plain": ""}, raw=True)
            self._line = None

    def _update(self) -> None:
        if self._is_due(0.5):
            text = {"text/plain": f"{self._title}: {self._status()}"}
            if self._line:
                self._line.update(text, raw=True)
            else:
                self._line = import_module("IPython.display").display(
                    text, raw=True, display_id=True
                )


class TerminalProgress(_Counting):
    def __init__(self) -> None:
        super().__init__()
        self._live = sys.stderr.isatty()
        self._bar: Any = None
        self._task: Any = None

    def begin(self, title: str, total: int | None = None) -> None:
        super().begin(title, total)
        if self._live:
            if self._bar is None:
                self._bar = _start_bar()
            else:
                self._bar.remove_task(self._task)
            self._task = self._bar.add_task(self._title, total=total, status=self._status())

    def finish(self) -> None:
        super().finish()
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _update(self) -> None:
        if self._bar and self._is_due(0.1):
            self._bar.update(self._task, completed=self._done, status=self._status())
        elif not self._live and self._is_due(_LOG_EVERY_SECONDS):
            print(f"{self._title}: {self._status()}", file=sys.stderr, flush=True)


def _start_bar() -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    bar.start()
    return bar
