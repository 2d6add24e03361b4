"""The MobileNetV2 networks of model format 2, so that such models can be fine-tuned.

Attribute names are the names of the weights in a graph, after `migrate_weight_name`.
"""

from collections.abc import Container, Sequence

import torch
from torch import Tensor, nn

from bingped.proposals.anchors import OUTPUT_COUNT
from bingped.training.networks.layers import Convolution, Head, Stem

# Hidden channels, output channels and stride of each bottleneck: those before stride 8, and those of the
# stages at strides 8, 16 and 32.
_FIRST_BOTTLENECKS = (32, 16, 1), (96, 24, 2), (144, 24, 1), (144, 32, 2)
_STAGES = (
    ((80, 32, 1), (80, 32, 1)),
    ((96, 64, 2), (160, 64, 1), (224, 64, 1), (224, 64, 1), (160, 96, 1), (240, 96, 1), (224, 96, 1)),
    ((240, 160, 2), (288, 160, 1), (320, 160, 1)),
)


class _Bottleneck(nn.Module):
    """MobileNetV2's inverted residual (Sandler et al. 2018)."""

    def __init__(self, in_channels: int, hidden_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.expand = Convolution(in_channels, hidden_channels)
        self.depthwise = Convolution(hidden_channels, hidden_channels, 3, stride, groups=hidden_channels)
        self.project = Convolution(hidden_channels, out_channels, relu=False)
        self.is_residual = stride == 1 and in_channels == out_channels

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.project(self.depthwise(self.expand(features)))
        return features + outputs if self.is_residual else outputs


def _build_bottlenecks(in_channels: int, shapes: Sequence[tuple[int, int, int]]) -> nn.Sequential:
    channels = [in_channels, *(shape[1] for shape in shapes)]
    return nn.Sequential(
        *(_Bottleneck(count, *shape) for count, shape in zip(channels, shapes, strict=False))
    )


class _Backbone(nn.Module):
    def __init__(self, stem: nn.Module, stage_count: int) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(
            map(_build_bottlenecks, (32, 32, 96), _STAGES[:stage_count], strict=False)
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features = [self.stem(pixels)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class MobileFrameModule(nn.Module):
    """A frame network with seven anchors a cell at stride 16, and three at stride 32."""

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Sequential(Stem(32), Convolution(32, 64, 3, 2), Convolution(64, 32, relu=False))
        self.backbone = _Backbone(stem, 3)
        self.lateral_fine, self.lateral_coarse = Convolution(32, 96, 3, 2), Convolution(96, 96)
        self.head16 = nn.Sequential(*_build_head_layers(96, 7))
        self.head32 = nn.Sequential(Convolution(160, 160), *_build_head_layers(160, 3))

    def forward(self, pixels: Tensor) -> Tensor:
        """From (N, H, W, 3) pixels to (N, anchors x 5)."""
        return self.predict_with_features(pixels)[0]

    def predict_with_features(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs, and the backbone's features at strides 16 and 32."""
        features8, features16, features32 = self.backbone(pixels)
        merged = self.lateral_fine(features8) + self.lateral_coarse(features16)
        return torch.cat([self.head16(merged), self.head32(features32)], 1), features16, features32


def _build_head_layers(in_channels: int, anchor_count: int) -> list[nn.Module]:
    depthwise = Convolution(in_channels, in_channels, 3, groups=in_channels, relu=False)
    return [depthwise, Convolution(in_channels, 96), Head(96, [0.0] * OUTPUT_COUNT * anchor_count)]


class MobileRoiModule(nn.Module):
    """A RoI network on 48x80 crops. Its stem is frozen: it comes from Intel's person-detection-0202."""

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Sequential(Stem(32, (2, 2)), *_build_bottlenecks(32, _FIRST_BOTTLENECKS))
        self.backbone = _Backbone(stem.requires_grad_(False), 2)
        self.lateral_fine, self.lateral_coarse = Convolution(32, 48, 3, 2), Convolution(96, 48)
        self.box_head = nn.Sequential(Convolution(48, 128, (5, 3)), Head(128, [0.0] * 5))
        self.half_head = nn.Sequential(Convolution(48, 32, (5, 2)), Head(32, [0.0]))

    def forward(self, crops: Tensor) -> Tensor:
        """From (N, 80, 48, 3) pixels to (N, 7): a logit, four box deltas, and a logit for each half."""
        return self.predict_with_features(crops)[0]

    def predict_with_features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the features that the heads read."""
        features8, features16 = self.backbone(crops)
        merged = self.lateral_fine(features8) + self.lateral_coarse(features16)
        return torch.cat([self.box_head(merged), self.half_head(merged)], 1), merged


def is_mobilenet(weights: Container[str]) -> bool:
    """Whether `weights` belong to one of these networks."""
    return "backbone.stem.0.weight" in weights
