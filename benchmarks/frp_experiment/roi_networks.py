"""Training of the RoI networks, with and without TFRP, and their outputs for a split."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.roi_heads import fastrcnn_loss

from frp import tfrp
from frp_experiment.detectors import RoiNetwork
from frp_experiment.optimization import sample_indices, train_module
from frp_experiment.proposals import POSITIVE_IOU, Proposals

STEP_COUNT, POSITIVE_COUNT, NEGATIVE_COUNT = 1200, 32, 96
MIN_SCORE = 0.01  # The paper's epsilon in equation 11.
BOX_CODER = BoxCoder((10.0, 10.0, 5.0, 5.0))


@dataclass(frozen=True)
class TrainingConfig:
    """TFRP is off if `tfrp_threshold` is None. `trains_halves` adds a loss that the paper does not have."""

    tfrp_threshold: float | None = None
    trains_halves: bool = False

    def get_name(self, seed: int) -> str:
        name = "plain" if self.tfrp_threshold is None else f"tfrp{self.tfrp_threshold:g}"
        return f"{name}{'-halves' * self.trains_halves}-seed{seed}"


def train_roi_network(
    proposals: Proposals, classifier_scores: Tensor, config: TrainingConfig, seed: int
) -> dict[str, Tensor]:
    """The state dict of a new RoI network. One `seed` gives the same initial weights and positives."""
    detector, (ious, matched_boxes) = proposals.detector, proposals.matches
    is_positive = ious >= POSITIVE_IOU
    is_negative = ~is_positive
    if config.tfrp_threshold is not None:
        is_negative &= tfrp(is_positive, classifier_scores, config.tfrp_threshold)
    target_deltas = BOX_CODER.encode_single(matched_boxes, proposals.boxes)

    torch.manual_seed(seed)
    network = detector.build_network()
    positive_indices = sample_indices(is_positive, (STEP_COUNT, POSITIVE_COUNT))
    batches = torch.cat([positive_indices, sample_indices(is_negative, (STEP_COUNT, NEGATIVE_COUNT))], dim=1)

    def compute_loss(step: int) -> Tensor:
        indices = batches[step]
        inputs, labels, deltas = (
            proposals.rois[indices, 0],
            is_positive[indices].long(),
            target_deltas[indices],
        )
        if detector.is_flippable:
            inputs[::2] = inputs[::2].flip(2)
            deltas[::2, 0] *= -1
        if config.trains_halves:  # A half of every second box, with the label of the whole box.
            inputs = torch.cat([inputs, proposals.rois[indices[::4], 1], proposals.rois[indices[2::4], 2]])
        logits, predicted_deltas = network(inputs)
        count = len(indices)
        loss = sum(fastrcnn_loss(logits[:count], predicted_deltas[:count], [labels], [deltas]))
        if config.trains_halves:
            loss += torch.nn.functional.cross_entropy(logits[count:], torch.cat([labels[::4], labels[2::4]]))
        return loss

    return train_module(network, compute_loss, STEP_COUNT, detector.learning_rate)


@torch.no_grad()
def predict_boxes(network: RoiNetwork, rois: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """(N,) person scores, and the (N, 4) `boxes` after regression."""
    logits, deltas = map(torch.cat, zip(*map(network, rois.split(128)), strict=True))
    return logits.softmax(dim=1)[:, 1], BOX_CODER.decode_single(deltas[:, 4:], boxes)


def predict_split(network: RoiNetwork, proposals: Proposals) -> dict[str, Tensor]:
    """(N, 4) `boxes`, and (N, 3) `scores` of the whole box and its halves.

    Each half goes through `network` as a proposal of its own. It is skipped, and scores 0, if the whole box
    scores under `MIN_SCORE`.
    """
    scores = torch.zeros(len(proposals.boxes), 3)
    scores[:, 0], boxes = predict_boxes(network, proposals.rois[:, 0], proposals.boxes)
    is_candidate = scores[:, 0] >= MIN_SCORE
    for side in (1, 2):
        half_rois = proposals.rois[is_candidate, side]
        scores[is_candidate, side], _ = predict_boxes(network, half_rois, proposals.boxes[is_candidate])
    return {"boxes": boxes, "scores": scores}
