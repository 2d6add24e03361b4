"""Box geometry in torch, and the frame network's loss. Shapes are static, so that a GPU can replay a step."""

import torch
from torch import Tensor
from torch.nn import functional

from bingped.training.mosaics.rendering import Targets
from bingped.training.mosaics.sampling import GRID_SIZE, IGNORE, PERSON
from bingped.training.networks.frame import decode_outputs

_ANCHORS_PER_PERSON = 9
# A person smaller than the finest stride would otherwise contain no anchor. In canvas pixels.
_MIN_ASSIGNMENT_RADIUS = 12
# Compiled code may recompute a value with other rounding, so maxima are compared with this factor.
_ROUNDING_FACTOR = 0.9999
_BOX_LOSS_WEIGHT = 3


def compute_areas(boxes: Tensor) -> Tensor:
    """The areas of (..., 4) boxes."""
    return (boxes[..., 2] - boxes[..., 0]).clamp(min=0) * (boxes[..., 3] - boxes[..., 1]).clamp(min=0)


def compute_intersection(a: Tensor, b: Tensor) -> Tensor:
    """The intersection areas of (..., 4) boxes, with broadcasting."""
    width = torch.minimum(a[..., 2], b[..., 2]) - torch.maximum(a[..., 0], b[..., 0])
    height = torch.minimum(a[..., 3], b[..., 3]) - torch.maximum(a[..., 1], b[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def compute_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU of (..., 4) boxes, with broadcasting."""
    intersection = compute_intersection(a, b)
    return intersection / (compute_areas(a) + compute_areas(b) - intersection + 1e-7)


def compute_person_iou(boxes: Tensor, targets: Targets) -> Tensor:
    """(B, M, K): the IoU of each of (B, K, 4) boxes with each person. Other labels give 0."""
    return compute_iou(boxes[:, None], targets.boxes[:, :, None]) * (targets.states == PERSON)[..., None]


def gather_boxes(boxes: Tensor, indices: Tensor) -> Tensor:
    """(B, K, 4) rows of (B, M, 4) `boxes` at (B, K) `indices`."""
    return boxes.gather(1, indices[..., None].expand(-1, -1, 4))


def compute_box_loss(boxes: Tensor, gt_boxes: Tensor) -> Tensor:
    """1 - GIoU, plus the L1 error relative to the size of `gt_boxes`."""
    intersection = compute_intersection(boxes, gt_boxes)
    union = compute_areas(boxes) + compute_areas(gt_boxes) - intersection + 1e-3
    corners = (
        torch.minimum(boxes[..., :2], gt_boxes[..., :2]),
        torch.maximum(boxes[..., 2:], gt_boxes[..., 2:]),
    )
    hull = compute_areas(torch.cat(corners, -1)) + 1e-3
    sizes = (gt_boxes[..., 2:] - gt_boxes[..., :2]).clamp(min=8)
    relative_error = ((boxes - gt_boxes).abs() / torch.cat([sizes, sizes], -1)).clamp(max=2).mean(-1)
    return 1 - intersection / union + (hull - union) / hull + 0.5 * relative_error


def compute_negative_weights(boxes: Tensor, targets: Targets) -> Tensor:
    """(B, K) loss weights of boxes as negatives: 0 in an ignore region, 1 on a person, else the tile's."""
    ioa = compute_intersection(boxes[:, None], targets.boxes[:, :, None]) / (
        compute_areas(boxes)[:, None] + 1e-3
    )
    is_ignored = (ioa * (targets.states == IGNORE)[..., None]).amax(1) > 0.4
    is_on_person = (ioa * (targets.states == PERSON)[..., None]).amax(1) > 0.7
    centers = (boxes[..., :2] + boxes[..., 2:]) / 2
    cells = (centers[..., None] >= targets.splits[:, None, :, 1:-1]).sum(-1)
    tile_weights = targets.negative_weights.gather(1, cells[..., 0] + GRID_SIZE * cells[..., 1])
    return torch.where(is_on_person, 1.0, tile_weights) * ~is_ignored


def assign_anchors(outputs: Tensor, anchors: Tensor, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Task-aligned assignment (Feng et al. 2021): each anchor's target score, target box and loss weight."""
    logits, boxes = decode_outputs(outputs, anchors)
    gt_boxes = targets.boxes[:, :, None]
    radii = ((gt_boxes[..., 2:] - gt_boxes[..., :2]) / 2).clamp(min=_MIN_ASSIGNMENT_RADIUS)
    centers = (gt_boxes[..., :2] + gt_boxes[..., 2:]) / 2
    inside_x, inside_y = ((anchors[:, axis] - centers[..., axis]).abs() < radii[..., axis] for axis in (0, 1))
    iou = compute_person_iou(boxes, targets) * (inside_x & inside_y)
    alignment = logits.sigmoid().sqrt()[:, None] * iou**5
    min_alignment = _ROUNDING_FACTOR * alignment.topk(_ANCHORS_PER_PERSON, 2).values[..., -1:]
    iou = iou * ((alignment >= min_alignment) & (alignment > 0))
    best_iou, person_indices = iou.max(1)
    iou = iou * (iou >= _ROUNDING_FACTOR * best_iou[:, None])  # An anchor serves one person.
    alignment = alignment * (iou > 0)
    scores = (alignment / (alignment.amax(2, keepdim=True) + 1e-20) * iou.amax(2, keepdim=True)).amax(1)
    weights = torch.where(best_iou > 0, 1.0, compute_negative_weights(boxes, targets))
    return scores, gather_boxes(targets.boxes, person_indices), weights


def compute_frame_losses(
    outputs: Tensor, anchors: Tensor, scores: Tensor, gt_boxes: Tensor, weights: Tensor
) -> dict[str, Tensor]:
    """The score loss and the box loss, for the targets of `assign_anchors`."""
    logits, boxes = decode_outputs(outputs, anchors)
    normalizer = scores.sum().clamp(min=len(scores) / 2)
    score_losses = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
    return {
        "frame score": (score_losses * weights).sum() / normalizer,
        "frame box": _BOX_LOSS_WEIGHT * (compute_box_loss(boxes, gt_boxes) * scores).sum() / normalizer,
    }
