"""Score fusion: one ranking of the boxes from BING and from the frame network."""

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.box_regression import compute_size_prior
from bingped.boxes.nms import argsort_scores
from bingped.runtime.kernel import kernel

FEATURES = ("constant", "logit", "other_logit", "size")
# The prior weights of FEATURES, near the fitted ones: for BING's boxes, and for the frame network's.
FUSION_PRIOR = np.array([[2, 0.8, 0.7, -1.5], [0, 1.2, 0.2, 0]], np.float32)
# The other source's logit for a box that none of its boxes overlaps.
NO_SUPPORT_LOGIT = -6.0
# A supporting box's logit decreases by this as its IoU falls from 1 to 0.
_IOU_SLOPE = 6.0


def compute_fusion_features(boxes: Boxes, other_boxes: Boxes) -> np.ndarray:
    """The (N, 4) FEATURES of `boxes`, with `other_boxes` from the other source. All scores are logits.

    Each source is most accurate at its own sizes, and a box that both detect is far more often a person.
    """
    features = np.empty((len(boxes), 4), np.float32)
    _fill_features(
        boxes.xyxy,
        boxes.scores,
        compute_size_prior(boxes.xyxy),
        np.ascontiguousarray(other_boxes.xyxy.T),
        other_boxes.scores,
        features,
    )
    return features


def fuse_proposals(first: Boxes, second: Boxes, weights: np.ndarray) -> Boxes:
    """The boxes of `first` and `second` with fused logits, sorted by score."""
    logits = np.concatenate(
        [
            compute_fusion_features(first, second) @ weights[0],
            compute_fusion_features(second, first) @ weights[1],
        ]
    )
    order = argsort_scores(logits)
    return Boxes(Boxes.concatenate([first, second]).xyxy[order], logits[order])


@kernel
def _fill_features(
    xyxy: np.ndarray,
    logits: np.ndarray,
    sizes: np.ndarray,
    other_corners: np.ndarray,
    other_logits: np.ndarray,
    features: np.ndarray,
) -> None:
    left, top, right, bottom = other_corners[0], other_corners[1], other_corners[2], other_corners[3]
    zero, full_support_iou, fixed_point_scale = np.float32(0), np.float32(0.4), np.float32(1024)
    for n in range(len(xyxy)):
        x1, y1, x2, y2 = xyxy[n, 0], xyxy[n, 1], xyxy[n, 2], xyxy[n, 3]
        area = (x2 - x1) * (y2 - y1)
        max_support = np.int32(0)  # In fixed point, since LLVM vectorises a maximum of integers only.
        for j in range(len(left)):
            intersection = max(min(x2, right[j]) - max(x1, left[j]), zero) * max(
                min(y2, bottom[j]) - max(y1, top[j]), zero
            )
            iou = intersection / (area + (right[j] - left[j]) * (bottom[j] - top[j]) - intersection)
            support = (
                other_logits[j] + np.float32(_IOU_SLOPE) * iou - np.float32(_IOU_SLOPE + NO_SUPPORT_LOGIT)
            )
            max_support = max(
                max_support,
                np.int32(support * fixed_point_scale * min(iou / full_support_iou, np.float32(1))),
            )
        features[n, 0], features[n, 1] = 1, logits[n]
        features[n, 2], features[n, 3] = max_support / fixed_point_scale + NO_SUPPORT_LOGIT, sizes[n]
