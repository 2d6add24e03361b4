"""Updating the tracks of one shot, which is the frames between two scene cuts.

The predicted boxes serve as proposals. Block matching updates the tracks whose pixels have not changed, and
the RoI network verifies the others. The detector runs a few times a second, where the frame has changed.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.frames.pyramid import Pyramid
from frp.candidates import compute_keep_indices
from frp.tracking.appearance import compute_descriptors
from frp.tracking.association import associate_detections, reidentify_tracks
from frp.tracking.block_matching import extract_patches, match_blocks
from frp.tracking.motion import MotionDetector
from frp.tracking.scheduler import DetectionScheduler
from frp.tracking.track import CONFIDENT_LOGIT, Detection, Track, stack_boxes

# The maximum seconds between two attempts to update a track.
_UPDATE_INTERVAL = 0.1
# Block matching is accepted below this cost, and for these seconds after a verification: the first for a
# confident track that has been verified more than once, and the second for any other.
_MAX_MATCHING_COST, _LONG_TEMPLATE_TIMEOUT, _SHORT_TEMPLATE_TIMEOUT = 0.4, 0.6, 0.3
# A track is verified at every attempt for its first seconds.
_NEW_TRACK_DURATION = 0.5
# The seconds after which a lost track becomes dormant, which leaves only re-identification, and is deleted.
LOST_TIMEOUT, _DORMANT_TIMEOUT = 3.0, 20.0
# The ages in seconds between which a new track may take over the id of a lost one.
_MIN_REID_AGE, _MAX_REID_AGE = 0.5, 1.0
# The logit that a detection needs to update or start a track.
_MIN_LOGIT = -1.5
# A pedestrian's width, and the distance within which a box touches the frame's edge, in person heights.
_TYPICAL_ASPECT, _EDGE_TOLERANCE = 0.4, 0.02
# Tracks with a higher IoU are at risk of an id switch.
NEIGHBOR_IOU = 0.1


class Shot:
    """`time` is that of its latest frame. A track is activated when its score reaches `activation_score`."""

    def __init__(
        self, scheduler: DetectionScheduler, motion: MotionDetector, time: float, activation_score: float
    ) -> None:
        self.scheduler, self.motion = scheduler, motion
        self.start_time = self.time = time
        self.tracks: list[Track] = []
        self._dormant_tracks: list[Track] = []
        self._detector, self._activation_score = scheduler.detector, activation_score

    def predict_tracks(
        self, frame: Pyramid, thumbnail: np.ndarray, time: float, camera_shift: tuple[float, float]
    ) -> None:
        """Advance every track to `frame`, and delete those that have expired."""
        (old_width, old_height), size = self.motion.size, (frame.width, frame.height)
        for track in self.tracks + self._dormant_tracks:
            track.predict_state(time - self.time, camera_shift)
        if size != self.motion.size:
            self.scheduler.request_full_search()
            for track in self.tracks + self._dormant_tracks:
                track.rescale_state(frame.width / old_width, frame.height / old_height)
        self.motion.set_frame(thumbnail, size)
        self.time = time
        self._expire_tracks(frame, camera_shift != (0, 0))

    def update_tracks(self, frame: Pyramid, next_frame_time: float, has_camera_moved: bool) -> None:
        """Take the measurements that would be overdue at `next_frame_time`, the cheapest first."""
        is_search_due = self.scheduler.is_due(next_frame_time)
        update_all = is_search_due or has_camera_moved
        due = [
            t for t in self.tracks if update_all or next_frame_time - t.last_attempt_time > _UPDATE_INTERVAL
        ]
        if due or is_search_due:
            matched, matched_boxes = self._match_templates(frame, due)
            unmatched = [track for track in due if track not in matched]
            unmatched = unmatched if update_all else self._select_uncertain(unmatched)
            network_boxes = self._verify_tracks(frame, unmatched)
            if is_search_due:
                tracked = Boxes.concatenate([matched_boxes, network_boxes])
                tracked_xyxy = tracked.xyxy[tracked.scores > 0]
                new_boxes = self.scheduler.detect_untracked(frame, self.time, tracked_xyxy, self.motion)
                network_boxes = Boxes.concatenate([network_boxes, new_boxes])
            if matched or unmatched or len(network_boxes):
                self._assign_detections(frame, {*matched, *unmatched}, matched_boxes, network_boxes)
        visible = [track for track in self.tracks if track.is_activated and track.logit > _MIN_LOGIT]
        self.motion.ignore_changes(geometry.clip_boxes(stack_boxes(visible), frame.width, frame.height))

    def _expire_tracks(self, frame: Pyramid, has_camera_moved: bool) -> None:
        """Delete tracks that left the frame or failed while tentative. Long-lost ones become dormant.

        So do those that a moving camera left behind, since it may return to them.
        """
        tracks, self.tracks = self.tracks, []
        for track in tracks:
            x, y = track.center.positions
            is_inside = 0 < x < frame.width and 0 < y < frame.height
            is_expired = not track.is_activated or self.time - track.last_update_time >= LOST_TIMEOUT
            if is_inside and not (track.is_lost and is_expired):
                self.tracks.append(track)
            elif track.is_activated and (is_inside or has_camera_moved):
                track.mark_dormant()
                self._dormant_tracks.append(track)
        self._dormant_tracks = [
            t for t in self._dormant_tracks if self.time - t.last_update_time < _DORMANT_TIMEOUT
        ]

    def _match_templates(self, frame: Pyramid, tracks: list[Track]) -> tuple[set[Track], Boxes]:
        """Those of `tracks` that block matching finds, and their boxes with the tracks' logits."""

        def has_valid_template(track: Track) -> bool:
            is_stable = track.logit > CONFIDENT_LOGIT and track.last_verification_time > track.start_time
            timeout = _LONG_TEMPLATE_TIMEOUT if is_stable else _SHORT_TEMPLATE_TIMEOUT
            return not track.is_lost and self.time - track.last_verification_time < timeout

        if not (tracks := list(filter(has_valid_template, tracks))):
            return set(), Boxes.empty()
        xyxy, costs = match_blocks(frame, stack_boxes(tracks), np.array([track.template for track in tracks]))
        is_match = costs < _MAX_MATCHING_COST
        return set(compress(tracks, is_match)), Boxes(xyxy, np.array([t.logit for t in tracks]))[is_match]

    def _select_uncertain(self, tracks: list[Track]) -> list[Track]:
        """Those of `tracks` to verify before the next search: new, low-scoring, or overlapping another."""
        if not (tracks := [track for track in tracks if track.logit > _MIN_LOGIT]):
            return []
        overlap_counts = (
            geometry.compute_pairwise_iou(stack_boxes(tracks), stack_boxes(self.tracks)) > NEIGHBOR_IOU
        ).sum(axis=1)
        return [
            track
            for track, count in zip(tracks, overlap_counts.tolist(), strict=True)
            if count > 1
            or track.logit < CONFIDENT_LOGIT
            or self.time - track.start_time < _NEW_TRACK_DURATION
        ]

    def _verify_tracks(self, frame: Pyramid, tracks: list[Track]) -> Boxes:
        """Run the RoI network on the predicted boxes that are accurate enough. The scores are logits."""
        localized = [track for track in tracks if track.localization_probability > 0.1]
        # The others depend on the search, which must be a full one to find a person who has not moved.
        if any(not track.is_lost and track not in localized for track in tracks):
            self.scheduler.request_full_search()
        if not localized:
            return Boxes.empty()
        return self._detector.rescore_boxes(
            frame, geometry.clip_boxes(stack_boxes(localized), frame.width, frame.height)
        )

    def _assign_detections(
        self, frame: Pyramid, attempted: set[Track], matched_boxes: Boxes, network_boxes: Boxes
    ) -> None:
        """Update or start a track with each box. Tracks in `attempted` that get none are marked lost."""
        boxes = Boxes.concatenate([matched_boxes, network_boxes])
        indices = compute_keep_indices(boxes, self._detector.config)
        indices = indices[
            (boxes.scores[indices] > _MIN_LOGIT) & (geometry.compute_areas(boxes.xyxy[indices]) > 0)
        ]
        boxes = boxes[indices]
        boxes = replace(boxes, xyxy=_extend_truncated_boxes(boxes.xyxy, frame.width))
        patches = extract_patches(frame, boxes.xyxy)
        descriptors, visibilities = compute_descriptors(patches), _estimate_visibilities(boxes.xyxy)
        detections = [
            Detection(xyxy, logit, descriptor, visibility, patch if index >= len(matched_boxes) else None)
            for xyxy, logit, descriptor, visibility, patch, index in zip(
                boxes.xyxy.tolist(),
                boxes.scores.tolist(),
                descriptors,
                visibilities,
                patches,
                indices,
                strict=True,
            )
        ]
        # A verification may regress onto a neighbor, so tracks that were not attempted take part too.
        matches = associate_detections(self.tracks, detections)
        for index, track in enumerate(self.tracks):
            if index in matches:
                track.update_state(detections[matches[index]], self.time)
            elif track in attempted:
                track.mark_lost(self.time)
        assigned = set(matches.values())
        self.tracks += [
            Track(detection, self.time)
            for index, detection in enumerate(detections)
            if index not in assigned and detection.patch is not None and detection.logit > _MIN_LOGIT
        ]
        for track in self.tracks:
            track.is_activated |= track.score >= self._activation_score
        self._reidentify_tracks()

    def _reidentify_tracks(self) -> None:
        lost = [track for track in self.tracks if track.is_lost and track.is_activated] + self._dormant_tracks
        new = [
            track
            for track in self.tracks
            if track.is_activated
            and not track.is_lost
            and _MIN_REID_AGE <= self.time - track.start_time < _MAX_REID_AGE
        ]
        for lost_index, new_index in reidentify_tracks(lost, new).items():
            new[new_index].inherit_identity(lost[lost_index])
            (self.tracks if lost[lost_index] in self.tracks else self._dormant_tracks).remove(
                lost[lost_index]
            )


def _extend_truncated_boxes(xyxy: np.ndarray, frame_width: int) -> np.ndarray:
    """Widen boxes that a side of the frame truncates, so that a leaving person's center keeps moving out."""
    x1, y1, x2, y2 = xyxy.T
    width, tolerance = _TYPICAL_ASPECT * (y2 - y1), _EDGE_TOLERANCE * (y2 - y1)
    extended_x1 = np.where(x1 < tolerance, np.minimum(x1, x2 - width), x1)
    extended_x2 = np.where(x2 > frame_width - tolerance, np.maximum(x2, x1 + width), x2)
    return np.column_stack([extended_x1, y1, extended_x2, y2])


def _estimate_visibilities(xyxy: np.ndarray) -> list[float]:
    """For each box, 1 minus its largest coverage by a box whose feet are lower, and so nearer."""
    is_nearer = xyxy[:, 3] > xyxy[:, 3, None]
    return (1 - (geometry.compute_pairwise_ioa(xyxy, xyxy) * is_nearer).max(axis=1, initial=0)).tolist()
