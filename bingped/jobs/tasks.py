"""Splitting a job's sources into tasks, and running a predictor on the frames of one.

A task refers to its frames and holds no pixels, so it is cheap to send to another machine. The split does not
depend on the number of workers, so neither does the output.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, NamedTuple

from bingped.boxes import Boxes
from bingped.errors import BingpedError
from bingped.frames.frame import Frame
from bingped.frames.frame_range import FrameRange
from bingped.frames.reading import Read, plan_reads
from bingped.frames.regions import RegionError
from bingped.frames.source import Source
from bingped.results import FrameResult

if TYPE_CHECKING:
    from bingped.frames.streams import Stream

_BATCH_BYTES = 6 << 20


class Selection(NamedTuple):
    """The frames that a job takes from one source. `source_index` is its index in the job's sources."""

    source_index: int
    source: Source
    span: FrameRange


class Chunk(NamedTuple):
    """Some frames of one source, which `read` yields. A task is a list of chunks.

    `is_unsplittable` marks a long video that is one chunk. `is_decoded` marks frames that are in memory.
    """

    source_index: int
    source: Source
    read: Read
    fps: float | None = None
    is_unsplittable: bool = False
    is_decoded: bool = False


Task = list[Chunk]


class Outcome(NamedTuple):
    """A frame's result, or the message of an error in its source.

    `frame` is set if a video is to be drawn. `patched` is `Frame.patched`. `checkpoint` is the video's
    serialized tracker after this frame, and is empty for most frames.
    """

    source_index: int
    result: FrameResult | str
    frame: Frame | None = None
    patched: bool = False
    checkpoint: bytes = b""


def make_result(
    source: Source, frame: int, time: float | None, size: tuple[int, int], boxes: Boxes
) -> FrameResult:
    """The result for one frame of `source`. `size` is its width and height in pixels."""
    is_video = source.kind != "still" or source.frame is not None
    return FrameResult(source.name, frame, time, *size, boxes, source.image_id, source.category_id, is_video)


@dataclass(frozen=True)
class FrameWorker:
    """A stateless `Worker` that calls `predict` on each frame.

    `draw_image` saves the visualization of an image. `keep_frames` sets `Outcome.frame` for videos.
    """

    predict: Callable[[Frame], Boxes]
    draw_image: Callable[[Source, Frame, Boxes], None] | None = None
    keep_frames: bool = False

    def __call__(self, tasks: Iterable[Task], checkpoint: bytes = b"") -> Generator[Outcome, None, bytes]:
        """Yield an outcome for each frame of `tasks`, and one for each error."""
        for index, source, read, *_ in chain.from_iterable(tasks):
            for frame in _read_until_error(read):
                if isinstance(frame, BingpedError):
                    yield Outcome(index, str(frame))
                    continue
                try:
                    boxes = self.predict(frame)
                except RegionError as error:
                    yield Outcome(index, f"{source.name}: {error}")
                    break
                if self.draw_image and source.kind == "still":
                    self.draw_image(source, frame, boxes)
                height, width = frame.image.shape[:2]
                result = make_result(source, frame.number, frame.time, (width, height), boxes)
                keep_frame = self.keep_frames and source.kind != "still"
                yield Outcome(index, result, frame if keep_frame else None, frame.patched)
        return b""


def select_remaining(
    last: Outcome | None, sources: Sequence[Source], span: FrameRange
) -> Iterator[Selection]:
    """The selections that follow the frame of `last`. With None, all of them."""
    first_index = 0
    if last and not isinstance(last.result, str):
        index, first_index = last.source_index, last.source_index + 1
        if sources[index].kind == "video":
            yield Selection(index, sources[index], replace(span, done=last.result.frame))
    for index in range(first_index, len(sources)):
        yield Selection(index, sources[index], span)


def group_selections(selections: Iterable[Selection], max_images: int) -> Iterator[list[Selection]]:
    """Group up to `max_images` consecutive images. Each video is a group of its own."""
    for kind, consecutive in groupby(selections, key=lambda selection: selection.source.kind):
        while group := list(islice(consecutive, max_images if kind == "still" else 1)):
            yield group


def create_tasks(group: Sequence[Selection], directory: str = "") -> list[Task]:
    """The tasks for one group of `group_selections`. Relative paths are resolved against `directory`."""
    index, source, span = group[0]
    if source.kind == "still":
        return [
            [Chunk(index, image, plan_reads(image, span, directory).reads[0]) for index, image, _ in group]
        ]
    try:
        reads, fps, is_unsplittable = plan_reads(source, span, directory)
    except BingpedError as error:
        return [[Chunk(index, source, partial(_replay_frames, [error]))]]
    source = source._replace(files=())  # Each `read` lists its own files, and a task must stay small.
    return [[Chunk(index, source, read, fps, is_unsplittable)] for read in reads]


def create_stream_task(source: Source, stream: Stream) -> Task:
    """The single task of a stream. It blocks until the first frame, which determines the frame rate."""
    frames = _read_until_error(stream.__iter__)
    first = list(islice(frames, 1))
    return [Chunk(0, source, partial(_replay_frames, chain(first, frames)), stream.header.fps)]


def decode_batches(chunk: Chunk) -> Iterator[Task]:
    """Decode `chunk` on the calling thread, and yield its frames as tasks of a few megabytes."""
    batch: list[Frame | BingpedError] = []
    for frame in _read_until_error(chunk.read):
        batch.append(frame)
        if isinstance(frame, Frame) and frame.image.nbytes * len(batch) >= _BATCH_BYTES:
            yield [chunk._replace(read=partial(_replay_frames, batch), is_decoded=True)]
            batch = []
    yield [chunk._replace(read=partial(_replay_frames, batch), is_decoded=True)]


def read_valid_frames(source: Source, span: FrameRange) -> Iterator[Frame]:
    """Yield the frames of one video, ignoring errors."""
    for (chunk,) in create_tasks([Selection(0, source, span)]):
        yield from (frame for frame in _read_until_error(chunk.read) if isinstance(frame, Frame))


def _read_until_error(read: Read) -> Iterator[Frame | BingpedError]:
    """Yield the frames and then any error, so that one bad input does not abort the job."""
    try:
        yield from read()
    except BingpedError as error:
        yield error


def _replay_frames(frames: Iterable[Frame | BingpedError]) -> Iterator[Frame]:
    for frame in frames:
        if isinstance(frame, BingpedError):
            raise frame
        yield frame
