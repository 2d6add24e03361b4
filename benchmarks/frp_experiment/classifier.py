"""The paper's pedestrian classifier, trained on one benchmark, for TFRP and CFRP."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from bingped.frames.pyramid import CropShape, Pyramid
from frp_experiment.optimization import normalize_crops, sample_indices, train_module
from frp_experiment.proposals import POSITIVE_IOU, Proposals

# Equations 3 and 6: the proposal's own pixels, stretched to 64x64.
CROP = CropShape(64, 64, box_height=64, stretch=1, aspect=1, planar=False)
# With unpadded convolutions these give the paper's 0.71 M parameters.
WIDTHS = (3, 16, 32, 128, 576)
STEP_COUNT, POSITIVE_COUNT, NEGATIVE_COUNT = 1000, 24, 40
# TFRP is meant to find parts of people among the negatives, so those must not be trained as background.
BACKGROUND_IOU = 0.1


class PedestrianClassifier(nn.Module):
    """Nine layers: four pairs of a 3x3 convolution and pooling, then a linear layer."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(WIDTHS):
            convolution = nn.Conv2d(inputs, outputs, 3, bias=False)
            self.layers.extend([convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        self.layers.extend([nn.Flatten(), nn.Linear(WIDTHS[-1] * 2 * 2, 1)])
        self.to(memory_format=torch.channels_last)

    def forward(self, crops: Tensor) -> Tensor:
        """(N,) logits of (N, 64, 64, 3) bytes."""
        return self.layers(normalize_crops(crops))[:, 0]

    @torch.no_grad()
    def score_proposals(self, proposals: Proposals, mask: Tensor) -> Tensor:
        """(N,) scores from 0 to 1 where `mask` is True, and 0 elsewhere."""
        scores = torch.zeros(len(mask))
        scores[mask] = torch.cat([self(crops) for crops in iterate_crops(proposals, mask)]).sigmoid()
        return scores


def iterate_crops(proposals: Proposals, mask: Tensor) -> Iterator[Tensor]:
    """The classifier's inputs for the proposals at which `mask` is True, frame by frame."""
    frame_masks = proposals.split_by_frame(mask)
    for sample, boxes, frame_mask in zip(proposals.dataset, proposals.frame_boxes, frame_masks, strict=True):
        if frame_mask.any():
            pyramid = Pyramid(proposals.detector.benchmark.load_image(sample))
            yield torch.from_numpy(pyramid.extract_crops(boxes.numpy()[frame_mask], CROP))


def train_classifier(proposal_sets: Sequence[Proposals]) -> dict[str, Tensor]:
    """Train on the people and the background among all of `proposal_sets`, and return the state dict."""
    torch.manual_seed(0)
    crop_batches, label_batches = [], []
    for proposals in proposal_sets:
        ious, _ = proposals.matches
        mask = (ious >= POSITIVE_IOU) | (ious < BACKGROUND_IOU)
        crop_batches.extend(iterate_crops(proposals, mask))
        label_batches.append(ious[mask] >= POSITIVE_IOU)
    crops, labels = torch.cat(crop_batches), torch.cat(label_batches)
    batches = torch.cat(
        [
            sample_indices(labels, (STEP_COUNT, POSITIVE_COUNT)),
            sample_indices(~labels, (STEP_COUNT, NEGATIVE_COUNT)),
        ],
        dim=1,
    )
    classifier = PedestrianClassifier()

    def compute_loss(step: int) -> Tensor:
        inputs = crops[batches[step]]
        inputs[::2] = inputs[::2].flip(2)
        return nn.functional.binary_cross_entropy_with_logits(
            classifier(inputs), labels[batches[step]].float()
        )

    return train_module(classifier, compute_loss, STEP_COUNT, 2e-3)
