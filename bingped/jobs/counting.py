"""Counting tracked people: distinct ids, line crossings, and entries into and time inside zones."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.errors import BingpedError
from bingped.jobs.boundaries import IN, OUT, Line, LineState, Zone, ZoneState, check_names
from bingped.jobs.job import DEFAULT_INTERVAL, DEFAULT_MIN_DURATION
from bingped.jobs.rotation import Size, check_rotation, compute_foot_points, rotate_boxes
from bingped.jobs.timeline import Timeline

# A boundary is crossed once the foot point is this many person heights beyond it.
_HYSTERESIS = 0.15
# The seconds without a box after which an id's track has ended.
_TRACK_TIMEOUT = 10.0
_TIME_TOLERANCE = 1e-6


@dataclass
class Counts:
    """Crossings of a line or of a zone's border. `seconds` is the time in a zone, summed over people."""

    in_count: int = 0
    out_count: int = 0
    seconds: float = 0.0


@dataclass
class Person:
    """One id. Times are in seconds, and `zone_seconds` is the time inside each zone, by its name."""

    first_time: float
    last_time: float
    first_frame: int
    last_frame: int
    zone_seconds: dict[str, float]


class Interval(NamedTuple):
    """The `counts` of each line and zone, by name, from `start` until before `end` seconds."""

    start: float
    end: float
    counts: dict[str, Counts]


@dataclass
class _ActiveTrack:
    person: Person
    lines: dict[str, LineState] = field(default_factory=dict)
    zones: dict[str, ZoneState] = field(default_factory=dict)
    # Increments that wait until the id is counted: name, time, direction or 0, and seconds.
    pending: list[tuple[str, float, int, float]] = field(default_factory=list)


class PeopleCounter:
    """Counts the people of one video. Call `update` for each frame, and then `finish`.

    `lines` maps names to x1, y1, x2, y2, and `zones` maps names to shapes, as `View` takes them. Both are in
    the pixels of the first frame, and scale with later ones. An id is tentative, and adds to no count, until
    it has lasted `min_duration` seconds. `rotate` is that of `View`.

    - `people`: the `Person` of each counted id.
    - `totals`: the `Counts` of each line and zone. Looking from a line's first point to its second,
      `in_count` is the crossings from right to left.
    - `intervals`: the same for every `interval` seconds of video.
    """

    def __init__(
        self,
        lines: Mapping[str, Any] | None = None,
        zones: Mapping[str, Any] | None = None,
        *,
        fps: float = 30,
        min_duration: float = DEFAULT_MIN_DURATION,
        interval: float = DEFAULT_INTERVAL,
        rotate: int = 0,
    ) -> None:
        check_rotation(rotate)
        check_names([*(lines or {}), *(zones or {})])
        if not 0 <= min_duration < math.inf:
            raise BingpedError(f"min_duration must be 0 or more seconds, got {min_duration:g}")
        if not 1e-3 <= interval < math.inf:
            raise BingpedError(f"interval must be 0.001 or more seconds, got {interval:g}")
        self.lines = {name: Line.parse(name, value) for name, value in (lines or {}).items()}
        self.zones = {name: Zone.parse(name, value) for name, value in (zones or {}).items()}
        self.people: dict[int, Person] = {}
        self.size: Size | None = None
        self.has_timestamps = False
        self.totals = self._create_counts()
        self._timeline, self._min_duration = Timeline(fps), min_duration
        self._interval, self._rotate = interval, rotate
        self._active: dict[int, _ActiveTrack] = {}
        self._counts_by_interval: dict[int, dict[str, Counts]] = defaultdict(self._create_counts)
        self._start_time, self._frame_number = math.inf, -1

    @property
    def time(self) -> float:
        """The time of the latest frame."""
        return self._timeline.time

    @property
    def intervals(self) -> list[Interval]:
        """In order of time. An interval without frames is omitted, and the first and last may be shorter."""
        end_time = self._timeline.time + self._timeline.frame_period
        return [
            Interval(
                max(index * self._interval, self._start_time),
                min((index + 1) * self._interval, end_time),
                counts,
            )
            for index, counts in sorted(self._counts_by_interval.items())
        ]

    def update(
        self, boxes: Boxes, size: Size, time: float | None = None, frame_number: int | None = None
    ) -> None:
        """Add the next frame's tracked `boxes`. `size` is its width and height. `time` is the tracker's."""
        if boxes.ids is None and len(boxes):
            raise BingpedError("counting needs a tracker's boxes, but boxes.ids is None")
        if self.size is None:
            boundaries: list[Line | Zone] = [*self.lines.values(), *self.zones.values()]
            for boundary in boundaries:
                boundary.check_frame_size(size)
            self.size, self.has_timestamps = size, time is not None
        xyxy, size = boxes.xyxy * np.tile(np.divide(self.size, size), 2), self.size
        time = self._timeline.advance(time)
        self._start_time = min(self._start_time, time)
        self._frame_number = self._frame_number + 1 if frame_number is None else frame_number
        self._get_counts(time)
        points = compute_foot_points(xyxy, size, self._rotate).tolist()
        margins = (_HYSTERESIS * geometry.compute_heights(rotate_boxes(xyxy, size, self._rotate))).tolist()
        ids = [] if boxes.ids is None else boxes.ids.tolist()
        for id, (x, y), margin in zip(ids, points, margins, strict=True):
            self._update_track(id, (x, y), margin, size, time)
        for id in [
            id for id, track in self._active.items() if time - track.person.last_time > _TRACK_TIMEOUT
        ]:
            self._end_track(id, self._min_duration)

    def finish(self) -> None:
        """End the video. If it is shorter than twice `min_duration`, an id needs only half of its length."""
        duration = self._timeline.time + self._timeline.frame_period - self._start_time
        for id in list(self._active):
            self._end_track(id, min(self._min_duration, duration / 2))

    def _update_track(
        self, id: int, point: tuple[float, float], margin: float, size: Size, time: float
    ) -> None:
        if (track := self._active.get(id)) is None:
            person = self.people.get(id) or Person(
                time, time, self._frame_number, self._frame_number, dict.fromkeys(self.zones, 0.0)
            )
            track = self._active[id] = _ActiveTrack(
                person,
                {name: LineState(line, point) for name, line in self.lines.items()},
                {name: ZoneState(zone) for name, zone in self.zones.items()},
            )
        for name, line in track.lines.items():
            if direction := line.move_to(point, margin, time):
                track.pending.append((name, line.crossing_time, direction, 0.0))
        for name, zone in track.zones.items():
            was_inside = zone.is_inside
            direction = zone.move_to(point, margin, size)
            # The first frame inside counts for one period, so N consecutive frames are N / fps seconds.
            elapsed = time - track.person.last_time if was_inside else self._timeline.frame_period
            if direction or zone.is_inside:
                track.pending.append((name, time, direction, elapsed * zone.is_inside))
        track.person.last_time, track.person.last_frame = time, self._frame_number
        self._commit_track(id, track, self._min_duration)

    def _end_track(self, id: int, min_duration: float) -> None:
        track = self._active.pop(id)
        for name, line in track.lines.items():
            if direction := line.get_final_crossing():
                track.pending.append((name, line.crossing_time, direction, 0.0))
        self._commit_track(id, track, min_duration)

    def _commit_track(self, id: int, track: _ActiveTrack, min_duration: float) -> None:
        """Count the id and its pending increments, if it has lasted `min_duration` seconds."""
        person = track.person
        if (
            person.last_time - person.first_time + self._timeline.frame_period
            < min_duration - _TIME_TOLERANCE
        ):
            return
        self.people[id] = person
        for name, time, direction, seconds in track.pending:
            for counts in (self.totals[name], self._get_counts(time)[name]):
                counts.in_count += direction == IN
                counts.out_count += direction == OUT
                counts.seconds += seconds
            if seconds:
                person.zone_seconds[name] += seconds
        track.pending.clear()

    def _get_counts(self, time: float) -> dict[str, Counts]:
        return self._counts_by_interval[math.floor((time + _TIME_TOLERANCE) / self._interval)]

    def _create_counts(self) -> dict[str, Counts]:
        return {name: Counts() for name in (*self.lines, *self.zones)}
