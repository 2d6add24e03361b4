"""The last stage, a learned soft NMS: a box that overlaps a better one gets a lower score but is kept.

The first few boxes then cover different people, and later ones give each person a second, perhaps tighter,
box.
"""

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.nms import compute_nms_indices
from bingped.runtime.kernel import kernel

FEATURES = ("constant", "logit", "low_overlap", "high_overlap", "logit_times_low_overlap")
# The prior weights of FEATURES, near those fitted on a large data set.
SOFT_NMS_PRIOR = np.array([-0.4, 1.2, -5.0, -4.5, -1.5], np.float32)
# The score is piecewise linear in the IoU with a better box, with knots at the first two. A box above the
# third is dropped.
LOW_IOU, HIGH_IOU, DUPLICATE_IOU = 0.2, 0.55, 0.85


def compute_soft_nms_features(boxes: Boxes) -> tuple[Boxes, np.ndarray]:
    """`boxes` without duplicates, and their (N, 5) FEATURES. `boxes` must have sorted logits as scores."""
    keep_indices, max_ious = compute_nms_indices(boxes.xyxy, DUPLICATE_IOU)
    boxes = boxes[keep_indices]
    return boxes, _compute_features(boxes.scores, max_ious)


@kernel
def _compute_features(logits: np.ndarray, max_ious: np.ndarray) -> np.ndarray:
    features = np.empty((len(logits), len(FEATURES)), np.float32)
    for n in range(len(logits)):
        low_overlap, high_overlap = (
            min(max(max_ious[n], LOW_IOU), HIGH_IOU) - LOW_IOU,
            max(max_ious[n], HIGH_IOU) - HIGH_IOU,
        )
        for column, value in enumerate(
            (1.0, np.float64(logits[n]), low_overlap, high_overlap, logits[n] * low_overlap)
        ):
            features[n, column] = value
    return features
