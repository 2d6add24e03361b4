"""Decoding the packets of a file or stream into numbered, timed and upright frames."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.reformatter import Interpolation, VideoReformatter

from bingped.errors import BingpedError
from bingped.frames.arrays import check_pixel_count
from bingped.frames.frame import DEFAULT_FPS, Frame, Header
from bingped.frames.frame_rate import estimate_frame_rate
from bingped.frames.images import convert_to_bgr
from bingped.frames.timeline import Timeline

# FFmpeg renders text files as video.
_TEXT_CODECS = ("ansi", "bintext", "xbin", "idf")
_MAX_CONSECUTIVE_READ_ERRORS = 250
_BICUBIC = int(Interpolation.BICUBIC)


class DisplayTransform(NamedTuple):
    """The transform that orients the stored pixels. `pixel_aspect` is the pixel aspect ratio after it."""

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False
    pixel_aspect: float = 1.0


class RawFrame(NamedTuple):
    """A frame that is not yet converted to BGR, so that one that is skipped costs only its decoding."""

    number: int
    time: float | None
    av_frame: av.VideoFrame
    display: DisplayTransform


class FrameConverter:
    """Converts each `RawFrame` into an upright BGR `Frame`. It keeps FFmpeg's tables between calls."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def __call__(self, decoded: RawFrame) -> Frame:
        """Convert the colors and apply the rotation."""
        number, time, av_frame, display = decoded
        format = av_frame.format.name
        if format.startswith("gray16"):  # Thermal and machine-vision cameras use few of the bits.
            image = convert_to_bgr(av_frame.to_ndarray())
        elif format == "bgr24":  # The decoder may use these pixels as a reference frame.
            image = av_frame.to_ndarray().copy()
        else:
            image = self._reformatter.reformat(
                av_frame, format="bgr24", interpolation=_BICUBIC, threads=1
            ).to_ndarray()
        if display.transposed:
            image = cv2.transpose(image)
        if display.flip_x or display.flip_y:
            image = cv2.flip(image, -1 if display.flip_x and display.flip_y else int(display.flip_x))
        return Frame(number, time, np.ascontiguousarray(image), display.pixel_aspect, av_frame.is_corrupt)


class Decoder:
    """Decodes the first video of an open container. `fps` replaces its own times; `name` is for messages.

    These are updated as it reads:

    - `count`: the frames decoded so far;
    - `first_loss_index`: the number of the frame after the first loss, or None;
    - `at_end`: whether every packet has been read;
    - `end_timestamps`: the latest timestamp of each stream, audio included, by its index.
    """

    def __init__(self, container: InputContainer, name: object, fps: float | None = None) -> None:
        self.container, self.name, self._fps_override = container, name, fps
        videos = [
            stream
            for stream in container.streams.video
            if stream.cctx
            and stream.cctx.name not in _TEXT_CODECS
            and not stream.disposition & Disposition.attached_pic
        ]
        if not videos:
            raise BingpedError(f"{name}: holds no video that can be decoded")
        self.stream = videos[0]
        codec = self.stream.cctx
        check_pixel_count(codec.width, codec.height, str(name))
        codec.thread_count = 1  # Jobs use the other cores, and each thread would delay a frame.

        # FFmpeg synthesizes a raw stream's timestamps at 25 frames/s. Only the codec's own rate is real.
        format = container.format
        self.has_timestamps = not (format.flags & Flags.no_timestamps.value or format.name.endswith("pipe"))
        self.has_timestamps |= format.name == "yuv4mpegpipe"
        rate = (
            estimate_frame_rate(self.stream, format.name)
            if self.has_timestamps
            else float(codec.framerate or 0)
        )
        self.stored_fps = rate if 0 < rate < 1e4 else None
        self.fps = fps or self.stored_fps
        self._time_base = self.stream.time_base.numerator, self.stream.time_base.denominator
        self._pixel_aspects = {(codec.width, codec.height): float(self.stream.sample_aspect_ratio or 1)}
        self.count, self.at_end = 0, False
        self.first_loss_index: int | None = None
        self.end_timestamps: dict[int, int] = {}

    @property
    def header(self) -> Header:
        """What the container says of the video's length, rate and size."""
        seconds, size = (self.container.duration or 0) / av.time_base, max(0, self.container.size or 0)
        frames = self.stream.frames or round(seconds * float(self.stream.average_rate or 0))
        if self.container.format.name == "avi" and self.stored_fps:  # Its header counts time base ticks.
            frames = round(self.convert_to_seconds(frames) * self.stored_fps)
        return Header(frames, self.fps, 8 * size / frames if frames and size else None)

    def convert_to_seconds(self, timestamps: Any) -> Any:
        """Convert a timestamp, or an array of them, to seconds."""
        return timestamps * self._time_base[0] / self._time_base[1]

    def iter_packets(self) -> Iterator[av.Packet]:
        """Yield the video's packets, skipping any that are damaged."""
        error_count, index = 0, self.stream.index
        while error_count < _MAX_CONSECUTIVE_READ_ERRORS:
            try:
                for packet in self.container.demux():
                    if not packet.size:
                        continue
                    if (timestamp := packet.pts) is not None:
                        stream_index, end = packet.stream_index, timestamp + (packet.duration or 0)
                        self.end_timestamps[stream_index] = max(
                            end, self.end_timestamps.get(stream_index, end)
                        )
                    if packet.stream_index == index:
                        if error_count:
                            error_count = 0
                            self._record_loss()
                        yield packet
                break
            except av.InvalidDataError:
                error_count += 1
        self.at_end = True

    def decode_packets(
        self, packets: Iterable[av.Packet]
    ) -> Iterator[tuple[av.VideoFrame, DisplayTransform]]:
        """Decode `packets` and yield the frames in display order, skipping any that cannot be decoded."""
        size, display, matrix = None, DisplayTransform(), None
        for av_frame in self._decode_av_frames(packets):
            if av_frame.key_frame or (av_frame.width, av_frame.height) != size:
                size = av_frame.width, av_frame.height
                if size not in self._pixel_aspects:
                    check_pixel_count(*size, str(self.name))
                    self._pixel_aspects[size] = float(self.stream.cctx.sample_aspect_ratio or 1)
                if side_data := av_frame.side_data.get("DISPLAYMATRIX"):
                    matrix = np.frombuffer(bytes(side_data), np.int32).tolist()
                display = _parse_display_matrix(matrix, self._pixel_aspects[size])
            self.count += 1
            yield av_frame, display

    def iter_frames(
        self, clock: Callable[[], float] | None = None, packets: Iterable[av.Packet] | None = None
    ) -> Iterator[RawFrame]:
        """Yield the frames of `packets`, by default all. `clock` times a live video without timestamps."""
        timeline = Timeline(1 / (self.fps or DEFAULT_FPS))
        in_decoding_order = self.container.format.name == "avi"  # It stores no display times.
        origin = None
        for number, (av_frame, display) in enumerate(self.decode_packets(packets or self.iter_packets())):
            if self._fps_override or not (self.has_timestamps or clock):
                time = number / self.fps if self.fps else None
            elif clock and not self.has_timestamps:
                time = timeline.advance(clock())
            else:
                timestamp = av_frame.dts if in_decoding_order else av_frame.best_effort_timestamp
                origin = timestamp if origin is None else origin
                time = timeline.advance(
                    None
                    if timestamp is None or origin is None
                    else self.convert_to_seconds(timestamp - origin)
                )
            yield RawFrame(number, time, av_frame, display)

    def _decode_av_frames(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        codec, failed = self.stream.cctx, False
        for packet in packets:
            if failed:  # A last packet that holds no frame is common, and no loss.
                self._record_loss()
            try:
                av_frames, failed = codec.decode(packet), False
            except av.FFmpegError:
                av_frames, failed = [], True
            yield from av_frames
        try:
            yield from codec.decode(None)
        except av.FFmpegError:
            self._record_loss()

    def _record_loss(self) -> None:
        self.first_loss_index = self.count if self.first_loss_index is None else self.first_loss_index


def _parse_display_matrix(matrix: list[int] | None, pixel_aspect: float) -> DisplayTransform:
    """Convert a display matrix, which maps the stored point (x, y) to (a x + c y, b x + d y)."""
    a, b, _, c, d = (matrix or (1, 0, 0, 0, 1))[:5]
    if not 1 / 8 <= pixel_aspect <= 8:  # Implausible, and stretching could exhaust memory.
        pixel_aspect = 1.0
    if abs(b) > abs(a):
        return DisplayTransform(True, c < 0, b < 0, 1 / pixel_aspect)
    return DisplayTransform(False, a < 0, d < 0, pixel_aspect)
