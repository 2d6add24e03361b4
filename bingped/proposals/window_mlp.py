"""The second stage: an MLP on the gradient cells of BING's best windows rescores and regresses them."""

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.box_regression import apply_deltas, compute_size_prior
from bingped.boxes.nms import argsort_scores, compute_nms_indices
from bingped.proposals.bing import Features
from bingped.runtime.network import Network

# A quarter of the windows are kept, but at least this many, since a high threshold leaves few.
_MIN_KEEP_COUNT = 60
_NMS_IOU = 0.6


def run_mlp(mlp: Network, features: Features, cells: np.ndarray) -> Boxes:
    """The windows at `cells` after box regression and NMS, sorted by their logits."""
    outputs = mlp(features.extract_patches(cells))
    xyxy = apply_deltas(
        features.compute_boxes(cells), outputs, features.pyramid.width, features.pyramid.height
    )
    # The MLP cannot see a window's size, and there are far fewer large windows for each large person.
    scores = outputs[:, 0] + np.float32(0.5) * compute_size_prior(xyxy)
    order = argsort_scores(scores)
    keep_count = max((len(order) + 3) // 4, _MIN_KEEP_COUNT)
    order = order[compute_nms_indices(xyxy[order], _NMS_IOU, top=keep_count)[0]]
    return Boxes(xyxy[order], scores[order])
