"""Box operations in a graph. Boxes are (N, 4) tensors of x1, y1, x2, y2, and a size is (2,) width, height."""

import numpy as np

from bingped.boxes import box_regression
from bingped.frames.pyramid import CropShape
from bingped.runtime.graph_builder import Tensor, concatenate, make_range

# Each round of matrix NMS makes chains of overlaps that are one box longer agree with greedy NMS.
_MATRIX_NMS_ROUNDS = 3


def compute_centers(xyxy: Tensor) -> Tensor:
    """(N, 2) x and y."""
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def compute_heights(xyxy: Tensor) -> Tensor:
    """(N,) heights."""
    return xyxy[:, 3] - xyxy[:, 1]


def compute_size_prior(xyxy: Tensor) -> Tensor:
    """`box_regression.compute_size_prior`."""
    return (
        compute_heights(xyxy).clip(*box_regression.PRIOR_HEIGHT_RANGE) / box_regression.PRIOR_HEIGHT
    ).apply("Log")


def compute_units(xyxy: Tensor, crop: CropShape, aspect: float) -> Tensor:
    """`box_regression.compute_units`."""
    sizes = xyxy[:, 2:] - xyxy[:, :2]
    widths, heights = sizes[:, :1], sizes[:, 1:]
    return concatenate([heights * (widths / (aspect * heights)) ** crop.stretch, heights], axis=1)


def build_boxes(centers: Tensor, sizes: Tensor, image_size: Tensor) -> Tensor:
    """Boxes from (N, 2) `centers` and `sizes`, clipped to the image and not empty."""
    half_sizes = sizes / 2
    corners = [(centers - half_sizes).clip(0, image_size - 1), (centers + half_sizes).clip(1, image_size)]
    return concatenate(corners, axis=1)


def apply_deltas(xyxy: Tensor, deltas: Tensor, crop: CropShape, image_size: Tensor) -> Tensor:
    """`box_regression.apply_deltas`, for the (N, 4) `deltas` of a network that saw `crop`."""
    units = compute_units(xyxy, crop, box_regression.ASPECT)
    deltas = deltas.clip(-box_regression.MAX_DELTA, box_regression.MAX_DELTA) * box_regression.DELTA_STD
    sizes = units * [box_regression.ASPECT, 1] * deltas[:, 2:].apply("Exp")
    return build_boxes(compute_centers(xyxy) + deltas[:, :2] * units, sizes, image_size)


def argsort_scores(scores: Tensor, top_k: Tensor | None = None) -> Tensor:
    """The indices of the `top_k` highest `scores`, or of all, in decreasing order."""
    count = scores.count_rows() if top_k is None else scores.count_rows().at_most(top_k)
    return scores.apply("TopK", count.to_indices().reshape(1), output_index=1)


def compute_nms_indices(xyxy: Tensor, scores: Tensor, max_iou: float, max_count: int) -> Tensor:
    """The indices of up to `max_count` boxes that greedy NMS keeps, by decreasing score.

    `scores` must be above -1, since runtimes differ in their default score threshold.
    """
    limits = np.array([max_count]), [max_iou], [-1]
    return xyxy[None].apply("NonMaxSuppression", scores[None, None], *limits)[:, 2]


def compute_prior_overlaps(xyxy: Tensor, over_smaller: bool = False) -> Tensor:
    """(N, N) overlaps of each row's box with the earlier boxes, and 0 elsewhere.

    Overlap is IoU, or with `over_smaller` the intersection over the smaller area.
    """
    x1, y1, x2, y2 = (xyxy[:, index] for index in range(4))
    widths, heights = (
        (high[:, None].at_most(high) - low[:, None].at_least(low)).at_least(0)
        for low, high in ((x1, x2), (y1, y2))
    )
    intersections, areas = widths * heights, (x2 - x1) * (y2 - y1)
    denominators = areas[:, None].at_most(areas) if over_smaller else areas[:, None] + areas - intersections
    ranks = make_range(xyxy.count_rows())
    return intersections / (denominators + 1e-9) * (ranks[:, None] > ranks).to_floats()


def mark_unnested(xyxy: Tensor, max_overlap: float) -> Tensor:
    """The mask of sorted boxes that NMS by intersection over the smaller area keeps. ONNX has no such NMS."""
    conflicts = (compute_prior_overlaps(xyxy, over_smaller=True) > max_overlap).to_floats()
    is_kept = conflicts.reduce("ReduceMax", 1) < 1
    for _ in range(_MATRIX_NMS_ROUNDS):
        is_kept = (conflicts * is_kept.to_floats()).reduce("ReduceMax", 1) < 1
    return is_kept


def find_indices(mask: Tensor, keep_first: bool = False) -> Tensor:
    """The indices where `mask` is true. `keep_first` adds 0, since a network cannot take an empty batch."""
    return (mask | (make_range(mask.count_rows()) < 1) if keep_first else mask).apply("NonZero")[0]
