"""Splitting a long video into segments that can be decoded independently.

They give the same frames as one pass from the start. Frames are found by timestamp, so their numbers are
exact even where the rate varies. The timestamps and key frames are listed from the packets, without decoding.
"""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from bingped.errors import BingpedError
from bingped.frames.decoding import DisplayTransform, FrameConverter, RawFrame
from bingped.frames.frame import Frame
from bingped.frames.frame_range import FrameRange, select_frames
from bingped.frames.video import is_truncated, open_video

SEGMENT_FRAMES = 256
_VERIFIED_FRAME_COUNT = 4

# The display and decoding timestamps of a key frame. None is the start of the file.
KeyFrame = tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of a video. Iterating over it decodes the frames `numbers`, starting from the key frame `key`.

    `timestamps` and `times` have one entry for each frame, in the stream's ticks and in seconds.
    `last_number` is the number of the video's last packet, which often holds no frame.
    """

    path: Path
    numbers: range
    timestamps: np.ndarray
    times: np.ndarray
    key: KeyFrame
    last_number: int

    def __iter__(self) -> Iterator[Frame]:
        first_missing, current_pts, convert = None, -np.inf, FrameConverter()
        with closing(_decode_from_key_frame(self.path, self.key)) as av_frames:
            for number, timestamp, time in zip(
                self.numbers, self.timestamps.tolist(), self.times.tolist(), strict=True
            ):
                while current_pts < timestamp:
                    av_frame, display = next(av_frames, (None, DisplayTransform()))
                    current_pts = (
                        np.inf if av_frame is None else current_pts if av_frame.pts is None else av_frame.pts
                    )
                if av_frame is not None and current_pts == timestamp:
                    yield convert(RawFrame(number, time, av_frame, display))
                elif first_missing is None and number != self.last_number:
                    first_missing = number
        if first_missing is not None:
            raise BingpedError(f"{self.path}: damaged: frame {first_missing} cannot be decoded")


def split_video(path: Path, span: FrameRange, fps: float | None = None) -> list[Segment] | None:
    """Split the frames of `span` into segments.

    Returns None if the video must be read in one pass: it is damaged, or its timestamps are unusable.
    """
    with open_video(path) as video:
        # In a program stream, several frames share a packet and its one timestamp.
        if not video.has_timestamps or video.container.format.name == "mpeg":
            return None
        rows = (
            (packet.pts, packet.pts if packet.dts is None else packet.dts, packet.is_keyframe)
            for packet in video.iter_packets()
            if not packet.is_discard
        )
        table = np.fromiter(rows, np.dtype((float, 3)))  # A timestamp that is missing becomes NaN.
        if (
            not len(table)
            or np.isnan(table).any()
            or video.first_loss_index is not None
            or is_truncated(video)
        ):
            return None
        if (
            np.diff(table[:, 1]) < -1 / video.convert_to_seconds(1)
        ).any():  # Recordings that were concatenated.
            return None
        timestamps, decoding_timestamps, is_key = table[np.argsort(table[:, 0])].astype(np.int64).T
        times: Any = (
            np.arange(len(timestamps)) / fps if fps else video.convert_to_seconds(timestamps - timestamps[0])
        )
    keys = np.union1d(0, np.flatnonzero(is_key))

    def find_key_frame(number: int) -> KeyFrame:
        key = keys[np.searchsorted(keys, number, "right") - 1]
        return (int(timestamps[key]), int(decoding_timestamps[key])) if key else None

    if not np.diff(timestamps).all():
        return None
    for key in {0, int(keys[len(keys) // 2])}:
        expected = timestamps[key : key + _VERIFIED_FRAME_COUNT].tolist()
        with closing(_decode_from_key_frame(path, find_key_frame(key))) as av_frames:
            if [av_frame.pts for av_frame, _ in islice(av_frames, len(expected))] != expected:
                return None

    boundaries = [0]
    for boundary in keys.tolist():
        if boundaries[-1] + SEGMENT_FRAMES <= boundary <= len(timestamps) - SEGMENT_FRAMES // 2:
            boundaries.append(boundary)
    numbers = span.select_numbers(len(timestamps), times, path)
    ranges = (select_frames(numbers, start, stop) for start, stop in pairwise([*boundaries, len(timestamps)]))
    return [
        Segment(
            path,
            frame_range,
            timestamps[frame_range],
            times[frame_range],
            find_key_frame(frame_range[0]),
            len(timestamps) - 1,
        )
        for frame_range in ranges
        if frame_range
    ]


def _decode_from_key_frame(path: Path, key: KeyFrame) -> Generator[tuple[av.VideoFrame, DisplayTransform]]:
    """Decode from `key` on. Without an index a seek may fail or overshoot; the packets are then scanned."""
    for seek in (True, False):
        with open_video(path) as video:
            if key is None:
                yield from video.decode_packets(video.iter_packets())
                return
            if seek:
                with suppress(av.FFmpegError):
                    seeks_by_pts = video.container.format.name.startswith(("mov", "matroska"))
                    video.container.seek(key[0] if seeks_by_pts else key[1], stream=video.stream)
            packets = video.iter_packets()
            first = next((p for p in packets if p.is_keyframe and (p.pts or 0) >= key[0]), None)
            if first is not None and first.pts == key[0]:
                # Frames that are stored after a key frame but shown before it belong to the last segment.
                av_frames = video.decode_packets(chain([first], packets))
                yield from dropwhile(lambda pair: (pair[0].pts or 0) < key[0], av_frames)
                return
