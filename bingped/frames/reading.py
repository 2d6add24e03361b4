"""Reading the frames of a source, in parts that different workers can take.

PyAV is imported only when there is a video, since it would slow the start for one photo.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bingped.errors import BingpedError
from bingped.frames.frame import Frame, Header
from bingped.frames.frame_range import FrameRange
from bingped.frames.images import decode_image, read_image
from bingped.frames.seq import SeqVideo, open_seq
from bingped.frames.source import Source
from bingped.frames.suffixes import IMAGE_SUFFIXES, has_suffix

Read = Callable[[], Iterable[Frame]]

_FRAMES_PER_PART = 64


class ReadPlan(NamedTuple):
    """A source cut into parts. Calling each of `reads` yields the frames of one part.

    `one_pass` marks a long video that could not be cut, and so has a single part.
    """

    reads: Sequence[Read]
    fps: float | None = None
    one_pass: bool = False


def plan_reads(source: Source, span: FrameRange, directory: str = "") -> ReadPlan:
    """Cut the frames of `span` into parts. Relative paths start from `directory`. A file's parts pickle."""
    if source.kind == "still":
        return ReadPlan([partial(_read_image_source, source, directory)])
    if source.kind == "stream":
        from bingped.frames.streams import Stream

        return ReadPlan([Stream(source, span).__iter__])
    path = Path(directory, source.path)
    if source.files:
        parts = _split_frame_numbers(span, len(source.files), source.fps, path)
        files = ([source.files[number] for number in part] for part in parts)
        reads = [
            partial(_read_files, *part, directory, source.fps) for part in zip(parts, files, strict=True)
        ]
        return ReadPlan(reads, source.fps)
    if _is_seq(path):
        video = SeqVideo(path)
        fps = source.fps or video.fps
        parts = _split_frame_numbers(span, len(video), fps, path)
        return ReadPlan([partial(_read_seq, video, part, fps) for part in parts], fps)

    from bingped.frames.segments import SEGMENT_FRAMES, split_video
    from bingped.frames.video import read_header, read_video

    frames, fps, _ = read_header(path, source.fps)
    lengths = frames, span.end if isinstance(span.end, int) else 0
    is_short = any(0 < length < 1.5 * SEGMENT_FRAMES for length in lengths)
    segments = None if is_short else split_video(path, span, source.fps)
    if segments is None:
        return ReadPlan([partial(read_video, path, span, source.fps)], fps, one_pass=not is_short)
    return ReadPlan([segment.__iter__ for segment in segments], fps)


def read_source_header(source: Source) -> Header:
    """The header of a video file, or of a video that is a directory of images."""
    path = Path(source.path)
    if source.files:
        return Header(len(source.files), source.fps)
    if _is_seq(path):
        video = SeqVideo(path)
        return Header(len(video), source.fps or video.fps)
    from bingped.frames.video import read_header

    return read_header(path, source.fps)


def _split_frame_numbers(span: FrameRange, count: int, fps: float | None, name: object) -> list[range]:
    numbers = span.select_numbers_by_time(count, fps, name)
    return [numbers[start : start + _FRAMES_PER_PART] for start in range(0, len(numbers), _FRAMES_PER_PART)]


def _is_seq(path: Path) -> bool:
    return path.suffix.lower() == ".seq"


def _read_image_source(source: Source, directory: str) -> Iterable[Frame]:
    path = Path(directory, source.path) if directory else source.path
    if source.piped:
        return [Frame(0, None, decode_image(source.piped.image or b"", source.name))]
    if source.frame is not None:
        video = open_seq(Path(path))
        return _read_seq(video, [source.frame], video.fps)
    with suppress(OSError):
        if stat.S_ISFIFO(os.stat(path).st_mode):  # noqa: PTH116 - a Path for each file takes time.
            raise BingpedError(f"{path}: is a pipe that nothing is written to")
    try:
        return [Frame(0, None, read_image(path))]
    except BingpedError as error:
        if (
            has_suffix(source.path, IMAGE_SUFFIXES)
            or not os.access(path, os.R_OK)
            or not Path(path).is_file()
        ):
            raise
        raise BingpedError(f"{path}: is no image, video or data set that can be read") from error


def _read_seq(video: SeqVideo, numbers: Iterable[int], fps: float | None) -> Iterator[Frame]:
    return (Frame(number, number / fps if fps else None, video[number]) for number in numbers)


def _read_files(numbers: range, files: list[str], directory: str, fps: float | None) -> Iterator[Frame]:
    """As in any damaged video, the frames that can be read come first, and then the error."""
    first_error = None
    for number, file in zip(numbers, files, strict=True):
        try:
            frames = _read_image_source(Source(file), directory) if file else ()
        except BingpedError as error:
            frames, first_error = (), first_error or error
        yield from (Frame(number, number / fps if fps else None, frame.image) for frame in frames)
    if first_error:
        raise first_error
