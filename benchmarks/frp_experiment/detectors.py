"""The two detectors: where their proposals come from, and what their RoI networks get for a box.

Both have the same methods. `encode_image` computes what the others need of a frame, and `load_encoding` gets
it from the cache. `extract_rois` stretches any box, and so also a half, to the RoI network's input of bytes.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import Conv2dNormActivation, roi_align

from bingped import Proposer
from bingped.datasets import Sample
from bingped.frames.pyramid import CropShape, Pyramid
from frp_experiment.backbone import CHANNEL_COUNT, STRIDE, Backbone, normalize_features
from frp_experiment.benchmark import MIN_HEIGHT, Benchmark
from frp_experiment.optimization import normalize_crops, sample_indices, train_module

RPN_STEP_COUNT = 2500
ANCHOR_HEIGHTS = (48, 64, 86, 116, 160, 230)  # In original pixels.
ANCHOR_ASPECT = 0.41
POOLED_SIZE = (6, 3)
ROI_CROP = CropShape(24, 48, box_height=40, stretch=1, planar=False, standardize=True)


class RoiNetwork(nn.Module):
    """(N, 2) class logits and (N, 8) box deltas, from N inputs of bytes."""

    def __init__(self, normalize, *layers: nn.Module, hidden_size: int) -> None:
        super().__init__()
        self.normalize, self.layers = normalize, nn.Sequential(*layers)
        self.predictor = FastRCNNPredictor(hidden_size, 2)
        self.to(memory_format=torch.channels_last)

    def forward(self, rois: Tensor) -> tuple[Tensor, Tensor]:
        return self.predictor(self.layers(self.normalize(rois)))


def build_dense_layers(input_size: int, output_size: int) -> list[nn.Module]:
    return [nn.Linear(input_size, output_size, bias=False), nn.BatchNorm1d(output_size), nn.ReLU()]


class RpnHead(nn.Module):
    """A narrow head: a 1x1 convolution first makes it a third as costly as torchvision's."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(CHANNEL_COUNT, 48, 1), nn.ReLU(), nn.Conv2d(48, 64, (5, 3), padding=(2, 1)), nn.ReLU()
        )
        self.output = nn.Conv2d(64, 5 * len(ANCHOR_HEIGHTS), 1)

    def forward(self, features: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        outputs = self.output(self.layers(features[0]))
        return [outputs[:, : len(ANCHOR_HEIGHTS)]], [outputs[:, len(ANCHOR_HEIGHTS) :]]


class FasterRcnn:
    """torchvision's RPN and RoIAlign on the frozen backbone, then two fully connected layers."""

    name, title = "faster-rcnn", "Faster R-CNN"
    is_flippable = False  # The features of a mirrored image are not the mirrored features.
    learning_rate = 1e-3

    def __init__(self, benchmark: Benchmark, backbone: Backbone) -> None:
        self.benchmark, self.backbone = benchmark, backbone
        count = benchmark.config.proposal_count
        sizes = tuple(height * benchmark.config.scale * ANCHOR_ASPECT**0.5 for height in ANCHOR_HEIGHTS)
        torch.manual_seed(0)
        self.rpn = RegionProposalNetwork(
            AnchorGenerator((sizes,), ((1 / ANCHOR_ASPECT,),)),
            RpnHead(),
            fg_iou_thresh=0.5,  # At 0.7, most people under 30 px wide would match no anchor at this stride.
            bg_iou_thresh=0.3,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={"training": 1, "testing": 8 * count},
            post_nms_top_n={"training": 1, "testing": count},
            nms_thresh=0.7,
        )
        self.rpn.load_state_dict(benchmark.load_stage("faster-rcnn/rpn", self._train_rpn))
        self.rpn.eval()
        self.parameter_count = backbone.stage["parameter_count"] + count_parameters(self.rpn)

    def encode_image(self, image: np.ndarray) -> Tensor:
        return torch.from_numpy(self.backbone.compute_features(image))[None].float()

    def load_encoding(self, sample: Sample) -> Tensor:
        return torch.from_numpy(self.backbone.load_features(sample))[None].float()

    @torch.no_grad()
    def compute_proposals(self, features: Tensor) -> Tensor:
        return self._run_rpn(features)[0][0]

    def extract_rois(self, features: Tensor, boxes: Tensor) -> Tensor:
        # ResNet centers cell i on pixel 8 i, and RoIAlign expects the middle of pixels 8 i to 8 i + 7.
        shifted_boxes = boxes + (STRIDE - 1) / 2
        return roi_align(features, [shifted_boxes], POOLED_SIZE, 1 / STRIDE, 1, aligned=True).round_().byte()

    def build_network(self) -> RoiNetwork:
        input_size = CHANNEL_COUNT * POOLED_SIZE[0] * POOLED_SIZE[1]
        layers = [*build_dense_layers(input_size, 192), nn.Dropout(0.3), *build_dense_layers(192, 192)]
        return RoiNetwork(normalize_features, nn.Flatten(), *layers, hidden_size=192)

    def _run_rpn(self, features: Tensor, targets: list | None = None) -> tuple[list[Tensor], dict]:
        size = STRIDE * features.shape[2], STRIDE * features.shape[3]
        images = ImageList(torch.zeros(1).expand(1, 3, *size), [size])  # The RPN reads only the shape.
        return self.rpn(images, {"0": normalize_features(features)}, targets)

    def _train_rpn(self) -> dict[str, Tensor]:
        samples = self.benchmark.splits["train"].samples
        order = sample_indices(torch.ones(len(samples)), (RPN_STEP_COUNT,))

        def compute_loss(step: int) -> Tensor:
            sample = samples[order[step]]
            targets = [{"boxes": torch.from_numpy(self.benchmark.get_gt_boxes(sample, MIN_HEIGHT))}]
            return sum(self._run_rpn(self.load_encoding(sample), targets)[1].values())

        return train_module(self.rpn, compute_loss, RPN_STEP_COUNT, 2e-3)


class CropDetector:
    """The `upright` proposer, which has seen neither benchmark, then a small CNN on crops."""

    name, title = "crops", "bingped"
    is_flippable = True
    learning_rate = 5e-3

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.proposer = Proposer.load("upright", min_height=MIN_HEIGHT * benchmark.config.scale)
        self.parameter_count = 0  # The proposer's weights are not counted.

    def encode_image(self, image: np.ndarray) -> Pyramid:
        return Pyramid(image)

    def load_encoding(self, sample: Sample) -> Pyramid:
        return Pyramid(self.benchmark.load_image(sample))

    def compute_proposals(self, pyramid: Pyramid) -> Tensor:
        return torch.from_numpy(
            self.proposer.propose_boxes(pyramid, self.benchmark.config.proposal_count).xyxy
        )

    def extract_rois(self, pyramid: Pyramid, boxes: Tensor) -> Tensor:
        return torch.from_numpy(pyramid.extract_crops(boxes.numpy(), ROI_CROP))

    def build_network(self) -> RoiNetwork:
        shapes = (3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2)
        layers = [Conv2dNormActivation(inputs, outputs, 3, stride) for inputs, outputs, stride in shapes]
        return RoiNetwork(
            normalize_crops, *layers, nn.Flatten(), *build_dense_layers(64 * 6 * 3, 128), hidden_size=128
        )


type Detector = FasterRcnn | CropDetector


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
