"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from typing import Any

from swarmlang.contracts import Progress
from swarmlang.report.numbers import duration, spending

_LOG_EVERY_SECONDS = 20


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._bar: Any = None
        self._task: Any = None
        self._title, self._done = "", 0
        self._total: int | None = None
        self._paid: tuple[int, float | None] = (0, 0.0)
        self._began = self._logged = self._drawn = time.monotonic()
        self._said: set[str] = set()

    def begin(self, title: str, total: int | None = None) -> None:
        self._title, self._total, self._done, self._began = title, total, 0, time.monotonic()
        if self._live:
            if self._bar is None:
                self._bar = _start_bar()
            else:
                self._bar.remove_task(self._task)
            self._task = self._bar.add_task(title, total=total, status=self._status())

    def advance(self, units: int = 1) -> None:
        self._done += units
        self._update()

    def spent(self, calls: int, usd: float | None) -> None:
        self._paid = (calls, usd)
        self._update()

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print(f"note: {text}", file=sys.stderr, flush=True)

    def finish(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _update(self) -> None:
        now = time.monotonic()
        if self._bar and now - self._drawn > 0.1:
            self._drawn = now
            self._bar.update(self._task, completed=self._done, status=self._status())
        elif not self._live and self._title and now - self._logged > _LOG_EVERY_SECONDS:
            self._logged = now
            print(f"{self._title}: {self._status()}", file=sys.stderr, flush=True)

    def _status(self) -> str:
        parts = [f"{self._done:,}" + (f"/{self._total:,}" if self._total else "")]
        if self._paid[0]:
            parts.append(spending(*self._paid))
        if self._total and 0 < self._done < self._total:
            left = (time.monotonic() - self._began) * (self._total / self._done - 1)
            parts.append(f"{duration(left)} left")
        return ", ".join(parts)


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
