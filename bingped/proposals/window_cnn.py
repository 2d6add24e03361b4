"""The third stage: a small CNN on gray crops rescores and regresses the MLP's best boxes."""

from dataclasses import dataclass

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.box_regression import apply_deltas, compute_size_prior
from bingped.boxes.nms import argsort_scores
from bingped.frames.pyramid import CropShape, Pyramid
from bingped.runtime.network import Network

CROP = CropShape(width=24, height=48, box_height=35)
# The CNN predicts this many boxes for a window, since occlusion often makes the extent ambiguous.
HYPOTHESIS_COUNT = 4
# The columns of `CnnOutputs.features`. The boxes that the CNN scored and the others have separate columns.
FEATURES = HAS_CNN, CNN_LOGIT, NO_CNN, MLP_LOGIT_ALONE, MLP_LOGIT_WITH_CNN, SIZE = range(6)
# The prior weights of FEATURES, near those fitted on a large data set.
RANKING_PRIOR = np.array([-1.5, 1.2, -4.0, 0.9, 0.0, 0.7], np.float32)


@dataclass(frozen=True, eq=False)
class CnnOutputs:
    """(N, 4) boxes with the (N, 6) `features` of their scores.

    The first M, which the CNN scored, also have (M, 3, 4) `alternatives` with (M, 3) logits.
    """

    xyxy: np.ndarray
    features: np.ndarray
    alternatives: np.ndarray
    alternative_logits: np.ndarray

    def rank_boxes(self, weights: np.ndarray) -> Boxes:
        """The boxes and some alternatives, sorted by their logits, which are `features @ weights`."""
        logits = self.features @ weights
        # Only the top third of the boxes get their alternatives, which rank below them.
        top_indices = argsort_scores(logits[: len(self.alternatives)], len(self.alternatives) // 3)
        alternative_logits = logits[top_indices, None] - np.logaddexp(
            0, -self.alternative_logits[top_indices]
        )
        xyxy = np.concatenate([self.xyxy, self.alternatives[top_indices].reshape(-1, 4)])
        logits = np.concatenate([logits, alternative_logits.ravel()])
        order = argsort_scores(logits)
        return Boxes(xyxy[order], logits[order])


def run_cnn(cnn: Network, gray: Pyramid, boxes: Boxes, top_k: int) -> CnnOutputs:
    """Run the CNN on the first `top_k` of the MLP's `boxes`."""
    top_k = min(top_k, len(boxes))
    outputs = cnn(gray.extract_crops(boxes.xyxy[:top_k], CROP)).reshape(top_k, HYPOTHESIS_COUNT, 5)
    windows = boxes.xyxy[:top_k].repeat(HYPOTHESIS_COUNT, 0)
    regressed = apply_deltas(windows, outputs.reshape(-1, 5), gray.width, gray.height).reshape(
        top_k, HYPOTHESIS_COUNT, 4
    )
    xyxy = np.concatenate([regressed[:, 0], boxes.xyxy[top_k:]])
    features = np.zeros((len(boxes), len(FEATURES)), np.float32)
    cnn_rows, mlp_rows = features[:top_k].T, features[top_k:].T
    cnn_rows[HAS_CNN], cnn_rows[CNN_LOGIT], cnn_rows[MLP_LOGIT_WITH_CNN] = (
        1,
        outputs[:, 0, 0],
        boxes.scores[:top_k],
    )
    mlp_rows[NO_CNN], mlp_rows[MLP_LOGIT_ALONE] = 1, boxes.scores[top_k:]
    features[:, SIZE] = compute_size_prior(xyxy)
    return CnnOutputs(xyxy, features, regressed[:, 1:], outputs[:, 1:, 0])
