"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import contextlib
import io
import sys
import time

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from tlslab.model.progress import Progress

_LOG_EVERY_S = 10.0


def results_console() -> Console:
    """Standard output. A pipe has no width, so nothing is cut short there."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console


class _Lossy(io.TextIOWrapper):
    """Standard error for progress, which a closed terminal or pipe must not turn into a fault."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO(), sys.stderr.encoding)

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()
        return len(text)

    def isatty(self) -> bool:
        return sys.stderr.isatty()


class ConsoleProgress(Progress):
    """It draws only when told of a step, never by a timer, so it costs nothing during a trial."""

    def __init__(self) -> None:
        self._console = Console(file=_Lossy(), markup=False, highlight=False, emoji=False)
        self._bar: bars.Progress | None = None
        self._logged_s = -_LOG_EVERY_S

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def update(self, activity: str, done_s: float, left_s: float) -> None:
        share, left = done_s / max(done_s + left_s, 1e-9), f"about {duration_text(left_s)} left"
        if not self._console.is_terminal:
            if time.monotonic() - self._logged_s >= _LOG_EVERY_S:
                self._logged_s = time.monotonic()
                self.say(f"[{share:4.0%}, {left}] {activity}")
            return
        if self._bar is None:
            self._bar = bars.Progress(
                bars.BarColumn(bar_width=16),
                bars.TextColumn("{task.fields[left]}", table_column=Column(no_wrap=True)),
                bars.TextColumn(
                    "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
                ),
                console=self._console,
                auto_refresh=False,
                transient=True,
                expand=True,
                # rich would send both streams to this console, which writes to one of them.
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task("", total=1, left="")
            self._bar.start()
        task = self._bar.task_ids[0]
        self._bar.update(task, description=activity, completed=share, left=left, refresh=True)

    def finish(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar, self._logged_s = None, -_LOG_EVERY_S


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
