"""Frame differencing on thumbnails: camera motion, scene cuts, and the regions that have changed."""

import math

import cv2
import numpy as np

# The height of the smallest person, in thumbnail pixels.
_MIN_PERSON_HEIGHT = 6
# A pixel has changed if it differs by this many gray levels, or in a dark frame by this fraction of the mean.
_CHANGE_THRESHOLD, _RELATIVE_CHANGE_THRESHOLD = 16, 0.25
# Smaller connected components are noise, foliage or the edge of a shadow.
_MIN_COMPONENT_AREA = 5
# Below this fraction of changed pixels between two frames, the camera is static.
_MAX_STATIC_FRACTION = 0.12
# The smallest fraction of a frame that letterboxing is assumed to leave.
_MIN_CONTENT_FRACTION = 0.15
# In a letterbox row, this fraction of the pixels is constant to within that many levels. Text is not.
_LETTERBOX_FRACTION, _LETTERBOX_TOLERANCE = 0.8, 2
# A smaller shift, in thumbnail pixels, is caused by a moving crowd.
_MIN_SHIFT = 0.2
# Limbs and shadows extend beyond a box by this fraction of its height.
_BOX_MARGIN = 0.08


def create_thumbnail(bgr: np.ndarray, min_height: float) -> np.ndarray:
    """A gray copy of `bgr` in which a person of `min_height` pixels is a few pixels tall."""
    step = min(min_height, 60) / _MIN_PERSON_HEIGHT
    size = max(round(bgr.shape[1] / step), 1), max(round(bgr.shape[0] / step), 1)
    return cv2.cvtColor(cv2.resize(bgr, size), cv2.COLOR_BGR2GRAY)


class MotionDetector:
    """Compares a frame with the previous one, and with each region as it was at its last detector pass.

    `size` is the width and height of the frame that `thumbnail` was made from.
    """

    def __init__(self, thumbnail: np.ndarray, size: tuple[int, int]) -> None:
        self._thumbnail, self._reference, self.size = thumbnail, thumbnail.copy(), size

    def register_frame(self, thumbnail: np.ndarray) -> tuple[tuple[float, float], float]:
        """The shift from the previous frame to `thumbnail`, in frame pixels, and their correlation after it.

        The correlation is 1 if few pixels have changed, and 0 if only one of the two is uniform.
        """
        old, new = self._thumbnail, thumbnail
        if old.shape != new.shape:
            new = cv2.resize(new, old.shape[::-1])
        changed = _compute_change_mask(old, new)
        changed_count = cv2.countNonZero(changed)
        if changed_count < _MAX_STATIC_FRACTION * _MIN_CONTENT_FRACTION * old.size:
            return (0, 0), 1
        content = _find_content(old, new)
        old, new = old[content], new[content]
        if min(old.shape) < 4 or cv2.countNonZero(changed[content]) < _MAX_STATIC_FRACTION * old.size:
            return (0, 0), 1
        if min(np.ptp(old), np.ptp(new)) <= _LETTERBOX_TOLERANCE:
            return (0, 0), 0
        old, new, size = old.astype(np.float32), new.astype(np.float32), old.shape[::-1]
        (x, y), _ = cv2.phaseCorrelate(old.copy(), new.copy(), cv2.createHanningWindow(size, cv2.CV_32F))
        aligned = cv2.warpAffine(old, np.array([[1, 0, x], [0, 1, y]]), size, borderMode=cv2.BORDER_REPLICATE)
        correlation, static_correlation = (
            float(cv2.matchTemplate(image, new, cv2.TM_CCOEFF_NORMED)[0, 0]) for image in (aligned, old)
        )
        if math.hypot(x, y) <= _MIN_SHIFT or correlation <= static_correlation:
            return (0, 0), static_correlation
        return (x * self._scale[0], y * self._scale[1]), correlation

    def set_frame(self, thumbnail: np.ndarray, size: tuple[int, int]) -> None:
        """Make `thumbnail` the current frame."""
        if thumbnail.shape != self._reference.shape:
            self._reference = thumbnail.copy()
        self._thumbnail, self.size = thumbnail, size

    def ignore_changes(self, xyxy: np.ndarray) -> None:
        """Update the reference in and around the (N, 4) boxes of tracked people."""
        margins = _BOX_MARGIN * (xyxy[:, 3:] - xyxy[:, 1:2]) * [-1, -0.5, 1, 0.5]
        corners = np.maximum((xyxy + margins) / self._scale + [0, 0, 1, 1], 0).astype(int)
        for x1, y1, x2, y2 in corners.tolist():
            self._reference[y1:y2, x1:x2] = self._thumbnail[y1:y2, x1:x2]

    def find_changed_regions(self) -> np.ndarray:
        """(N, 4) boxes, in frame pixels, around the components that differ from the reference."""
        changed = _compute_change_mask(self._reference, self._thumbnail)
        if cv2.countNonZero(changed) < _MIN_COMPONENT_AREA:
            return np.empty((0, 4))
        count, labels, stats, _ = cv2.connectedComponentsWithStats(
            cv2.dilate(changed, np.ones((3, 3), np.uint8))
        )
        xywh = stats[1:][
            np.bincount(labels[changed > 0].astype(int), minlength=count)[1:] >= _MIN_COMPONENT_AREA
        ]
        return np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:4]] * self._scale

    def reset_reference(self) -> None:
        """Make the current frame the reference."""
        self._reference = self._thumbnail.copy()

    @property
    def _scale(self) -> np.ndarray:
        """Frame pixels per thumbnail pixel, for x1, y1, x2, y2."""
        height, width = self._thumbnail.shape
        return np.array([self.size[0] / width, self.size[1] / height] * 2)


def _compute_change_mask(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    threshold = min(_CHANGE_THRESHOLD, max(_RELATIVE_CHANGE_THRESHOLD * cv2.mean(new)[0], 4))
    return cv2.threshold(cv2.absdiff(old, new), threshold, 1, cv2.THRESH_BINARY)[1]


def _find_content(old: np.ndarray, new: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns inside any letterbox or pillarbox bars, which correlate even across a cut."""
    level = sorted(new[[0, 0, -1, -1], [0, -1, 0, -1]].tolist())[1]  # A corner may hold a timestamp.
    low, high = level - _LETTERBOX_TOLERANCE, level + _LETTERBOX_TOLERANCE
    is_bar = cv2.min(cv2.inRange(old, (low,), (high,)), cv2.inRange(new, (low,), (high,)))
    rows, columns = (
        np.flatnonzero(cv2.reduce(is_bar, axis, cv2.REDUCE_AVG) < 255 * _LETTERBOX_FRACTION)
        for axis in (1, 0)
    )
    if not (len(rows) and len(columns)):
        return np.s_[:, :]
    # The outermost row or column may be a blend of bar and content.
    return np.s_[rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]]
