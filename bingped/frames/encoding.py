"""Writing a video that browsers play."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from bingped.errors import BingpedError
from bingped.frames.frame import DEFAULT_FPS, Header

# MP4 stores durations and reordering delays in 31 bits: 99 hours at this rate. One delay spans up to five
# frames, so longer gaps are shortened. The rate is a multiple of the common frame rates.
_TICKS_PER_SECOND = 6000
_MAX_GAP_TICKS = 18 * 3600 * _TICKS_PER_SECOND
# Matroska counts in milliseconds, and no two frames may share one.
_MIN_GAP_TICKS = _TICKS_PER_SECOND // 1000
_MAX_H264_SIDE, _MAX_JPEG_SIDE = 16_384, 65_500
# More bits make no visible difference, and fewer leave the labels unreadable.
_MAX_BITS_PER_PIXEL, _MIN_BITS_PER_PIXEL = 0.15, 0.002
# On a short clip, x264 can exceed its target bit rate by a seventh.
_BIT_RATE_FRACTION = 0.9
# Fixed, because the output's bytes depend on it.
_THREAD_COUNT = 4
# With its AVX-512 rate control, the same frames give other bytes from run to run.
_X264_OPTIONS = {"preset": "veryfast", "x264-params": "cpu-independent=1"}


class Encoder:
    """Writes H.264, or Motion JPEG for .avi, at the size of `first_image`. Use it in a `with` block.

    It is given one frame in `every` of the video that `source` describes, and keeps to that video's bit rate.
    """

    def __init__(self, path: Path, first_image: np.ndarray, source: Header, every: int = 1) -> None:
        self._width, self._height = (side + side % 2 for side in first_image.shape[1::-1])  # As 4:2:0 needs.
        self._rate = Fraction((source.fps or DEFAULT_FPS) / every).limit_denominator(1001) or Fraction(
            1, 1001
        )
        self._is_avi = path.suffix.lower() == ".avi"
        if max(self._width, self._height) > (max_side := _MAX_JPEG_SIDE if self._is_avi else _MAX_H264_SIDE):
            raise BingpedError(
                f"cannot write {self._width}x{self._height} frames as {path.suffix}, "
                f"whose limit is {max_side} px a side"
            )
        self._reformatter = VideoReformatter()
        self._frame_count, self._pts = 0, -1
        self._origin_ticks: int | None = None

        muxer_options = {"movflags": "+faststart"} if path.suffix.lower() in (".mp4", ".mov") else {}
        self._container = av.open(str(path.absolute()), "w", container_options=muxer_options)
        self._container.flags |= av.container.Flags.bitexact.value
        if self._is_avi:
            self._stream = self._container.add_stream("mjpeg", self._rate, {"qmin": "4", "qmax": "4"})
        else:
            self._stream = self._container.add_stream("libx264", self._rate, _X264_OPTIONS)
        codec = self._stream.cctx
        codec.width, codec.height, codec.pix_fmt = self._width, self._height, "yuv420p"
        codec.color_range = ColorRange.JPEG if self._is_avi else ColorRange.MPEG
        if not self._is_avi:
            pixel_count = self._width * self._height
            source_bits = _BIT_RATE_FRACTION * (source.frame_bits or np.inf) * every
            frame_bits = min(source_bits, _MAX_BITS_PER_PIXEL * pixel_count * every**0.5)
            codec.bit_rate = max(1000, round(max(frame_bits, _MIN_BITS_PER_PIXEL * pixel_count) * self._rate))
            codec.time_base = self._stream.time_base = Fraction(1, _TICKS_PER_SECOND)
            codec.colorspace, codec.color_primaries = Colorspace.ITU709, ColorPrimaries.BT709
            codec.color_trc = ColorTrc.BT709
            codec.thread_type, codec.thread_count = "FRAME", _THREAD_COUNT

    def write(self, image: np.ndarray, time: float | None) -> None:
        """Add an (H, W, 3) BGR `image`, shown at `time` seconds. AVI ignores `time`, as its rate is fixed."""
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(self._letterbox(image), "bgr24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU601 if self._is_avi else Colorspace.ITU709,
            dst_color_range=self._stream.cctx.color_range,
            interpolation="FAST_BILINEAR",
            threads=1,
        )
        time = float(self._frame_count / self._rate) if time is None else time
        ticks = round(time * _TICKS_PER_SECOND)
        if self._origin_ticks is None:
            self._origin_ticks, self._pts = ticks, 0
        else:
            self._origin_ticks = max(self._origin_ticks, ticks - self._pts - _MAX_GAP_TICKS)
            self._pts = max(ticks - self._origin_ticks, self._pts + _MIN_GAP_TICKS)
        frame.pts = self._frame_count if self._is_avi else self._pts
        frame.duration = 1 if self._is_avi else max(1, round(_TICKS_PER_SECOND / self._rate))
        self._frame_count += 1
        self._container.mux(self._stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:  # A second error from closing must not hide it.
            with suppress(av.FFmpegError):
                self._container.close()
            return
        with self._container:
            self._container.mux(self._stream.encode(None))

    def _letterbox(self, image: np.ndarray) -> np.ndarray:
        """Scale and pad `image` to the video's size, keeping its aspect ratio."""
        height, width = image.shape[:2]
        if (width, height) == (self._width, self._height):
            return image
        if (width + width % 2, height + height % 2) != (self._width, self._height):
            scale = min(self._width / width, self._height / height)
            width, height = max(1, round(width * scale)), max(1, round(height * scale))
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        return cv2.copyMakeBorder(
            image, 0, self._height - height, 0, self._width - width, cv2.BORDER_CONSTANT
        )
