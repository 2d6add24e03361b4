"""Postprocessing: from the networks' outputs for a frame's proposals to its detections."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.box_regression import compute_size_prior
from bingped.boxes.nms import argsort_scores, compute_nms_indices
from bingped.runtime.network import sigmoid
from frp.filters import sfrp
from frp.inference_config import InferenceConfig

SCORE_FEATURES = ("constant", "roi", "proposer", "size", "classifier", "min_half", "proposer_times_size")


@dataclass(frozen=True, eq=False)
class Candidates:
    """(N, 4) regressed boxes, with the (N,) logits of each network. `half_logits` is (N, 2)."""

    xyxy: np.ndarray
    proposer_logits: np.ndarray
    classifier_logits: np.ndarray
    roi_logits: np.ndarray
    half_logits: np.ndarray

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def compute_features(self) -> np.ndarray:
        """The (N, 7) SCORE_FEATURES, whose weighted sum is the logit of the final score."""
        size, min_half_logit = (
            compute_size_prior(self.xyxy),
            np.minimum(self.half_logits[:, 0], self.half_logits[:, 1]),
        )
        ones = np.ones_like(size)
        return np.array(
            [
                ones,
                self.roi_logits,
                self.proposer_logits,
                size,
                self.classifier_logits,
                min_half_logit,
                self.proposer_logits * size,
            ]
        ).T

    def select_detections(
        self, weights: np.ndarray, min_score: float, half_threshold: float, procedure: InferenceConfig
    ) -> Boxes:
        """The boxes that pass `min_score`, SFRP and NMS, sorted by score. `weights` are those of
        SCORE_FEATURES.
        """
        features = self.compute_features()
        scores = sigmoid(features @ weights)
        if procedure.size_penalty:
            scores *= sigmoid(
                procedure.size_penalty[0]
                + procedure.size_penalty[1] * features[:, SCORE_FEATURES.index("size")]
            )
        left, right = sigmoid(self.half_logits).T
        boxes = Boxes(self.xyxy, scores)[sfrp(scores, left, right, min_score, half_threshold)]
        return boxes[compute_keep_indices(boxes, procedure)]


def compute_keep_indices(boxes: Boxes, procedure: InferenceConfig) -> np.ndarray:
    """The indices of the `boxes` that NMS keeps, sorted by score."""
    order = argsort_scores(boxes.scores)
    order = order[compute_nms_indices(boxes.xyxy[order], procedure.nms_iou)[0]]
    return order[compute_nms_indices(boxes.xyxy[order], procedure.nms_iomin, over_smaller=True)[0]]
