"""The layers that the MLP and the CNN after BING share, and their loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bingped.boxes.box_regression import ASPECT, DELTA_STD
from bingped.training.networks.losses import compute_iou
from bingped.training.proposer.examples import POSITIVE_IOU

OUTPUT_COUNT = 5


class Standardize(nn.Module):
    """Subtract each crop's mean and divide by its mean absolute deviation, for invariance to lighting."""

    def forward(self, crops: Tensor) -> Tensor:
        """From (N, C, H, W) bytes to floats with a mean of 0."""
        crops = crops.float()
        centered = crops - crops.mean((1, 2, 3), keepdim=True)
        return centered * (1 / (centered.abs().mean((1, 2, 3), keepdim=True) + 8))


def build_conv_block(in_features: int, out_features: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    """A padded convolution, batch normalization and ReLU."""
    layer = nn.Conv2d(in_features, out_features, size, stride, padding=(size - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out_features), nn.ReLU(inplace=True))


def build_dense_block(in_features: int, out_features: int) -> nn.Sequential:
    """A linear layer, batch normalization and ReLU."""
    return nn.Sequential(
        nn.Linear(in_features, out_features, bias=False), nn.BatchNorm1d(out_features), nn.ReLU(inplace=True)
    )


def compute_window_loss(outputs: Tensor, gt_boxes: Tensor) -> Tensor:
    """The (N,) loss of each window.

    `outputs` is (N, hypotheses x 5): a logit and box deltas for each. `gt_boxes` is (N, 4), relative to the
    windows. The target score rises with the IoU of the first refined box. The other hypotheses have a
    winner-takes-all loss, so that they cover the likely errors. Their logits predict whether each is the
    best.
    """
    outputs, gt_boxes = outputs.unflatten(1, (-1, OUTPUT_COUNT)), gt_boxes[:, None]
    window = _apply_deltas(torch.zeros_like(gt_boxes))
    is_positive = compute_iou(window, gt_boxes)[:, 0] >= POSITIVE_IOU
    boxes = _apply_deltas(outputs[..., 1:])
    ious, sizes = compute_iou(boxes, gt_boxes), (gt_boxes[..., 2:] - gt_boxes[..., :2]).clamp(min=0.1)
    # The L1 term has a gradient even where the IoU is 0.
    errors = 1 - ious + ((boxes - gt_boxes).abs() / torch.cat([sizes, sizes], -1)).mean(-1)
    targets = ((ious[:, 0].detach() - 0.35) / 0.4).clamp(0, 1) * is_positive
    loss = _compute_cross_entropy(outputs[:, 0, 0], targets) + 2 * is_positive * errors[:, 0]
    if outputs.shape[1] > 1:
        is_best = (
            errors.argmin(1, keepdim=True) == torch.arange(1, outputs.shape[1], device=errors.device)
        ).float()
        # The small weight on every hypothesis keeps one that is never the best from diverging.
        alternative_loss = ((is_best + 0.02) * errors[:, 1:]).sum(1) + 0.1 * _compute_cross_entropy(
            outputs[:, 1:, 0], is_best
        ).sum(1)
        loss = loss + is_positive * alternative_loss
    return loss


def _apply_deltas(deltas: Tensor) -> Tensor:
    centers, sizes = (
        float(DELTA_STD[0]) * deltas[..., :2],
        (float(DELTA_STD[2]) * deltas[..., 2:]).clamp(max=2).exp(),
    )
    half_sizes = torch.stack([ASPECT * sizes[..., 0], sizes[..., 1]], -1) / 2
    return torch.cat([centers - half_sizes, centers + half_sizes], -1)


def _compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
