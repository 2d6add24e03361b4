"""Progress and messages on standard error, so that standard output carries results alone."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized

LOG_INTERVAL_S = 30


class ConsoleProgress:
    """A live bar on a terminal; in a log or a pipe, a plain line at intervals. `unit` names the items."""

    def __init__(self, unit: str = "", *, live: bool = True) -> None:
        self._unit = unit
        self._is_live = live and sys.stderr.isatty()

    def log_message(self, message: str) -> None:
        """Print one line on standard error."""
        print(message, file=sys.stderr, flush=True)

    def track[T](self, items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
        """Yield `items`, showing their count and rate."""
        if total is None and isinstance(items, Sized):
            total = len(items)
        return (self._track_with_bar if self._is_live else self._track_with_log)(items, description, total)

    def _format_status(self, done_count: int, total: int | None, start_time: float) -> str:
        count = f"{done_count:,}" if total is None else f"{done_count:,}/{total:,}"
        return f"{count}, {done_count / max(time.monotonic() - start_time, 1e-3):,.1f} {self._unit}/s"

    def _track_with_log[T](self, items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
        start_time = last_update_time = time.monotonic()
        for done_count, item in enumerate(items, 1):
            yield item
            if time.monotonic() - last_update_time >= LOG_INTERVAL_S:
                self.log_message(f"{description}: {self._format_status(done_count, total, start_time)}")
                last_update_time = time.monotonic()

    def _track_with_bar[T](self, items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        text = TextColumn("{task.description}", markup=False)
        columns = text, BarColumn(), TextColumn("{task.fields[status]}"), TimeRemainingColumn()
        console = Console(file=sys.stderr)
        with Progress(
            *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
        ) as bar:
            task = bar.add_task(description, total=total, status="")
            start_time = last_update_time = time.monotonic()
            for done_count, item in enumerate(items, 1):
                yield item
                if time.monotonic() - last_update_time >= 0.2:
                    bar.update(
                        task, completed=done_count, status=self._format_status(done_count, total, start_time)
                    )
                    last_update_time = time.monotonic()


console = ConsoleProgress()


def announce_compile() -> None:
    """Tell the user why the first run is slow. Pass it to `warm_up`."""
    console.log_message("Compiling the kernels for this machine. Later runs reuse them and start at once.")
