"""Fixed-lag refinement of an online tracker's output: linking, filtering, interpolation and smoothing."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.errors import BingpedError
from bingped.jobs.rotation import Size
from bingped.jobs.timeline import Timeline
from bingped.jobs.tracklet import MAX_GAP, Tracklet
from bingped.runtime.arguments import check_score

# The seconds after its start by which a fragment has been re-identified.
_LINK_DELAY = 2.0
# Frames are returned in blocks of the first number of seconds, once they are the second number old.
_BLOCK_DURATION, _LAG = 1.0, MAX_GAP + _LINK_DELAY
# The seconds after which an input id that returns is a new tracklet.
_ID_TIMEOUT = 60.0
# A tracklet needs this duration in seconds, and a mean score with this many times the odds of `min_score`.
_MIN_DURATION, _MIN_MEAN_ODDS = 0.25, 6.0
# Occlusion lowers a score gradually. If all ids end at once with a higher mean score, the scene has cut.
_MIN_CUT_SCORE = 0.8


class _PendingFrame(NamedTuple):
    time: float
    size: Size


class TrackRefiner:
    """Corrects a tracker's boxes with the frames that follow them, and so returns them some seconds late.

    It backdates each re-identification, removes short and low-scoring tracks, interpolates across
    occlusions, smooths the boxes, and renumbers the ids from 1. `fps` and `min_score` are the tracker's.
    Together, the lists from `update` and `finish` hold one `Boxes` for each frame, in order.
    """

    def __init__(self, fps: float = 30, min_score: float = 0) -> None:
        check_score("min_score", min_score)
        self._timeline = Timeline(fps)
        self._min_mean_score = _MIN_MEAN_ODDS * min_score / (1 + (_MIN_MEAN_ODDS - 1) * min_score)
        self._pending: deque[_PendingFrame] = deque()
        self._tracklets: dict[int, Tracklet] = {}
        self._unlinked: deque[tuple[int, Tracklet]] = deque()
        self._previous_boxes = Boxes.empty()
        self._reference_size: Size = (0, 0)
        self._shot_index = self._last_id = self._frame_count = 0

    def update(self, boxes: Boxes, size: Size, time: float | None = None) -> list[Boxes]:
        """Add the next frame, whose width and height are `size`. Return the frames that are now final."""
        if boxes.ids is None and len(boxes):
            raise BingpedError("refinement needs a tracker's boxes, but boxes.ids is None")
        time = self._timeline.advance(time)
        self._reference_size = self._reference_size if self._frame_count else size
        self._pending.append(_PendingFrame(time, size))
        self._frame_count += 1
        self._shot_index += _is_cut(self._previous_boxes, boxes)
        self._previous_boxes = boxes
        xyxy = (boxes.xyxy / self._get_scale(size)).tolist()
        for id, box, score in zip(_list_ids(boxes), xyxy, boxes.scores.tolist(), strict=True):
            if (tracklet := self._tracklets.get(id)) is None:
                tracklet = self._tracklets[id] = Tracklet()
                self._unlinked.append((id, tracklet))
            tracklet.append_sample(time, box, score, self._shot_index)
        self._link_tracklets(time - _LINK_DELAY)
        if time - self._pending[0].time < _LAG + _BLOCK_DURATION:
            return []
        return self._pop_frames(time - _LAG)

    def finish(self) -> list[Boxes]:
        """End the video, and return its remaining frames."""
        self._link_tracklets(np.inf)
        return self._pop_frames(np.inf) if self._pending else []

    def _link_tracklets(self, max_start_time: float) -> None:
        """Merge each fragment that started by `max_start_time` into the tracklet that resumes from it."""
        while self._unlinked and self._unlinked[0][1].start_time <= max_start_time:
            id, fragment = self._unlinked.popleft()
            if owner := next((t for t in self._tracklets.values() if t.is_resumed_from(fragment)), None):
                owner.merge_samples(self._tracklets.pop(id))

    def _pop_frames(self, max_time: float) -> list[Boxes]:
        frames = []
        while self._pending and self._pending[0].time <= max_time:
            frames.append(self._pending.popleft())
        times = np.array([frame.time for frame in frames])
        tables = [np.empty((0, 9))]  # Rows of frame index, box, score, center residual and id.
        for tracklet in self._tracklets.values():
            if tracklet.start_time > times[-1] or tracklet.end_time < times[0]:
                continue
            if not tracklet.id and self._is_valid(tracklet):
                tracklet.id = self._last_id = self._last_id + 1
            if tracklet.id:
                indices, values = tracklet.interpolate_samples(times)
                tables.append(np.column_stack([indices, values, np.full(len(indices), tracklet.id)]))
            tracklet.discard_samples(times[-1])
        self._tracklets = {id: t for id, t in self._tracklets.items() if t.end_time > times[0] - _ID_TIMEOUT}
        table = np.concatenate(tables)
        return [self._build_boxes(table[table[:, 0] == n], frame.size) for n, frame in enumerate(frames)]

    def _is_valid(self, tracklet: Tracklet) -> bool:
        period = self._timeline.frame_period
        min_duration = min(_MIN_DURATION, self._frame_count * period / 2)
        is_long = tracklet.end_time - tracklet.start_time + period >= min_duration
        return is_long and tracklet.compute_mean_score() >= self._min_mean_score

    def _build_boxes(self, rows: np.ndarray, size: Size) -> Boxes:
        # Smoothing also removes camera shake. That is the residual that all boxes share, so it is added back.
        residuals = [row for row in rows[:, 6:8].tolist() if not math.isnan(row[0])] or [[0, 0]]
        shake = [median(values) for values in zip(*residuals, strict=True)]
        xyxy = geometry.clip_boxes((rows[:, 1:5] + shake * 2) * self._get_scale(size), *size)
        order = np.argsort(-rows[:, 5], kind="stable")
        order = order[(geometry.compute_sizes(xyxy)[order] > 0).all(axis=1)]
        return Boxes(xyxy[order], rows[order, 5], rows[order, 8])

    def _get_scale(self, size: Size) -> np.ndarray:
        """Pixels of a frame of `size` per pixel of the first frame, for x1, y1, x2, y2."""
        return np.array([size[0] / self._reference_size[0], size[1] / self._reference_size[1]] * 2)


def _list_ids(boxes: Boxes) -> list[int]:
    return [] if boxes.ids is None else boxes.ids.tolist()


def _is_cut(previous: Boxes, current: Boxes) -> bool:
    have_all_ended = len(previous) > 0 and set(_list_ids(previous)).isdisjoint(_list_ids(current))
    return have_all_ended and bool(previous.scores.mean() >= _MIN_CUT_SCORE)
