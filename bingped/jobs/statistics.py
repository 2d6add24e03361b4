"""Counting a job's frames and failures, and reporting them."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress

from bingped.errors import BingpedError
from bingped.frames.frame_range import FrameRange
from bingped.frames.reading import read_source_header
from bingped.frames.source import Source
from bingped.jobs.tasks import Outcome
from bingped.results import FrameResult
from bingped.runtime.progress import Progress

# Reading a header opens the video, which is too slow for a large archive.
_MAX_PROBED_VIDEOS = 20


class JobStatistics:
    """A job's progress so far.

    `frame_count` includes `resumed_count`. `dropped_count` is the frames of a live stream that were skipped.
    `failures` maps the index of each failed source to its first error.
    """

    def __init__(self) -> None:
        self.frame_count = self.resumed_count = self.dropped_count = 0
        self.failures: dict[int, str] = {}

    def collect_results(
        self, outcomes: Iterable[Outcome], sources: Sequence[Source], progress: Progress
    ) -> Generator[FrameResult]:
        """Count `outcomes` and yield their results. Each kind of warning is logged once for a source."""
        last_patched_index = last_untimed_index = None
        for index, result, _, patched, _ in outcomes:
            if isinstance(result, str):
                if index not in self.failures:
                    self.failures[index] = result
                    progress.log_message(f"error: {result}")
                continue
            if patched and index != last_patched_index:
                last_patched_index = index
                progress.log_message(
                    f"{result.source}: frame {result.frame} is damaged, and the decoder patched it"
                )
            if result.time is None and sources[index].kind != "still" and index != last_untimed_index:
                last_untimed_index = index
                progress.log_message(
                    f"{result.source}: states no frame rate, so its frames have no times; give --fps"
                )
            self.frame_count += 1
            yield result


def estimate_frame_count(sources: Sequence[Source], span: FrameRange) -> int | None:
    """A job's frame count from the videos' headers, or None if that is unknown or slow to read."""
    videos = [source for source in sources if source.kind != "still"]
    if len(videos) > _MAX_PROBED_VIDEOS or any(video.kind == "stream" for video in videos):
        return None
    total = len(sources) - len(videos)
    for video in videos:
        with suppress(BingpedError):  # The video's task reports the error.
            frame_count, fps, _ = read_source_header(video)
            if not frame_count:
                return None
            total += len(span.select_numbers_by_time(frame_count, fps, video.name))
    return total or None
