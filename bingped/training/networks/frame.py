"""The frame network in torch: a residual backbone, a feature pyramid, and heads at strides 8, 16 and 32."""

import torch
from torch import Tensor, nn

from bingped.proposals.anchors import ASPECT, CENTER_STD, MAX_LOG_SIZE, OUTPUT_COUNT, SIZE_STD, AnchorLayout
from bingped.training.networks.layers import Convolution, Head, Stem, build_stage

# One anchor in the middle of each cell, four strides tall.
ANCHOR_LAYOUT = AnchorLayout({stride: ((stride / 2, stride / 2, 4 * stride),) for stride in (8, 16, 32)}, 32)
CHANNELS_16, CHANNELS_32 = 128, 192
_PRIOR_LOGIT = -4.6


class FrameModule(nn.Module):
    """From (N, H, W, 3) pixels, with sides that are multiples of 32, to (N, anchors x 5)."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(Stem(32), Convolution(32, 32, 3))
        self.stage8 = build_stage(32, 64, 32, 2)
        self.stage16 = build_stage(64, CHANNELS_16, 64, 3)
        self.stage32 = build_stage(CHANNELS_16, CHANNELS_32, 96, 3)
        self.top32 = nn.Sequential(Convolution(CHANNELS_32, 96, relu=False), nn.Upsample(scale_factor=2))
        self.lateral16 = Convolution(CHANNELS_16, 96, relu=False)
        self.merge16 = Convolution(96, 96, 3)
        self.top16 = nn.Sequential(Convolution(96, 48, relu=False), nn.Upsample(scale_factor=2))
        self.lateral8 = Convolution(64, 48, relu=False)
        self.head8 = _build_head(48, 48)
        self.head16 = _build_head(96, 64)
        self.head32 = _build_head(CHANNELS_32, 96)

    def forward(self, pixels: Tensor) -> Tensor:
        """A logit and four box deltas for each anchor, in the order of `ANCHOR_LAYOUT.build_grid`."""
        return self.predict_with_features(pixels)[0]

    def predict_with_features(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs, and the backbone's features at strides 16 and 32."""
        features8 = self.stage8(self.stem(pixels))
        features16 = self.stage16(features8)
        features32 = self.stage32(features16)
        merged16 = self.merge16(self.lateral16(features16) + self.top32(features32))
        merged8 = self.lateral8(features8) + self.top16(merged16)
        outputs = torch.cat([self.head8(merged8), self.head16(merged16), self.head32(features32)], 1)
        return outputs, features16, features32


def _build_head(in_channels: int, channels: int) -> nn.Sequential:
    layers = Convolution(in_channels, channels, 3), Convolution(channels, channels, 3)
    return nn.Sequential(*layers, Head(channels, [_PRIOR_LOGIT, 0, 0, 0, 0]))


def decode_outputs(outputs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """(N, A) logits and (N, A, 4) corners. `anchors` is (A, 3): center and height."""
    outputs, heights = outputs.float().unflatten(1, (-1, OUTPUT_COUNT)), anchors[:, 2:]
    centers = anchors[:, :2] + outputs[..., 1:3] * (CENTER_STD * heights)
    sizes = (SIZE_STD * outputs[..., 3:]).clamp(max=MAX_LOG_SIZE).exp() * heights
    half_sizes = torch.cat([ASPECT * sizes[..., :1], sizes[..., 1:]], -1) / 2
    return outputs[..., 0], torch.cat([centers - half_sizes, centers + half_sizes], -1)
