"""The queue between a stream's reader thread and its consumer, which drops live frames that are late."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable

MAX_LAG_S = 1.0
POLL_INTERVAL_S = 0.05
_MAX_QUEUED_PIXELS = 128 << 20


class FrameQueue[T]:
    """A bounded queue of frames. Blocking calls return early once `is_closed()` is true.

    A frame is dropped if it is more than `MAX_LAG_S` past its due time and a newer one is queued.
    `dropped_count` counts those.
    """

    def __init__(self, is_closed: Callable[[], bool]) -> None:
        self.dropped_count = 0
        self._is_closed = is_closed
        self._entries: deque[tuple[float, T]] = deque()
        self._condition = threading.Condition()
        self._playback_origin = -math.inf

    def put_recorded(self, frame: T) -> None:
        """Add a frame that is never dropped. This blocks while two frames are queued."""
        self._put(frame, math.inf, capacity=2)

    def put_live(self, frame: T, pixel_count: int) -> None:
        """Add a frame that is due now. If the queue is full, its oldest frame is dropped."""
        with self._condition:
            while len(self._entries) >= _get_capacity(pixel_count):
                self._drop_oldest()
            self._put(frame, time.monotonic(), math.inf)

    def put_segmented(self, frame: T, pixel_count: int, frame_time: float) -> None:
        """Add a frame of a stream that arrives in bursts, such as HLS. This blocks while the queue is full.

        The frame is due when a player would show it. Like a player's, that clock pauses while no frame is
        buffered.
        """
        with self._condition:
            if not self._entries:
                self._playback_origin = max(self._playback_origin, time.monotonic() - frame_time)
            self._put(frame, self._playback_origin + frame_time, _get_capacity(pixel_count))

    def get(self) -> T | None:
        """Wait for the next frame. Return None if the queue is closed and empty."""
        with self._condition:
            while not (self._entries or self._is_closed()):
                self._condition.wait(POLL_INTERVAL_S)
            self._drop_late_frames()
            self._condition.notify()
            return self._entries.popleft()[1] if self._entries else None

    def _put(self, frame: T, due_time: float, capacity: float) -> None:
        with self._condition:
            while len(self._entries) >= capacity and not self._is_closed():
                self._condition.wait(POLL_INTERVAL_S)
                self._drop_late_frames()
            self._entries.append((due_time, frame))
            self._drop_late_frames()
            self._condition.notify()

    def _drop_late_frames(self) -> None:
        cutoff = time.monotonic() - MAX_LAG_S
        while len(self._entries) > 1 and self._entries[0][0] < cutoff:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._entries.popleft()
        self.dropped_count += 1


def _get_capacity(pixel_count: int) -> int:
    return max(2, _MAX_QUEUED_PIXELS // pixel_count)
