"""The stages between a tracking job's journal and its outputs: refinement, and joining consecutive files.

They run in the main process on boxes alone, so they are the same for any executor and for a resumed job.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from bingped.boxes import Boxes
from bingped.errors import BingpedError
from bingped.frames.frame import DEFAULT_FPS, Header
from bingped.frames.source import Source
from bingped.jobs.job import Job
from bingped.jobs.refinement import TrackRefiner
from bingped.jobs.tasks import Outcome
from bingped.jobs.view import View

HeaderGetter = Callable[[Source], Header]


class Videos:
    """Groups a job's outcomes by video. With `job.join`, all `sources` are one video."""

    def __init__(self, job: Job, sources: Sequence[Source], get_header: HeaderGetter) -> None:
        self.job, self.sources, self._get_header = job, sources, get_header

    def group_outcomes(self, outcomes: Iterable[Outcome]) -> Iterator[tuple[Source, Iterator[Outcome]]]:
        """Yield each video's first source and its outcomes."""
        for index, group in groupby(outcomes, lambda outcome: 0 if self.job.join else outcome.source_index):
            yield self.sources[index], group

    def get_header(self, source: Source) -> Header:
        """The header of `source`, or an empty one if it cannot be read, which its task reports."""
        with suppress(BingpedError):
            return self._get_header(source)
        return Header(0, None)

    def get_fps(self, source: Source) -> float:
        """The rate of the frames that the job takes from `source`."""
        return (self.get_header(source).fps or DEFAULT_FPS) / self.job.every


def refine_outcomes(
    outcomes: Iterable[Outcome], videos: Videos, view: View, min_score: float
) -> Generator[Outcome]:
    """Pass each video's boxes through a `TrackRefiner`. Interpolated boxes outside the region are removed."""
    pending: deque[Outcome] = deque()

    def release_outcomes(refined: list[Boxes]) -> Iterator[Outcome]:
        remaining = deque(refined)
        while pending and (remaining or isinstance(pending[0].result, str)):
            outcome = pending.popleft()
            if not isinstance(result := outcome.result, str):
                boxes = view.filter_boxes(remaining.popleft(), (result.width, result.height))
                outcome = outcome._replace(result=replace(result, boxes=boxes))
            yield outcome

    for source, group in videos.group_outcomes(outcomes):
        refiner = TrackRefiner(videos.get_fps(source), min_score)
        for outcome in group:
            pending.append(outcome)
            if not isinstance(result := outcome.result, str):
                yield from release_outcomes(
                    refiner.update(result.boxes, (result.width, result.height), result.time)
                )
        yield from release_outcomes(refiner.finish())


def join_outcomes(outcomes: Iterable[Outcome], videos: Videos, every: int) -> Generator[Outcome]:
    """Give every result the first source's name, and continue frame numbers and times across the sources."""
    frame_offset, time_offset, name = 0, 0.0, videos.sources[0].name
    for index, group in groupby(outcomes, lambda outcome: outcome.source_index):
        last = None
        for outcome in group:
            if not isinstance(result := outcome.result, str):
                last, time = result, None if result.time is None else result.time + time_offset
                joined = replace(result, source=name, frame=result.frame + frame_offset, time=time)
                outcome = outcome._replace(result=joined)
            yield outcome
        if last:
            # `every` may have skipped the file's last frames. A header's count is only an estimate.
            stated_count, fps, _ = videos.get_header(videos.sources[index])
            frame_count = min(max(stated_count, last.frame + 1), last.frame + every)
            period = 1 / (fps or DEFAULT_FPS)
            last_time = last.frame * period if last.time is None else last.time
            frame_offset += frame_count
            time_offset += last_time + (frame_count - last.frame) * period
