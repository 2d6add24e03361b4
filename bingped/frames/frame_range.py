"""Which frames of a video to take: `--start`, `--end` and `--every`."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from bingped.errors import BingpedError

Position = int | timedelta

# A timestamp of 1/3 s must count as having reached 0:00.333333.
_EPSILON_S = 1e-6
_CLOCK_PATTERN = re.compile(r"(?:(\d{1,6}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]\d(?:\.\d*)?)")
_UNITS_PATTERN = re.compile(r"(?:(\d{1,6})h)?(?:(\d{1,6})m(?:in)?)?(?:(\d{1,9}(?:\.\d*)?)s)?")


def parse_position(value: Position | str) -> Position:
    """Parse a frame number, or a time: `1:30`, `1:02:03.5`, `90s`, `1h30m` or a timedelta."""
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if text.isdecimal():
        return int(text)
    if text and (match := _CLOCK_PATTERN.fullmatch(text) or _UNITS_PATTERN.fullmatch(text)):
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return timedelta(hours=hours, minutes=minutes, seconds=seconds)
    raise BingpedError(f"'{value}' is neither a frame's number, such as 250, nor a time, such as 1:30 or 90s")


@dataclass(frozen=True)
class FrameRange:
    """Every `every`th frame from `start` until before `end`. Those up to number `done` are skipped."""

    start: Position = 0
    end: Position | None = None
    every: int = 1
    done: int = -1

    def __post_init__(self) -> None:
        start: Any = self.start
        end: Any = self.end
        if self.every < 1 or start < type(start)(0):
            raise BingpedError("--every must be 1 or more, and --start 0 or more")
        if end is not None and (not end or (type(end) is type(start) and end <= start)):
            raise BingpedError(f"--end ({self.end}) must be greater than --start ({self.start})")

    @property
    def has_times(self) -> bool:
        """Whether `start` or `end` is a time and not a frame number."""
        return isinstance(self.start, timedelta) or isinstance(self.end, timedelta)

    def select[T](self, frames: Iterable[T], name: object) -> Iterator[T]:
        """Filter all of a video's `frames`, which have a `number` and a `time`. `name` is for messages."""
        first_number = None
        frame: Any
        for frame in frames:
            if frame.time is None:
                self._reject_time_limits(name)
            if self.end is not None and _has_reached(frame, self.end):
                return
            if first_number is None and _has_reached(frame, self.start):
                first_number = frame.number
            if (
                first_number is not None
                and (frame.number - first_number) % self.every == 0
                and frame.number > self.done
            ):
                yield frame
            if frame.number + 1 == self.end:  # A stream may never send the next one.
                return

    def select_numbers(self, count: int, times: Sequence[float] | None, name: object) -> range:
        """The numbers that `select` would take from `count` frames at these `times`, in seconds."""

        def to_frame_number(limit: Position) -> int:
            if not isinstance(limit, timedelta):
                return min(limit, count)
            assert times is not None
            return bisect_left(times, limit.total_seconds() - _EPSILON_S)

        if times is None:
            self._reject_time_limits(name)
        selected = range(
            to_frame_number(self.start), count if self.end is None else to_frame_number(self.end), self.every
        )
        return select_frames(selected, self.done + 1, count)

    def select_numbers_by_time(self, count: int, fps: float | None, name: object) -> range:
        """`numbers` for a video with a constant frame rate."""
        return self.select_numbers(
            count, [n / fps for n in range(count)] if fps and self.has_times else None, name
        )

    def _reject_time_limits(self, name: object) -> None:
        if self.has_times:
            raise BingpedError(f"{name}: has no times to start or end at; give --fps, or frame numbers")


ALL_FRAMES = FrameRange()


def select_frames(numbers: range, start: int, stop: int) -> range:
    """The part of `numbers` that is at least `start` and below `stop`."""
    return numbers[
        len(range(numbers.start, start, numbers.step)) : len(range(numbers.start, stop, numbers.step))
    ]


def _has_reached(frame: Any, limit: Position) -> bool:
    if isinstance(limit, timedelta):
        return bool(frame.time >= limit.total_seconds() - _EPSILON_S)
    return bool(frame.number >= limit)
