"""Frame times that start at 0 and strictly increase, whatever the timestamps of a video are."""

from collections import deque
from statistics import median_low

_INTERVAL_HISTORY = 15
# A timestamp further back than this starts a new recording that was concatenated to the last one.
_MAX_JITTER_S = 1.0
_EPSILON_S = 1e-6


class Timeline:
    """Converts timestamps to times. `nominal_interval` is the seconds between frames that the header states.

    A missing, repeated or backward timestamp affects only its own frame, unless it starts a new recording.
    """

    def __init__(self, nominal_interval: float) -> None:
        self._nominal_interval = nominal_interval
        self._intervals: deque[float] = deque(maxlen=_INTERVAL_HISTORY)
        self._time: float | None = None
        self._origin: float | None = None
        self._previous_timestamp: float | None = None
        self._has_jumped_back = False

    def advance(self, timestamp: float | None) -> float:
        """Return the next frame's time in seconds, given its `timestamp` in seconds."""
        previous, self._previous_timestamp = self._previous_timestamp, timestamp
        if timestamp is not None and previous is not None and timestamp > previous:
            self._intervals.append(timestamp - previous)
        if timestamp is not None and previous is not None:
            self._has_jumped_back |= timestamp < previous - 1.5 * self._estimate_interval()
        self._time = self._compute_time(timestamp)
        return self._time

    def _compute_time(self, timestamp: float | None) -> float:
        if self._time is None:
            self._origin = timestamp
            return 0.0
        if timestamp is None:
            return self._time + self._estimate_interval()
        if self._origin is None or timestamp - self._origin < self._time - _MAX_JITTER_S:
            self._origin = timestamp - self._time - self._estimate_interval()
        if timestamp - self._origin > self._time + _EPSILON_S:
            self._has_jumped_back = False
            return timestamp - self._origin
        # After a repeat, half an interval leaves room for the next timestamp. Constant timestamps, and those
        # of a short recording that was concatenated, count as missing.
        is_repeat = bool(self._intervals) and not self._has_jumped_back
        return self._time + self._estimate_interval() / (2 if is_repeat else 1)

    def _estimate_interval(self) -> float:
        """Return the median of the recent intervals. A gap in the recording would inflate their mean."""
        return median_low([*self._intervals, self._nominal_interval])
