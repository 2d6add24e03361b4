"""Monotonic time for a video whose timestamps may be absent, repeat or restart."""

import math

from bingped.errors import BingpedError
from bingped.runtime.arguments import check_numbers


class Timeline:
    """`time` is the current frame's time in seconds, and `interval` the seconds since the previous frame.

    `time` equals the frames' own timestamps for as long as those increase.
    """

    def __init__(self, fps: float) -> None:
        check_numbers(fps=fps)
        if not 0 < fps < math.inf:
            raise BingpedError(f"fps must be above 0, got {fps:g}")
        self.frame_period = self.interval = 1 / fps
        self.time = -self.frame_period
        self._offset: float | None = None
        self._timestamp = math.inf

    def advance(self, timestamp: float | None) -> float:
        """Return the next frame's `time`. If `timestamp` is None or not increasing, 1 / fps has elapsed."""
        if timestamp is not None and not math.isfinite(timestamp):
            raise BingpedError(f"a frame's time must be finite, got {timestamp:g}")
        if self._offset is None:
            self._offset, self.time = 0.0, timestamp or 0.0
        elif timestamp is not None and timestamp > self._timestamp:
            self.interval, self.time = timestamp - self._timestamp, timestamp + self._offset
        else:
            self.interval = self.frame_period
            self.time += self.frame_period
            self._offset = self.time - (timestamp or 0.0)
        self._timestamp = math.inf if timestamp is None else timestamp
        return self.time
