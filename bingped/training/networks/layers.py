"""Layers that `quantization` can export. Dense 3x3 convolutions have the highest MAC rate in int8."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

# Pixels enter as (byte - PIXEL_MEAN) / PIXEL_STD.
PIXEL_MEAN, PIXEL_STD = 128, 64
_RESIDUAL_GAIN = 0.1


class Convolution(nn.Conv2d):
    """A convolution with an optional ReLU. Odd square kernels are padded, and others are not."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int | tuple[int, int] = 1,
        stride: int | tuple[int, int] = 1,
        relu: bool = True,
        gain: float = 1,
        groups: int = 1,
    ) -> None:
        padding = size // 2 if isinstance(size, int) and size % 2 else 0
        super().__init__(in_channels, out_channels, size, stride, padding, groups=groups)
        self.relu, self.gain = relu, gain
        self.norm: nn.BatchNorm2d | None = None
        nn.init.kaiming_normal_(self.weight, nonlinearity="relu" if relu else "linear")
        nn.init.zeros_(self.bias)  # type: ignore[arg-type]

    def forward(self, features: Tensor) -> Tensor:
        """From (N, in_channels, H, W) to (N, out_channels, H / stride, W / stride)."""
        features = super().forward(features)
        features = features if self.norm is None else self.norm(features)
        return features.relu_() if self.relu else features


class Stem(Convolution):
    """The first convolution. At a stride of 4, each feature comes from 6 rows of 8 pixels.

    The pixels of one horizontal stride count as a single pixel with more channels, since integer convolutions
    are slow on 3 channels. At a stride of 1 this is an ordinary 3x3 convolution.
    """

    def __init__(self, out_channels: int, stride: tuple[int, int] = (4, 4)) -> None:
        stride_y, stride_x = stride
        super().__init__(3 * stride_x, out_channels, (stride_y + 2, 2 if stride_x > 1 else 3), (stride_y, 1))
        # Top, left, bottom and right. They center each feature on the first pixel of its cell.
        self.pads = stride_y // 2 + 1, 1, int(stride_y == 1), int(stride_x == 1)

    def forward(self, pixels: Tensor) -> Tensor:
        """From (N, H, W, 3) pixels in 0..255 to (N, out_channels, H / stride, W / stride)."""
        top, left, bottom, right = self.pads
        grouped = pixels.flatten(2).unflatten(2, (-1, self.in_channels))
        padded = functional.pad((grouped.float() - PIXEL_MEAN) / PIXEL_STD, (0, 0, left, right, top, bottom))
        return super().forward(padded.permute(0, 3, 1, 2))


class Head(nn.Linear):
    """A linear layer on each group of `in_features` features, cell by cell. It gives one row for each image.

    It stays in floats, so that scores do not tie.
    """

    def __init__(self, in_features: int, biases: Sequence[float]) -> None:
        super().__init__(in_features, len(biases))
        with torch.no_grad():
            self.weight.mul_(0.1)
            self.bias.copy_(torch.tensor(biases))

    def forward(self, features: Tensor) -> Tensor:
        """From (N, C, H, W) to (N, H x W x C / in_features x out_features)."""
        rows = features.permute(0, 2, 3, 1).flatten(1).unflatten(1, (-1, self.in_features))
        return super().forward(rows).flatten(1)


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions, added to their input."""

    def __init__(self, channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.reduce = Convolution(channels, hidden_channels, 3)
        self.expand = Convolution(hidden_channels, channels, 3, relu=False, gain=_RESIDUAL_GAIN)

    def forward(self, features: Tensor) -> Tensor:
        """From (N, channels, H, W) to the same shape."""
        return features + self.expand(self.reduce(features))


def build_stage(in_channels: int, channels: int, hidden_channels: int, depth: int) -> nn.Sequential:
    """A convolution of stride 2, and `depth` residual blocks."""
    blocks = (ResidualBlock(channels, hidden_channels) for _ in range(depth))
    return nn.Sequential(Convolution(in_channels, channels, 3, 2), *blocks)


def add_batch_norm[Module: nn.Module](network: Module) -> Module:
    """Give each convolution of `network` batch normalization, for training from random weights.

    Fine-tuning runs without it: its batches are small, and one camera's statistics would replace the model's.
    """
    for layer in [layer for layer in network.modules() if isinstance(layer, Convolution)]:
        layer.bias, layer.norm = None, nn.BatchNorm2d(layer.out_channels, momentum=0.02)
        nn.init.constant_(layer.norm.weight, layer.gain)
    return network


def fold_batch_norm[Module: nn.Module](network: Module) -> Module:
    """Merge each batch normalization of `network` into its convolution, in place."""
    for layer in [layer for layer in network.modules() if isinstance(layer, Convolution)]:
        if (norm := layer.norm) is not None:
            statistics = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
            layer.weight, layer.bias = nn.utils.fuse_conv_bn_weights(
                layer.weight, None, *statistics, norm.eps, norm.weight, norm.bias
            )
            layer.norm = None
    return network
