"""The counts of a tracking job: its summary, and the rows of `--people` and `--counts`."""

from collections.abc import Generator, Iterable, Iterator
from typing import BinaryIO

from bingped.errors import BingpedError
from bingped.frames.drawing import format_time
from bingped.frames.regions import RegionError
from bingped.jobs.counting import Interval, PeopleCounter
from bingped.jobs.job import Job
from bingped.jobs.postprocessing import Videos
from bingped.jobs.tasks import Outcome
from bingped.results import FrameResult
from bingped.runtime.progress import format_count
from bingped.writers.csv import format_path_cell

_COUNTS_HEADER = b"source,name,kind,start_time,end_time,in,out,seconds\n"
# Seconds of video for which a finished interval is held back, so that tentative tracks can still add to it.
_LIVE_DELAY = 15.0


class CountReport:
    """One `PeopleCounter` for each video, since ids are per video. The constructor validates the options.

    `counter` is that of the current video.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self.counter = PeopleCounter(
            job.lines, job.zones, min_duration=job.min_duration, interval=job.interval
        )
        self._counters: list[tuple[str, PeopleCounter]] = []
        self._peak: FrameResult | None = None  # The first frame with the most boxes.

    def count_outcomes(self, outcomes: Iterable[Outcome], videos: Videos) -> Generator[Outcome]:
        """Count and yield `outcomes`. A line or zone that does not fit a video adds an error for it."""
        job = self._job
        for source, group in videos.group_outcomes(outcomes):
            self.counter = counter = PeopleCounter(
                self.counter.lines,
                self.counter.zones,
                fps=videos.get_fps(source),
                min_duration=job.min_duration,
                interval=job.interval,
                rotate=job.rotate,
            )
            for outcome in group:
                if not isinstance(result := outcome.result, str):
                    try:
                        counter.update(result.boxes, (result.width, result.height), result.time, result.frame)
                    except RegionError as error:
                        if job.join or len(videos.sources) == 1:
                            raise BingpedError(f"{source.name}: {error}") from error
                        outcome = Outcome(outcome.source_index, f"{source.name}: {error}")
                    else:
                        if len(result.boxes) > (len(self._peak.boxes) if self._peak else 0):
                            self._peak = result
                yield outcome
            counter.finish()
            self._counters.append((source.name, counter))

    def format_summary(self) -> str:
        """The number of people, and a line of totals for each line and zone."""
        rows = [self._format_people()]
        for name in self.counter.totals:
            totals = [counter.totals[name] for _, counter in self._counters]
            row = f"{name}: {sum(t.in_count for t in totals):,} in, {sum(t.out_count for t in totals):,} out"
            people = (person for _, counter in self._counters for person in counter.people.values())
            if seconds := [value for person in people if (value := person.zone_seconds.get(name))]:
                row += f"; {format_count(len(seconds), 'person', 'people')} inside"
                row += f" for {sum(seconds) / len(seconds):,.1f} s on average"
            rows.append(row + ".")
        return "\n".join(rows)

    def encode_people(self) -> Iterator[bytes]:
        """The CSV lines of `--people`. Times are in seconds."""
        zone_columns = [format_path_cell(f"{name}_seconds") for name in self.counter.zones]
        yield _encode_row(
            "source", "id", "first_time", "last_time", "first_frame", "last_frame", *zone_columns
        )
        for source_name, counter in self._counters:
            for id, person in sorted(counter.people.items()):
                times = (person.first_time, person.last_time) if counter.has_timestamps else ("", "")
                frames = person.first_frame, person.last_frame
                yield _encode_row(
                    format_path_cell(source_name), id, *times, *frames, *person.zone_seconds.values()
                )

    def encode_counts(self) -> Iterator[bytes]:
        """The CSV lines of `--counts`: one for each video, interval, and line or zone."""
        yield _COUNTS_HEADER
        for source_name, counter in self._counters:
            yield from self._encode_intervals(source_name, counter.intervals)

    def append_counts(self, results: Iterable[FrameResult], file: BinaryIO) -> Generator[FrameResult]:
        """Yield a live stream's `results`, and write each interval's rows to `file` shortly after it ends.

        A crossing that is confirmed later than that is missing from them, but not from `encode_counts`.
        """
        file.write(_COUNTS_HEADER)
        written_count, next_write_time = 0, 0.0
        for result in results:
            yield result
            if (max_end_time := self.counter.time - _LIVE_DELAY) >= next_write_time:
                intervals = [i for i in self.counter.intervals[written_count:] if i.end <= max_end_time]
                file.writelines(self._encode_intervals(result.source, intervals))
                file.flush()
                written_count += len(intervals)
                next_write_time = (max_end_time // self._job.interval + 1) * self._job.interval

    def _encode_intervals(self, source_name: str, intervals: Iterable[Interval]) -> Iterator[bytes]:
        for start, end, counts_by_name in intervals:
            for name, counts in counts_by_name.items():
                kind, seconds = ("zone", counts.seconds) if name in self.counter.zones else ("line", "")
                names = format_path_cell(source_name), format_path_cell(name)
                yield _encode_row(*names, kind, start, end, counts.in_count, counts.out_count, seconds)

    def _format_people(self) -> str:
        if not (peak := self._peak):
            return "Saw nobody."
        if not (person_count := sum(len(counter.people) for _, counter in self._counters)):
            return (
                f"Saw nobody for {self._job.min_duration:g} s or more. --min-duration counts shorter tracks."
            )
        position = f"frame {peak.frame}" if peak.time is None else format_time(peak.time)
        source = f" of {peak.source}" if len(self._counters) > 1 else ""
        return (
            f"Saw {format_count(person_count, 'person', 'people')}, "
            f"and at most {len(peak.boxes)} at once, at {position}{source}."
        )


def _encode_row(*cells: object) -> bytes:
    return (
        ",".join(str(round(cell, 6) if isinstance(cell, float) else cell) for cell in cells) + "\n"
    ).encode()
