"""The online tracker: it assigns each frame to a shot, and reports that shot's tracks with ids."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.boxes.counts import check_top
from bingped.boxes.nms import argsort_scores
from bingped.frames.images import Channels, convert_to_bgr
from bingped.frames.pyramid import Pyramid
from bingped.jobs.timeline import Timeline
from bingped.runtime.arguments import check_type
from bingped.runtime.kernel import report_compilation
from frp.detector import Detector
from frp.tracking.appearance import compute_descriptors
from frp.tracking.block_matching import extract_patches, match_blocks
from frp.tracking.motion import MotionDetector, create_thumbnail
from frp.tracking.scheduler import DetectionScheduler
from frp.tracking.shot import LOST_TIMEOUT, NEIGHBOR_IOU, Shot
from frp.tracking.track import Track, stack_boxes

# False positives accumulate over frames, so a new id needs this many times the odds of `min_score`.
_ACTIVATION_ODDS = 2
# The correlations with a shot's last frame that continue it, and that prefer it to any later shot.
_MIN_CORRELATION, _MIN_RESUME_CORRELATION = 0.45, 0.75
_MAX_SUSPENDED_SHOTS = 2


class Tracker:
    """Call it with the frames of one video, in order, to get the people in each with persistent ids.

    `top` and `min_score` are those of the detector's call, but a new id needs twice the odds of `min_score`.
    It can be pickled with its state.
    """

    def __init__(
        self, detector: Detector, fps: float = 30, *, top: int | None = None, min_score: float | None = None
    ) -> None:
        check_type("detector", detector, Detector, "an frp.Detector")
        check_top(top)
        self._timeline = Timeline(fps)
        self.detector, self.fps = detector, fps
        self._top, self._min_score = top, detector.resolve_min_score(min_score)
        self._shots: list[Shot] = []  # The last is the current one.
        self._last_id = 0

    @classmethod
    def load(
        cls, fps: float = 30, *, top: int | None = None, min_score: float | None = None, **options: Any
    ) -> Self:
        """A tracker with `Detector.load(**options)`."""
        return cls(Detector.load(**options), fps, top=top, min_score=min_score)

    def __repr__(self) -> str:
        return f"<Tracker: fps={self.fps:g}, min_score={self._min_score:.3g}, ids so far: {self._last_id}>"

    def __call__(self, frame: Any, time: float | None = None, channels: Channels | None = None) -> Boxes:
        """The people in the next frame, by decreasing score, with `ids` from 1.

        `time` is in seconds. If it is None or does not increase, frames are 1 / `fps` apart.
        """
        pyramid = Pyramid(convert_to_bgr(frame, channels))
        time = self._timeline.advance(time)
        thumbnail = create_thumbnail(pyramid.get_octave(0), self.detector.proposer.search.min_height)
        shot, camera_shift = self._select_shot(thumbnail, (pyramid.width, pyramid.height), time)
        shot.predict_tracks(pyramid, thumbnail, time, camera_shift)
        next_frame_time = time + min(self._timeline.interval, 1 / self.fps) - 1e-4
        shot.update_tracks(pyramid, next_frame_time, has_camera_moved=camera_shift != (0, 0))
        return self._report_tracks(shot.tracks, pyramid)

    def warm_up(self, on_compile: Callable[[], object] | None = None) -> None:
        """Load the kernels and networks now. `on_compile` is called if the kernels must be compiled."""
        with report_compilation(on_compile):
            self.detector.warm_up()
            frame, xyxy = Pyramid(np.zeros((48, 24, 3), np.uint8)), np.array([[0, 0, 24, 48]], np.float32)
            patches = extract_patches(frame, self.detector.rescore_boxes(frame, xyxy).xyxy)
            match_blocks(frame, xyxy, patches)
            compute_descriptors(patches)

    def _select_shot(
        self, thumbnail: np.ndarray, size: tuple[int, int], time: float
    ) -> tuple[Shot, tuple[float, float]]:
        """The shot that a frame belongs to, and the camera's shift since that shot's last frame.

        Corrupt frames cannot be distinguished from a cut until they end, so a cut only suspends a shot.
        """
        shots = [shot for shot in self._shots if time - shot.time < LOST_TIMEOUT]
        registrations = [shot.motion.register_frame(thumbnail) for shot in shots]
        correlations = [correlation for _, correlation in registrations]
        resumable = [index for index, value in enumerate(correlations) if value >= _MIN_RESUME_CORRELATION]
        if resumable or max(correlations, default=0) >= _MIN_CORRELATION:
            index = resumable[0] if resumable else int(np.argmax(correlations))
            self._shots = shots[: index + 1]
            return shots[index], registrations[index][0]
        if len(shots) > _MAX_SUSPENDED_SHOTS:
            shots.remove(min(shots, key=lambda shot: shot.time - shot.start_time))
        scheduler = DetectionScheduler(self.detector, self.fps, self._top)
        activation_score = _compute_activation_score(self.detector.min_score)
        self._shots = [*shots, Shot(scheduler, MotionDetector(thumbnail, size), time, activation_score)]
        return self._shots[-1], (0, 0)

    def _report_tracks(self, tracks: list[Track], frame: Pyramid) -> Boxes:
        scores = np.array([track.score for track in tracks], np.float32)
        # A person whose predicted box is partly outside the frame may have left.
        xyxy = stack_boxes(tracks)
        clipped = geometry.clip_boxes(xyxy, frame.width, frame.height)
        scores *= geometry.compute_areas(clipped) / geometry.compute_areas(xyxy)
        order = [
            i for i in argsort_scores(scores).tolist() if self._is_reported(tracks[i], scores[i], tracks)
        ]
        for index in order:
            if not tracks[index].id:
                tracks[index].id = self._last_id = self._last_id + 1
        return Boxes(clipped[order], scores[order], np.array([tracks[i].id for i in order], np.int64))

    def _is_reported(self, track: Track, score: float, tracks: list[Track]) -> bool:
        if track.id:
            return score >= self._min_score
        min_height = self.detector.proposer.search.min_height
        if score < _compute_activation_score(self._min_score) or track.height < min_height:
            return False
        if track.last_update_time > track.start_time:
            return True
        # A single detection next to a reported track is often a duplicate of that partly occluded person.
        reported_xyxy = stack_boxes([other for other in tracks if other.id])
        return not (geometry.compute_pairwise_iou(stack_boxes([track]), reported_xyxy) > NEIGHBOR_IOU).any()


def _compute_activation_score(min_score: float) -> float:
    return _ACTIVATION_ODDS * min_score / (1 + (_ACTIVATION_ODDS - 1) * min_score)
