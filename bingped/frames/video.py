"""Video files, decoded in order from their first frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from bingped.errors import BingpedError
from bingped.frames.decoding import Decoder, FrameConverter
from bingped.frames.frame import DEFAULT_FPS, Frame, Header
from bingped.frames.frame_range import ALL_FRAMES, FrameRange

# A playlist under a video's name must not make FFmpeg contact the hosts that it lists.
FILE_PROTOCOL_ONLY = {"protocol_whitelist": "file"}
# Seconds by which a complete file's packets may end before the duration that its header states.
_DURATION_TOLERANCE_S = {"matroska,webm": 0.1, "flv": 1.0, "asf": 1.0}
_IMAGE_FORMATS = ("_pipe", "image2", "gif", "apng", "webp_anim", "jpeg_mpf")
_IMAGE_BRANDS = ("heic", "heix", "mif1", "avif")


@contextmanager
def open_video(path: Path, fps: float | None = None) -> Iterator[Decoder]:
    """Open a video file. FFmpeg's errors, there or in the block, become BingpedError."""
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise BingpedError(f"{path}: the file is empty")
        # Absolute, so that FFmpeg does not parse a protocol from the name.
        container = av.open(str(path.absolute()), "r", container_options=FILE_PROTOCOL_ONLY)
    except av.FFmpegError as error:
        raise BingpedError(f"{path}: cut short, damaged, or not a video") from error
    except OSError as error:
        raise BingpedError(f"{path}: {error.strerror}") from error
    try:
        with container:
            yield Decoder(container, path, fps)
    except av.FFmpegError as error:
        raise BingpedError(f"{path}: cannot be read to its end ({error.strerror})") from error


def has_video_stream(path: Path) -> bool:
    """Whether the file is a video, judged by its contents."""
    try:
        with open_video(path) as decoder:
            is_image = decoder.container.metadata.get("major_brand") in _IMAGE_BRANDS
            return not (is_image or decoder.container.format.name.endswith(_IMAGE_FORMATS))
    except BingpedError:
        return False


def read_header(path: Path, fps: float | None = None) -> Header:
    """The header of a video file. `fps` replaces its own rate."""
    with open_video(path, fps) as decoder:
        return decoder.header


def read_video(path: Path, span: FrameRange = ALL_FRAMES, fps: float | None = None) -> Iterator[Frame]:
    """Yield the frames of `span`. A damaged file yields those that it has, then raises BingpedError."""
    with open_video(path, fps) as decoder:
        yield from map(FrameConverter(), span.select(decoder.iter_frames(), path))
        if not decoder.count:
            raise BingpedError(f"{path}: holds no frame that can be decoded")
        if decoder.at_end and is_truncated(decoder):
            raise BingpedError(
                f"{path}: cut short: it ends after {decoder.count} frames, before its header says"
            )
        if decoder.first_loss_index is not None:
            raise BingpedError(f"{path}: damaged: frames are missing before frame {decoder.first_loss_index}")


def is_truncated(decoder: Decoder) -> bool:
    """Whether the file ends before its header says. FFmpeg does not report that. Read every packet first."""
    container, stream = decoder.container, decoder.stream
    format, size = container.format.name, container.size or 0
    if format.startswith("mov") and len(stream.index_entries):
        last_entry = stream.index_entries[len(stream.index_entries) - 1]
        return 0 < size < last_entry.pos + last_entry.size
    if format == "avi":
        # The header counts time base ticks, and a packet's duration is 1 even if its frame lasts longer.
        missing_seconds = decoder.convert_to_seconds(
            stream.frames - decoder.end_timestamps.get(stream.index, 0)
        )
        # FFmpeg shortens the duration of a file that is smaller than its RIFF header states.
        has_full_size = size > 0 and stream.duration == stream.frames
        frame_interval = 1 / (decoder.stored_fps or DEFAULT_FPS)
        return bool(missing_seconds > (max(1.0, frame_interval) if has_full_size else 0.999 * frame_interval))
    if format not in _DURATION_TOLERANCE_S or container.duration_estimation_method != "stream":
        return False
    # The duration is that of the longest stream, which may be the audio.
    end = max(
        (
            float(timestamp * container.streams[index].time_base)
            for index, timestamp in decoder.end_timestamps.items()
        ),
        default=0,
    )
    tolerance = _DURATION_TOLERANCE_S[format] + 1 / float(stream.average_rate or DEFAULT_FPS)
    return end + tolerance < (container.duration or 0) / av.time_base
