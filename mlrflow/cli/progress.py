"""Progress on stderr, for work that turns out to be long: a bar on a terminal, and a few lines in a log."""

import sys
import time
from typing import TYPE_CHECKING, Self

from mlrflow.cli.terminal import warn

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 2
_LOG_SECONDS = 10


class Meter:
    """Called with a label, the items done and their total."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def __call__(self, label: str, done: int, total: int | None) -> None:
        if time.monotonic() < self._due:
            return
        label = label or "Computing"
        if sys.stderr.isatty():
            self._draw(label, done, total)
        else:
            self._due = time.monotonic() + _LOG_SECONDS
            warn(f"{label}, {done:,} of {total:,}" if total else label, "progress")

    def clear(self) -> None:
        """Makes way for other output."""
        if self._bar:
            self._bar.stop()
        self._bar = None

    def _draw(self, label: str, done: int, total: int | None) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        if not self._bar:
            columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(label)
            self._bar.start()
        (task,) = self._bar.tasks
        task.description, task.completed, task.total = label, done, total
