"""The search for untracked people: when the detector runs, and on which windows of the frame."""

import math
from dataclasses import dataclass

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.frames.pyramid import Pyramid
from bingped.runtime.network import logit
from frp.detector import Detector
from frp.tracking.motion import MotionDetector

# The maximum seconds between searches of the changed regions, and between searches of the full frame.
_SEARCH_INTERVAL, _FULL_SEARCH_INTERVAL = 0.3, 4.0
# Above the first frame rate, each further so many frames a second allow one full search a second.
_BASE_FPS, _FRAMES_PER_FULL_SEARCH = 8, 5
# A proposal with a higher IoU with a tracked box is skipped.
_MAX_TRACKED_IOU = 0.6
# A window extends this fraction of a changed region's height beyond it, which may be only part of a person.
_WINDOW_MARGIN = 0.6
# If the windows cover more than this fraction of the frame, the full frame is searched.
_MAX_WINDOW_FRACTION = 0.6


@dataclass
class DetectionScheduler:
    """The detector passes of one shot of a video."""

    detector: Detector
    fps: float
    top: int | None
    last_search_time: float = -math.inf
    last_full_search_time: float = -math.inf

    def is_due(self, next_frame_time: float) -> bool:
        """Whether a search at `next_frame_time` would exceed the search interval."""
        return next_frame_time - self.last_search_time > _SEARCH_INTERVAL

    def request_full_search(self) -> None:
        """Make the next search cover the full frame."""
        self.last_full_search_time = -math.inf

    def detect_untracked(
        self, frame: Pyramid, time: float, tracked_xyxy: np.ndarray, motion: MotionDetector
    ) -> Boxes:
        """Detections in `frame`, other than at the (N, 4) `tracked_xyxy`. Their scores are logits."""
        windows = full_frame = np.array([[0, 0, frame.width, frame.height]])
        if time - self.last_full_search_time < self._get_full_search_interval(len(tracked_xyxy) > 0):
            motion.ignore_changes(tracked_xyxy)
            min_height = self.detector.proposer.search.min_height
            windows = _build_windows(motion.find_changed_regions(), frame, min_height)
        if geometry.compute_areas(windows).sum() > _MAX_WINDOW_FRACTION * frame.width * frame.height:
            windows, self.last_full_search_time = full_frame, time
        self.last_search_time = time
        motion.reset_reference()
        if not len(windows):
            return Boxes.empty()
        proposals = Boxes.concatenate([self._propose_boxes(frame, window) for window in windows.tolist()])
        max_ious = geometry.compute_pairwise_iou(proposals.xyxy, tracked_xyxy).max(axis=1, initial=0)
        candidates = self.detector.video_detector.run_roi_heads(
            frame, proposals[max_ious <= _MAX_TRACKED_IOU]
        )
        detections = self.detector.postprocess_detections(candidates, 0)
        return Boxes(detections.xyxy, logit(detections.scores))

    def _get_full_search_interval(self, has_tracks: bool) -> float:
        """Only a full search finds a person next to a tracked one. Higher frame rates can afford more."""
        rate = (self.fps - _BASE_FPS) / _FRAMES_PER_FULL_SEARCH if has_tracks else 0
        return 1 / max(rate, 1 / _FULL_SEARCH_INTERVAL)

    def _propose_boxes(self, frame: Pyramid, window: list[int]) -> Boxes:
        x1, y1, x2, y2 = window
        if (x2 - x1, y2 - y1) != (frame.width, frame.height):
            frame = Pyramid(np.ascontiguousarray(frame.get_octave(0)[y1:y2, x1:x2]))
        return self.detector.video_detector.select_proposals(frame, self.top).shifted(x1, y1)


def _build_windows(regions: np.ndarray, frame: Pyramid, min_height: float) -> np.ndarray:
    """Disjoint integer boxes that contain the (N, 4) changed `regions` and a margin."""
    heights = np.maximum(geometry.compute_heights(regions), min_height)[:, None]
    padded = regions + _WINDOW_MARGIN * heights * [-1, -1, 1, 1]
    merged: list[np.ndarray] = []
    for window in geometry.clip_boxes(padded, frame.width, frame.height).astype(int):
        while overlapping := [
            index
            for index, other in enumerate(merged)
            if (np.maximum(window, other)[:2] < np.minimum(window, other)[2:]).all()
        ]:
            other = merged.pop(overlapping[0])
            window = np.r_[np.minimum(window, other)[:2], np.maximum(window, other)[2:]]
        merged.append(window)
    return np.array(merged, int).reshape(-1, 4)
