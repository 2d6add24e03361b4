"""How long-running library calls report progress without printing."""

from collections.abc import Iterable
from typing import Protocol


class Progress(Protocol):
    """The receiver of progress reports. `SILENT` discards them."""

    def track[T](self, items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
        """Yield `items`, showing a progress bar."""

    def log_message(self, message: str) -> None:
        """Log one line."""


class _SilentProgress:
    def track[T](self, items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
        return items

    def log_message(self, message: str) -> None:
        pass


SILENT: Progress = _SilentProgress()


def format_count(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun: `1 frame`, `1,200 frames`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
