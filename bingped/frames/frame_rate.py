"""The frame rate of a video stream with timestamps."""

from itertools import pairwise

import numpy as np
from av.video.stream import VideoStream

_SAMPLE_COUNT = 200
# An interval of more than this many median intervals is a gap in the recording.
_GAP_FACTOR = 10
# The header's rate is exact, so it is preferred unless the index contradicts it by this factor.
_MISMATCH_FACTOR = 1.5


def estimate_frame_rate(stream: VideoStream, format_name: str) -> float:
    """Return the mean frames per second outside gaps, or 0 if unknown.

    The header's average is wrong for an MP4 with a gap, and for an AVI remuxed by FFmpeg, which states its
    time base (such as 50 or 600) as the rate. Both formats have an index of every frame.
    """
    header_rate = float(stream.average_rate or stream.guessed_rate or 0)
    if not format_name.startswith(("avi", "mov")):
        return header_rate
    measured_rate = _measure_index_rate(stream) or float(stream.guessed_rate or header_rate)
    agrees = measured_rate / _MISMATCH_FACTOR < header_rate < measured_rate * _MISMATCH_FACTOR
    return header_rate if agrees else measured_rate


def _measure_index_rate(stream: VideoStream) -> float | None:
    entries = stream.index_entries
    # Pairs of consecutive intervals cancel the rounding of timestamps to a coarse time base.
    starts = range(0, len(entries) - 2, len(entries) // _SAMPLE_COUNT + 1)
    triples = ([entries[start + offset].timestamp for offset in range(3)] for start in starts)
    intervals = np.array(
        [end - start for triple in triples for start, end in pairwise(triple) if end > start]
    )
    if not len(intervals):
        return None
    return float(1 / (intervals[intervals <= _GAP_FACTOR * np.median(intervals)].mean() * stream.time_base))
