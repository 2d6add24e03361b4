"""Reading a camera, URL or pipe on its own thread, and reconnecting when the connection is lost."""

import threading
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import av
import cv2

from bingped.errors import BingpedError
from bingped.frames import network
from bingped.frames.decoding import Decoder, FrameConverter, RawFrame
from bingped.frames.frame import Frame, Header
from bingped.frames.frame_queue import POLL_INTERVAL_S, FrameQueue
from bingped.frames.frame_range import FrameRange
from bingped.frames.source import Source
from bingped.frames.urls import is_url
from bingped.frames.video import FILE_PROTOCOL_ONLY, is_truncated
from bingped.runtime.progress import SILENT, Progress

_DEFAULT_RECONNECT_S = 60.0
_MIN_BACKOFF_S, _MAX_BACKOFF_S = 0.25, 8.0
_PLAYLIST_FORMATS = (*network.SEGMENTED_FORMATS, "sdp")  # Their file size is not that of the video.
# A new connection to a playlist starts three segments back. This covers three minutes at 60 frames/s.
_PACKET_HISTORY = 10_800


class _ConnectionLostError(Exception):
    """A connection failed or ended. The message must not contain its URL."""


class Stream:
    """An iterable of the frames of a camera, URL or pipe. A lost one is retried for `reconnect` seconds.

    `header` and `live` are valid from the first frame on. `dropped` counts the frames of a live stream that
    were late. A pipe, or a file behind a URL, is not live and drops none.
    """

    def __init__(
        self, source: Source, span: FrameRange, reconnect: float | None = None, progress: Progress = SILENT
    ) -> None:
        self._source, self._span, self._progress = source, span, progress
        self._reconnect_timeout = _DEFAULT_RECONNECT_S if reconnect is None else reconnect
        self.live, self.header, self.stopped = False, Header(0, source.fps), False
        self._is_segmented = self._has_ended = False
        self._queue = FrameQueue[RawFrame | Frame](self._is_closed)
        self._recent_packets: deque[tuple[int | None, int]] = deque(maxlen=_PACKET_HISTORY)
        self._repeated_pts: set[int | None] = set()
        self._error: Exception | None = None

    @property
    def dropped(self) -> int:
        """The number of frames dropped so far."""
        return self._queue.dropped_count

    def stop(self) -> None:
        """End after the current frame. It takes no lock, so a signal handler may call it."""
        self.stopped = True

    def __iter__(self) -> Iterator[Frame]:
        # A daemon, since nothing can interrupt it while it blocks on the network.
        reader = threading.Thread(target=self._fill_queue, daemon=True)
        reader.start()
        convert, has_warned = FrameConverter(), False
        try:
            while (frame := self._queue.get()) is not None and not self.stopped:
                if self.dropped and not has_warned:
                    has_warned = True
                    self._log("frames arrive faster than they are processed, so some are dropped")
                yield convert(frame) if isinstance(frame, RawFrame) else frame
            if self._error and not self.stopped:
                raise self._error
        finally:
            self._has_ended = True
            reader.join(10 * POLL_INTERVAL_S)

    def _is_closed(self) -> bool:
        return self.stopped or self._has_ended

    def _log(self, message: str) -> None:
        self._progress.log_message(f"{self._source.name}: {message}")

    def _fill_queue(self) -> None:
        try:
            for frame in self._span.select(self._read_with_retries(), self._source.name):
                is_raw = isinstance(frame, RawFrame)
                pixel_count = frame.av_frame.width * frame.av_frame.height if is_raw else frame.image.size
                if not self.live:
                    self._queue.put_recorded(frame)
                elif self._is_segmented:
                    self._queue.put_segmented(frame, pixel_count, frame.time)
                else:
                    self._queue.put_live(frame, pixel_count)
        except Exception as error:
            self._error = error
        self._has_ended = True

    def _read_with_retries(self) -> Iterator[Any]:
        """Yield the frames of one connection after another. Numbers continue, and times include each gap."""
        name, count, latest_time, last_arrival = self._source.name, 0, 0.0, time.monotonic()
        lost_since, backoff = None, _MIN_BACKOFF_S
        read_connection = self._read_container if self._source.piped or is_url(name) else self._read_camera
        frame: Any
        while not self._is_closed():
            time_offset = None
            try:
                for frame in read_connection():
                    if self._is_closed():
                        return
                    if isinstance(frame, RawFrame) and frame.av_frame.pts in self._repeated_pts:
                        time_offset = latest_time - (frame.time or 0)
                        continue
                    gap = time.monotonic() - last_arrival
                    if time_offset is None:
                        time_offset = latest_time + gap if count else 0.0
                    if lost_since is not None:
                        self._log(f"connected again after {gap:.1f} s")
                        lost_since, backoff = None, _MIN_BACKOFF_S
                    latest_time, last_arrival = time_offset + (frame.time or 0), time.monotonic()
                    fields: Any = {"number": count, "time": None if frame.time is None else latest_time}
                    yield (
                        frame._replace(**fields) if isinstance(frame, RawFrame) else replace(frame, **fields)
                    )
                    count += 1
                return
            except _ConnectionLostError as error:
                cause = str(error)
            if not count:
                raise BingpedError(f"{name}: cannot be opened ({cause})")
            if not self.live:
                raise BingpedError(f"{name}: cut short after {count} frames ({cause})")
            if lost_since is None:
                lost_since = time.monotonic()
                if self._reconnect_timeout:
                    self._log(f"lost after {count} frames ({cause}); connecting again")
            remaining = lost_since + self._reconnect_timeout - time.monotonic()
            if remaining <= 0:
                outcome = f"gave up after {self._reconnect_timeout:g} s"
                raise BingpedError(f"{name}: lost after {count} frames ({cause}); {outcome}")
            time.sleep(min(backoff, remaining))
            backoff = min(2 * backoff, _MAX_BACKOFF_S)

    def _read_container(self) -> Iterator[RawFrame]:
        source = self._source
        try:
            if source.piped:
                container = av.open(source.piped, "r", container_options=FILE_PROTOCOL_ONLY)
            else:
                container = network.open_url(source.path)
        except (av.FFmpegError, OSError) as error:  # Its message contains the URL.
            raise _ConnectionLostError(network.describe_failure(source.path, error)) from None
        try:
            with container:
                if self.live and self._is_segmented and container.duration:
                    return  # The playlist now has an end tag, so the broadcast is over.
                decoder = Decoder(container, source.name, source.fps)
                has_size = (container.size or 0) > 0 and container.format.name not in _PLAYLIST_FORMATS
                has_end = source.piped or has_size or (container.duration or 0) > 0
                self.live, self.header = self.live or not has_end, decoder.header
                self._is_segmented = container.format.name in network.SEGMENTED_FORMATS
                packets = self._mark_repeats(decoder.iter_packets()) if self._is_segmented else None
                yield from decoder.iter_frames(time.monotonic if self.live else None, packets)
                if (
                    self.live
                    or not decoder.count
                    or is_truncated(decoder)
                    or decoder.first_loss_index is not None
                ):
                    raise _ConnectionLostError("it ended" if self.live else "it is damaged or incomplete")
        except av.ExitError:
            raise _ConnectionLostError(f"silent for {container.read_timeout:g} s") from None
        except (av.FFmpegError, OSError) as error:
            raise _ConnectionLostError(error.strerror) from None

    def _mark_repeats(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Yield `packets`, and record in `_repeated_pts` those that an earlier connection delivered.

        They must still be decoded, as later frames refer to them. The checksum tells them from the packets of
        a restarted encoder, which reuses its timestamps.
        """
        delivered, self._repeated_pts = set(self._recent_packets), set()
        for packet in packets:
            key = packet.pts, zlib.crc32(packet)
            if key in delivered:
                self._repeated_pts.add(packet.pts)
            else:
                self._repeated_pts.discard(packet.pts)
                self._recent_packets.append(key)
            yield packet

    def _read_camera(self) -> Iterator[Frame]:
        """Read a local camera with OpenCV, which numbers cameras in the same way on every system."""
        device, fps = self._source.path, self._source.fps
        capture = cv2.VideoCapture(int(device)) if device.isdecimal() else cv2.VideoCapture(device)
        try:
            if not capture.isOpened():
                raise _ConnectionLostError("no such file or camera")
            self.live, self.header = True, Header(0, fps or max(0, capture.get(cv2.CAP_PROP_FPS)) or None)
            number, start_time = 0, None
            while (image := capture.read()[1]) is not None:
                now = time.monotonic()
                start_time = start_time or now
                yield Frame(number, number / fps if fps else now - start_time, image)
                number += 1
            raise _ConnectionLostError("it stopped sending")
        finally:
            capture.release()
