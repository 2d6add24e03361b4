"""`--draw`: rendering and saving annotated images and videos."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from bingped.boxes import Boxes
from bingped.errors import BingpedError
from bingped.frames.drawing import draw_boxes, format_time
from bingped.frames.frame import Frame
from bingped.frames.frame_range import FrameRange
from bingped.frames.images import WRITABLE_SUFFIXES, write_image
from bingped.frames.regions import Region
from bingped.frames.source import Source
from bingped.frames.suffixes import MEDIA_SUFFIXES, has_suffix
from bingped.jobs.count_report import CountReport
from bingped.jobs.counting import PeopleCounter
from bingped.jobs.directories import DRAWN_MARK
from bingped.jobs.job import Job
from bingped.jobs.outputs import Outputs
from bingped.jobs.overlay import draw_counts
from bingped.jobs.postprocessing import Videos
from bingped.jobs.rotation import get_size, rotate_boxes, rotate_image, rotate_pixel_aspect, rotate_points
from bingped.jobs.tasks import Outcome, read_valid_frames
from bingped.jobs.view import rescale_boxes, stretch_to_square_pixels
from bingped.results import FrameResult
from bingped.runtime.files import (
    check_overwritable,
    check_writable,
    create_directories,
    remove_temporary_files,
    write_atomically,
    write_mtime_checksum,
)
from bingped.runtime.progress import format_count

_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
_OUTLINE_COLOR = (255, 255, 255)


@dataclass(frozen=True)
class Visualizer:
    """Draws boxes on frames and saves them.

    `path` is one file if `input_root` is None. Otherwise it is a directory that mirrors `input_root`.
    It draws the best `top` boxes, or all with None, and the outline of `region`. Relative inputs start from
    `working_directory`, which may differ from a cluster worker's.
    """

    path: Path
    input_root: str | None
    top: int | None
    region: Region
    working_directory: str
    rotate: int

    @classmethod
    def from_job(cls, job: Job, sources: Sequence[Source], region: Region) -> Self:
        """The visualizer for `job.draw`. Raises BingpedError if that path does not suit `sources`."""
        assert job.draw is not None
        path, top, rotate = job.draw, job.draw_top, job.rotate
        working_directory, suffix = str(Path.cwd()), path.suffix.lower()
        if path.is_dir() or suffix not in MEDIA_SUFFIXES:
            if path.exists() and not path.is_dir():
                raise BingpedError(f"--draw {path}: is a file, but not an image or video")
            names = (
                os.path.normpath(Path(working_directory, source.path)) if source.files else source.path
                for source in sources
            )
            directories = {os.path.split(name)[0] for name in names}
            input_root = os.path.commonpath(
                [os.path.normpath(Path(working_directory, directory)) for directory in directories]
            )
            return cls(path.absolute(), input_root, top, region, working_directory, rotate)
        if len(sources) > 1:
            raise BingpedError(f"--draw {path}: there are {len(sources)} inputs to draw, so name a directory")
        suffixes = WRITABLE_SUFFIXES if sources[0].kind == "still" else _VIDEO_SUFFIXES
        if suffix not in suffixes:
            raise BingpedError(
                f"--draw {path}: for this input, name a directory or a file of type {', '.join(suffixes)}"
            )
        return cls(path.absolute(), None, top, region, working_directory, rotate)

    def check_outputs(self, sources: Sequence[Source], overwrite: bool) -> None:
        """Raise BingpedError if `path` is not writable, or if a drawing would replace a user's file."""
        check_writable(self.path if self.input_root is None else self.path / DRAWN_MARK)
        if self.path.is_dir() and not overwrite and not (self.path / DRAWN_MARK).exists():
            check_overwritable(map(self.get_output_path, sources))

    @contextmanager
    def prepare_directory(self) -> Iterator[None]:
        """Create `DRAWN_MARK` in a new or empty directory, until the block fails without drawing."""
        if self.input_root is None or (self.path.is_dir() and any(self.path.iterdir())):
            yield
            return
        with create_directories(self.path):
            (marker := self.path / DRAWN_MARK).touch()
            try:
                yield
            except BaseException:
                if list(self.path.iterdir()) == [marker]:
                    marker.unlink()
                raise

    def get_output_path(self, source: Source) -> Path:
        """The file that `source` is drawn to. `a.heic` gives `a.heic.jpg`, so names stay distinct."""
        if self.input_root is None:
            return self.path
        if source.kind == "stream":
            return self.path / "stream.mp4"
        name = (
            "piped"
            if source.piped
            else os.path.relpath(Path(self.working_directory, source.path), self.input_root)
        )
        if source.frame is not None:
            name += f".{source.frame:05}"
        suffixes = WRITABLE_SUFFIXES if source.kind == "still" else _VIDEO_SUFFIXES
        return self.path / (name if has_suffix(name, suffixes) else name + suffixes[0])

    def draw_image(self, source: Source, frame: Frame, boxes: Boxes) -> None:
        """Draw `boxes` on an image and save it."""
        with write_atomically(self.get_output_path(source)) as temporary_path:
            write_image(temporary_path, self._render_frame(frame, boxes))
            self._write_checksum(temporary_path)

    def draw_videos(
        self, outcomes: Iterable[Outcome], videos: Videos, outputs: Outputs, report: CountReport | None
    ) -> Generator[Outcome]:
        """Yield `outcomes` unchanged, and encode the frames of those that belong to videos."""
        for source, group in videos.group_outcomes(outcomes):
            path, encoder = self.get_output_path(source), None
            with ExitStack() as stack:
                for outcome in group:
                    if outcome.frame is not None and not isinstance(result := outcome.result, str):
                        counter = report.counter if report else None
                        caption = self._format_caption(result, counter)
                        image = self._render_frame(outcome.frame, result.boxes, caption, counter)
                        if encoder is None:
                            from bingped.frames.encoding import Encoder  # Images do not need FFmpeg.

                            remove_temporary_files(path)
                            index = None if videos.job.join else outcome.source_index
                            destination = partial(outputs.resolve_destination, source_index=index)
                            temporary_path = stack.enter_context(write_atomically(path, destination))
                            stack.callback(self._write_checksum, temporary_path)
                            encoder = Encoder(
                                temporary_path, image, videos.get_header(source), videos.job.every
                            )
                            stack.enter_context(encoder)
                        encoder.write(image, result.time)
                    yield outcome

    def _format_caption(self, result: FrameResult, counter: PeopleCounter | None) -> str:
        caption = f"frame {result.frame}" if result.time is None else format_time(result.time)
        if self.top is None:
            caption += f"   {format_count(len(result.boxes), 'person', 'people')}"
        return f"{caption}, {len(counter.people):,} so far" if counter else caption

    def _render_frame(
        self, frame: Frame, boxes: Boxes, caption: str = "", counter: PeopleCounter | None = None
    ) -> np.ndarray:
        image = frame.image
        if self.region:
            mask = self.region.rasterize(*get_size(image)).mask
            outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            image = cv2.drawContours(image.copy(), outlines, -1, _OUTLINE_COLOR, 1 + len(image) // 1000)
        boxes = replace(boxes, xyxy=rotate_boxes(boxes.xyxy, get_size(image), self.rotate))
        image = rotate_image(image, self.rotate)
        stretched = stretch_to_square_pixels(image, rotate_pixel_aspect(frame.pixel_aspect, self.rotate))
        canvas = draw_boxes(stretched, rescale_boxes(boxes, image, stretched), self.top, caption)
        if counter and (size := counter.size):
            draw_counts(
                canvas, counter, lambda xy: rotate_points(xy / size, (1, 1), self.rotate) * get_size(canvas)
            )
        return canvas

    def _write_checksum(self, path: Path) -> None:
        if self.input_root is not None:
            write_mtime_checksum(path)


def attach_frames(
    outcomes: Iterable[Outcome], sources: Sequence[Source], span: FrameRange
) -> Generator[Outcome]:
    """Set `Outcome.frame` for videos, by decoding again if it came from a journal or another process."""
    for index, group in groupby(outcomes, key=lambda outcome: outcome.source_index):
        frames = read_valid_frames(source := sources[index], span)
        for outcome in group:
            if (
                source.kind != "still"
                and outcome.frame is None
                and not isinstance(result := outcome.result, str)
            ):
                if (frame := next((frame for frame in frames if frame.number == result.frame), None)) is None:
                    raise BingpedError(f"{source.name}: changed while it was being drawn")
                outcome = outcome._replace(frame=frame)
            yield outcome
