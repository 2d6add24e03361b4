"""Ordering boxes by score, and greedy non-maximum suppression."""

import numpy as np

from bingped.boxes import Boxes
from bingped.runtime.kernel import kernel

# Overlaps are compared in fixed point: LLVM vectorises a maximum of integers, but not one of floats.
_FIXED_POINT_SCALE = np.float32(1 << 22)


def argsort_scores(scores: np.ndarray, top: int | None = None) -> np.ndarray:
    """A stable argsort by decreasing float32 score, truncated to `top`.

    Sorting integers that hold both score and index is several times faster than NumPy's stable argsort.
    """
    keys = _compute_sort_keys(scores.view(np.int32))
    if top is not None and top < len(keys):
        keys.partition(top)
        keys = keys[:top]
    keys.sort()
    return keys & 0xFFFFFFFF


@kernel
def _compute_sort_keys(bits: np.ndarray) -> np.ndarray:
    keys = np.empty(len(bits), np.int64)
    for i in range(len(bits)):
        keys[i] = ~(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF)) << 32 | i
    return keys


def apply_nms(boxes: Boxes, overlap: float, top: int | None = None, over_smaller: bool = False) -> Boxes:
    """Drop each box that overlaps an earlier, kept one by more than `overlap`. `boxes` must be sorted.

    Overlap is IoU, or with `over_smaller` the intersection over the area of the smaller box.
    """
    return boxes[compute_nms_indices(boxes.xyxy, overlap, top, over_smaller)[0]]


def compute_nms_indices(
    xyxy: np.ndarray, overlap: float, top: int | None = None, over_smaller: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The indices that `apply_nms` keeps, and for each its maximum overlap with an earlier kept box."""
    top = len(xyxy) if top is None else min(top, len(xyxy))
    keep_indices, overlaps = np.empty(top, np.int64), np.empty(top, np.float32)
    count = _run_greedy_nms(
        xyxy, float(overlap), over_smaller, np.empty((5, top), np.float32), keep_indices, overlaps
    )
    return keep_indices[:count], overlaps[:count]


@kernel
def _run_greedy_nms(
    xyxy: np.ndarray,
    max_overlap: float,
    over_smaller: bool,
    columns: np.ndarray,
    keep_indices: np.ndarray,
    overlaps: np.ndarray,
) -> int:
    # The kept boxes are stored column by column so that the inner loop vectorises.
    left, top, right, bottom, areas = columns[0], columns[1], columns[2], columns[3], columns[4]
    zero, epsilon = np.float32(0), np.float32(1e-9)
    count = 0
    for i in range(len(xyxy)):
        if count == len(keep_indices):
            break
        x1, y1, x2, y2 = xyxy[i, 0], xyxy[i, 1], xyxy[i, 2], xyxy[i, 3]
        area = (x2 - x1) * (y2 - y1)
        highest_overlap = np.int32(0)
        for j in range(count):
            width = max(min(x2, right[j]) - max(x1, left[j]), zero)
            intersection = width * max(min(y2, bottom[j]) - max(y1, top[j]), zero)
            denominator = min(area, areas[j]) if over_smaller else area + areas[j] - intersection
            highest_overlap = max(
                highest_overlap, np.int32(intersection / (denominator + epsilon) * _FIXED_POINT_SCALE)
            )
        if highest_overlap <= max_overlap * _FIXED_POINT_SCALE:
            left[count], top[count], right[count], bottom[count], areas[count] = x1, y1, x2, y2, area
            keep_indices[count], overlaps[count] = i, highest_overlap / _FIXED_POINT_SCALE
            count += 1
    return count
