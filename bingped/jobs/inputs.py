"""Expansion of a job's input arguments into images, videos and streams."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from bingped.datasets import check_sizes, describe_dataset_input, is_dataset, load_dataset
from bingped.errors import BingpedError
from bingped.frames.directories import cache_listings
from bingped.frames.frame import Frame
from bingped.frames.frame_range import FrameRange, Position, parse_position
from bingped.frames.pipes import Pipe
from bingped.frames.reading import plan_reads
from bingped.frames.source import Source
from bingped.frames.suffixes import MEDIA_SUFFIXES, VIDEO_SUFFIXES, has_suffix
from bingped.frames.urls import is_url, resembles_url
from bingped.jobs.directories import SkippedFiles, iter_media_files
from bingped.runtime.progress import SILENT, Progress


def read_frames(
    *inputs: str | os.PathLike[str] | int,
    start: Position | str = 0,
    end: Position | str | None = None,
    every: int = 1,
    fps: float | None = None,
) -> Iterator[Frame]:
    """Yield the frames of images, directories, videos or data sets, or of one camera or stream.

    It takes every `every`th frame from `start` until before `end`. Those are frame numbers from 0, or times
    such as "1:30". `fps` replaces the videos' own frame times.

    Raises BingpedError at an input that cannot be read. A damaged video first yields the frames that it has.
    """
    span = FrameRange(parse_position(start), None if end is None else parse_position(end), every)
    for source in select_images(find_sources(map(str, inputs), fps=fps), span):
        first_error = None
        for read in plan_reads(source, span).reads:
            try:
                yield from (replace(frame, source=source.name) for frame in read())
            except BingpedError as error:
                first_error = first_error or error
        if first_error:
            raise first_error


def find_sources(
    inputs: Iterable[str | os.PathLike[str]],
    images: Path | None = None,
    *,
    fps: float | None = None,
    datasets: bool = True,
    progress: Progress = SILENT,
) -> list[Source]:
    """List the sources behind `inputs`, in the order given, and by name inside directories.

    `images` is the directory of a data set's images. With `datasets=False`, a data set is a plain directory.
    A missing or damaged file is listed too, so that it fails when it is read and the others go on.
    """
    if fps is not None and not 1e-6 <= fps <= 1e4:
        raise BingpedError(f"--fps must be above 0 and at most 10000, got {fps:g}")
    names, skipped = [os.fspath(name) for name in inputs], SkippedFiles()
    with cache_listings():  # A directory is first searched for labels, and then for images.
        sources = [
            source for name in names for source in _expand_input(name, images, datasets, skipped, progress)
        ]
    if skipped.counts:
        progress.log_message(str(skipped))
    if not sources:
        raise BingpedError(f"no images or videos in {', '.join(names)}")
    if len(sources) > 1 and any(source.kind == "stream" for source in sources):
        raise BingpedError("a camera or stream has no end, so it must be the only input")
    if images and all(source.image_id is None for source in sources):
        raise BingpedError("--images says where a data set's images are, but no input is a data set")
    return [source._replace(fps=fps) for source in sources] if fps else sources


def select_images(sources: list[Source], span: FrameRange) -> list[Source]:
    """If all `sources` are images, count them as frames and keep those in `span`. Otherwise keep them all."""
    if any(source.kind != "still" for source in sources):
        return sources
    if span.has_times or sources[0].fps:
        raise BingpedError("--fps, and times for --start and --end, are for video, but the inputs are images")
    if not (numbers := span.select_numbers(len(sources), None, "")):
        raise BingpedError(f"no frames: there are not enough images for --start {span.start}")
    return sources[numbers.start : numbers.stop : numbers.step]


def _expand_input(
    name: str, images: Path | None, datasets: bool, skipped: SkippedFiles, progress: Progress
) -> Iterator[Source]:
    if not name:
        raise BingpedError("an input's name is empty")
    path = Path(name)
    if is_url(name) or re.fullmatch(r"/dev/video\d+", name) or (name.isdecimal() and not path.exists()):
        yield Source(name, "stream")
    elif resembles_url(name):
        raise BingpedError(
            "an input is neither a file nor a URL of the form rtsp://user:password@host/path "
            "(it is not shown, as it may hold a password)"
        )
    elif name == "-" or path.is_fifo():
        pipe = Pipe.open(name)
        yield Source(name, "stream" if pipe and pipe.image is None else "still", piped=pipe)
    elif has_suffix(name, MEDIA_SUFFIXES) and not path.is_dir():
        yield _make_source(name)
    elif (datasets or not path.is_dir()) and is_dataset(name):
        if not datasets:
            raise BingpedError(
                f"{name}: is a data set's labels; to track, name its videos or directories of frames"
            )
        dataset = load_dataset(name, images, person=None)
        check_sizes(dataset)
        progress.log_message(describe_dataset_input(name, dataset))
        yield from (Source(str(s.path), "still", s.frame, s.id, dataset.category_id) for s in dataset.samples)
    elif path.is_dir():
        yield from map(_make_source, iter_media_files(str(path), skipped))
    else:
        from bingped.frames.video import has_video_stream  # FFmpeg is slow to import.

        yield Source(name, "video" if path.is_file() and has_video_stream(path) else "still")


def _make_source(path: str) -> Source:
    return Source(path, "video" if has_suffix(path, VIDEO_SUFFIXES) else "still")
