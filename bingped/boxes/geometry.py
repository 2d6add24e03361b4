"""Stateless operations on (N, 4) arrays of x1, y1, x2, y2."""

import numpy as np


def convert_xywh_to_xyxy(xywh: np.ndarray) -> np.ndarray:
    """(N, 4) corners, from rows of left, top, width and height."""
    return np.concatenate([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1)


def convert_xyxy_to_xywh(xyxy: np.ndarray) -> np.ndarray:
    """(N, 4) rows of left, top, width and height."""
    return np.concatenate([xyxy[:, :2], compute_sizes(xyxy)], axis=1)


def build_boxes(centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, 4) corners, from (N, 2) centres and (N, 2) widths and heights."""
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], axis=1)


def compute_centers(xyxy: np.ndarray) -> np.ndarray:
    """(N, 2) x and y."""
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def compute_sizes(xyxy: np.ndarray) -> np.ndarray:
    """(N, 2) widths and heights."""
    return xyxy[:, 2:] - xyxy[:, :2]


def compute_heights(xyxy: np.ndarray) -> np.ndarray:
    """(N,) heights, in the units of the boxes."""
    return xyxy[:, 3] - xyxy[:, 1]


def compute_areas(xyxy: np.ndarray) -> np.ndarray:
    """(N,) widths times heights."""
    return (xyxy[:, 2] - xyxy[:, 0]) * compute_heights(xyxy)


def apply_aspect_ratio(xyxy: np.ndarray, aspect: float) -> np.ndarray:
    """The same centres and heights, with widths of `aspect` times the height."""
    return build_boxes(
        compute_centers(xyxy), compute_heights(xyxy)[:, None] * np.array([aspect, 1], xyxy.dtype)
    )


def clip_boxes(xyxy: np.ndarray, width: int, height: int) -> np.ndarray:
    """(N, 4) boxes clipped to a frame of this size. One that lies outside becomes empty."""
    return np.minimum(np.maximum(xyxy, 0), np.array([width, height, width, height], xyxy.dtype))


def compute_pairwise_intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) intersection areas."""
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_pairwise_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) intersection over union; 0 where both boxes are empty."""
    intersection = compute_pairwise_intersections(a, b)
    return intersection / np.maximum(compute_areas(a)[:, None] + compute_areas(b) - intersection, 1e-12)


def compute_pairwise_ioa(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) intersection over the area of the box of `a`."""
    return compute_pairwise_intersections(a, b) / np.maximum(compute_areas(a)[:, None], 1e-12)
