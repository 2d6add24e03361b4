"""Assigning detections to tracks, and new tracks to lost ones. Costs are twice a negative log-likelihood."""

from collections.abc import Sequence

import numpy as np

from bingped.boxes import geometry
from frp.tracking.appearance import compute_appearance_evidence
from frp.tracking.track import CENTER_STD, Detection, Track, stack_boxes

# The standard deviation of the log height between detections of one person.
_LOG_HEIGHT_STD = 0.15
_MAX_DETECTION_COST, _MAX_REIDENTIFICATION_COST = 12, 11
# An activated track chooses before a tentative one, unless its cost is higher by this much.
_ACTIVATION_BONUS = 5
# A new track may have started this many seconds before the last update of the track that it continues.
_MAX_OVERLAP = 0.15


def associate_detections(tracks: Sequence[Track], detections: Sequence[Detection]) -> dict[int, int]:
    """Map track indices to detection indices."""
    if not (tracks and detections):
        return {}
    xyxy, descriptors = np.array([d.xyxy for d in detections]), np.array([d.descriptor for d in detections])
    costs = _compute_costs(tracks, xyxy, descriptors, np.array([d.visibility for d in detections]))
    bonuses = _ACTIVATION_BONUS * np.array([[track.is_activated] for track in tracks])
    return _assign_greedily(np.where(costs < _MAX_DETECTION_COST, costs - bonuses, np.inf))


def reidentify_tracks(lost: Sequence[Track], new: Sequence[Track]) -> dict[int, int]:
    """Map indices of `lost` tracks to indices of the `new` tracks that continue them.

    A person's first detection after an occlusion still shows the occluder, unlike a track's mean.
    """
    if not (lost and new):
        return {}
    costs = _compute_costs(lost, stack_boxes(new), np.array([track.descriptor for track in new]), 1)
    is_later = np.less_equal.outer(
        [t.last_update_time for t in lost], [t.start_time + _MAX_OVERLAP for t in new]
    )
    return _assign_greedily(np.where(is_later & (costs < _MAX_REIDENTIFICATION_COST), costs, np.inf))


def _compute_costs(
    tracks: Sequence[Track], xyxy: np.ndarray, descriptors: np.ndarray, visibilities: np.ndarray | float
) -> np.ndarray:
    """(len(tracks), len(xyxy)) costs of position, height and, in proportion to `visibilities`, appearance."""
    x, y, height, variance = np.array(
        [(*track.center.positions, track.height, track.center.position_variance) for track in tracks]
    ).T[..., None]
    min_variance, centers = 4 * CENTER_STD**2, geometry.compute_centers(xyxy)
    variance = variance + min_variance
    costs = ((centers[:, 0] - x) ** 2 + (centers[:, 1] - y) ** 2) / (variance * height**2)
    # The Gaussian's normalization, which penalizes tracks with an uncertain position.
    costs += 2 * np.log(variance / min_variance)
    costs += (np.log(geometry.compute_heights(xyxy) / height) / _LOG_HEIGHT_STD) ** 2
    evidence = compute_appearance_evidence(np.array([track.descriptor for track in tracks]), descriptors)
    return costs - 2 * visibilities * evidence


def _assign_greedily(costs: np.ndarray) -> dict[int, int]:
    """Map rows to columns one to one, by increasing finite cost."""
    rows, columns = np.nonzero(np.isfinite(costs))
    order = np.argsort(costs[rows, columns], kind="stable")
    matches: dict[int, int] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in matches and column not in matches.values():
            matches[row] = column
    return matches
