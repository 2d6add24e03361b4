"""The pedestrian classifier and the RoI network, in torch."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from bingped.frames.pyramid import CropShape
from bingped.training.context import Arrays
from bingped.training.networks.layers import Convolution, Head, Stem, build_stage
from bingped.training.networks.mobilenet import MobileRoiModule, is_mobilenet

PAPER_WIDTHS = (32, 64, 128, 512)
# The classifier sees a proposal's own pixels and no others, resized to a square.
CLASSIFIER_CROP = CropShape(64, 64, box_height=64, stretch=1, aspect=1, planar=False, standardize=True)
# The RoI crop includes context. A wide box is partly compressed in x, so that it fits.
ROI_CROP = CropShape(48, 80, box_height=64, stretch=0.5, planar=False, standardize=True)
ROI_CHANNELS = 160


def build_classifier(
    widths: tuple[int, ...] = PAPER_WIDTHS, stride: tuple[int, int] = (1, 1)
) -> nn.Sequential:
    """Nine layers from a 64x64 crop to one logit: four pairs of convolution and pooling, and one linear.

    The defaults give the paper's 0.7 M parameters. `stride` is that of the first convolution.
    """
    convolutions = Stem(widths[0], stride), *(Convolution(a, b, 3) for a, b in pairwise(widths))
    rows, columns = CLASSIFIER_CROP.height // stride[0], CLASSIFIER_CROP.width // stride[1]
    layers = (layer for convolution in convolutions for layer in (convolution, nn.MaxPool2d(2)))
    return nn.Sequential(*layers, Head(widths[-1] * (rows >> len(widths)) * (columns >> len(widths)), [0.0]))


class RoiModule(nn.Module):
    """A backbone down to a stride of 16, one head for the whole box, and one that runs on each half."""

    def __init__(self) -> None:
        super().__init__()
        rows, columns = ROI_CROP.height // 16, ROI_CROP.width // 16
        stages = build_stage(32, 48, 32, 1), build_stage(48, 96, 48, 2), build_stage(96, ROI_CHANNELS, 80, 1)
        self.backbone = nn.Sequential(Stem(32, (2, 2)), *stages)
        self.neck = Convolution(ROI_CHANNELS, 64)
        self.box_head = nn.Sequential(Convolution(64, 192, (rows, columns)), Head(192, [0.0] * 5))
        self.half_head = nn.Sequential(Convolution(64, 32, (rows, (columns + 1) // 2)), Head(32, [0.0]))

    def forward(self, crops: Tensor) -> Tensor:
        """From (N, 80, 48, 3) pixels to (N, 7): a logit, four box deltas, and a logit for each half."""
        return self.predict_with_features(crops)[0]

    def predict_with_features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the backbone's (N, ROI_CHANNELS, 5, 3) features."""
        features = self.backbone(crops)
        reduced = self.neck(features)
        return torch.cat([self.box_head(reduced), self.half_head(reduced)], 1), features


type AnyRoiModule = RoiModule | MobileRoiModule


def build_roi_module(weights: Arrays) -> AnyRoiModule:
    """An untrained network of the architecture that `weights` belong to. Empty ones give the residual one."""
    return MobileRoiModule() if is_mobilenet(weights) else RoiModule()


def count_parameters(network: nn.Module) -> int:
    """The number of weights and biases."""
    return sum(parameter.numel() for parameter in network.parameters())
