"""The RoIs of a training batch: their sampling, crops and losses. Boxes are in canvas pixels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bingped.boxes.box_regression import ASPECT, DELTA_STD, MAX_DELTA
from bingped.frames.pyramid import MIN_SAMPLING_STEP, NOISE_FLOOR, TARGET_DEVIATION, CropShape
from bingped.training.acceleration import compile_on_gpu
from bingped.training.context import Arrays
from bingped.training.mosaics.sampling import MAX_BOX_COUNT, PERSON
from bingped.training.networks import losses
from bingped.training.networks.frame import decode_outputs
from bingped.training.networks.losses import Targets, gather_boxes
from frp.detector import HALVES, LOGIT
from frp.training.networks import ROI_CROP

# RoIs per mosaic, in this order: the frame network's false positives, its best boxes, jittered people, and
# random upright windows. The last two kinds are as loose as BING's.
NEGATIVE_COUNT, PROPOSAL_COUNT, _JITTERED_COUNT, _RANDOM_COUNT = 5, 6, 4, 1
_CANDIDATE_COUNT, _OCTAVE_COUNT = 160, 4
_CENTER_STD, _SIZE_STD = float(DELTA_STD[0]), float(DELTA_STD[2])


def draw_roi_noise(batch_size: int, rng: np.random.Generator) -> Arrays:
    """The random numbers of `sample_rois`."""
    noise = {
        "gumbel": rng.gumbel(size=(batch_size, 2, _CANDIDATE_COUNT)),
        "priorities": rng.random((batch_size, MAX_BOX_COUNT)),
        "windows": rng.random((batch_size, _JITTERED_COUNT + _RANDOM_COUNT, 4)),
        "jitter": rng.normal(size=(batch_size, _JITTERED_COUNT, 4))
        * rng.uniform(0.2, 1.5, (batch_size, _JITTERED_COUNT, 1)),
    }
    return {name: array.astype(np.float32) for name, array in noise.items()}


def _build_boxes(x: Tensor, y: Tensor, widths: Tensor, heights: Tensor) -> Tensor:
    return torch.stack([x - widths / 2, y - heights / 2, x + widths / 2, y + heights / 2], -1)


def _split_boxes(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    x1, y1, x2, y2 = boxes.unbind(-1)
    return (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1).clamp(min=1), (y2 - y1).clamp(min=1)


@compile_on_gpu
def sample_rois(
    outputs: Tensor, anchors: Tensor, targets: Targets, noise: dict[str, Tensor], size: int
) -> Tensor:
    """(B, K, 4) RoIs, from the frame network's `outputs` on canvases of `size` pixels."""
    logits, boxes = decode_outputs(outputs, anchors)
    logits, indices = logits.topk(_CANDIDATE_COUNT, 1)
    boxes = gather_boxes(boxes, indices).clamp(0, size)
    person_iou = losses.compute_person_iou(boxes, targets).amax(1)
    is_duplicate = losses.compute_iou(boxes[:, :, None], boxes[:, None]).triu(1).amax(1) > 0.6
    is_ignored = (losses.compute_negative_weights(boxes, targets) == 0) & (person_iou < 0.5)
    # Adding Gumbel noise makes the top k a sample in proportion to the capped scores.
    priorities = logits.clamp(max=-1) - 30 * (
        is_duplicate | is_ignored | (boxes[..., 3] - boxes[..., 1] < 24)
    )
    negatives = (priorities + noise["gumbel"][:, 0] - 20 * (person_iou > 0.4)).topk(NEGATIVE_COUNT, 1).indices
    proposals = (priorities + noise["gumbel"][:, 1]).topk(PROPOSAL_COUNT, 1).indices

    x, y, log_height, uniform = noise["windows"].unbind(-1)
    heights = 40 * torch.exp2(3 * log_height)
    windows = _build_boxes(x * size, y * size, ASPECT * heights, heights)
    is_person = targets.states == PERSON
    indices = (noise["priorities"] + is_person).topk(_JITTERED_COUNT, 1).indices
    gt_boxes = torch.where(
        is_person.gather(1, indices)[..., None],
        gather_boxes(targets.boxes, indices),
        windows[:, :_JITTERED_COUNT],
    )
    (x, y, widths, heights), (dx, dy, dw, dh) = _split_boxes(gt_boxes), noise["jitter"].unbind(-1)
    x, y = x + 0.25 * dx * widths, y + 0.13 * dy * heights
    widths = torch.where(uniform[:, :_JITTERED_COUNT] < 0.3, 0.42 * heights, widths * torch.exp(0.2 * dw))
    jittered = _build_boxes(x, y, widths * torch.exp(0.18 * dh), heights * torch.exp(0.18 * dh))
    sampled = gather_boxes(boxes, torch.cat([negatives, proposals], 1))
    return torch.cat([sampled, jittered, windows[:, _JITTERED_COUNT:]], 1).clamp(0, size)


def _compute_units(widths: Tensor, heights: Tensor, crop: CropShape) -> Tensor:
    """The x component of `box_regression.compute_units`."""
    return heights * (widths / (crop.aspect * heights)) ** crop.stretch


@compile_on_gpu
def build_atlas(canvas: Tensor) -> Tensor:
    """The octaves of (B, 3, S, S) canvases side by side and aligned at the top, as (B, 3, S, 2S) bytes."""
    size, octaves = canvas.shape[-1], [canvas.float()]
    for _ in range(_OCTAVE_COUNT - 1):
        octaves.append(functional.avg_pool2d(octaves[-1], 2).round())
    padded = [functional.pad(octave.byte(), (0, 0, 0, size - octave.shape[-1])) for octave in octaves]
    return functional.pad(torch.cat(padded, 3), (0, size >> _OCTAVE_COUNT - 1))


def extract_crops(atlas: Tensor, boxes: Tensor, crop: CropShape) -> Tensor:
    """(B x K, H, W, 3) standardized crops of (B, K, 4) `boxes`, as `Pyramid.extract_crops` makes them."""
    size = atlas.shape[2]
    x, y, widths, heights = (value[..., None, None] for value in _split_boxes(boxes))
    step_x, step_y = _compute_units(widths, heights, crop) / crop.box_height, heights / crop.box_height
    scales = torch.exp2(
        -(step_y / MIN_SAMPLING_STEP).clamp(min=1).log2().floor().clamp(max=_OCTAVE_COUNT - 1)
    )
    columns = torch.arange(crop.width, device=boxes.device) - (crop.width - 1) / 2
    rows = torch.arange(crop.height, device=boxes.device)[:, None] - (crop.height - 1) / 2
    u = torch.minimum(((x + columns * step_x) * scales).clamp(min=0.5), size * scales - 0.5)
    v = torch.minimum(((y + rows * step_y) * scales).clamp(min=0.5), size * scales - 0.5)
    grid = torch.stack(torch.broadcast_tensors(u / size + 2 * (1 - scales) - 1, 2 * v / size - 1), -1)
    crops = functional.grid_sample(atlas.float(), grid.flatten(1, 2), align_corners=False).round()
    crops = crops.permute(0, 2, 3, 1).reshape(-1, crop.height, crop.width, 3)
    crops = crops - crops.mean((1, 2, 3), keepdim=True).floor()
    gains = TARGET_DEVIATION / (crops.abs().mean((1, 2, 3), keepdim=True) + NOISE_FLOOR)
    return (crops * gains + 128.5).clamp(0, 255).byte().contiguous()


def apply_deltas(rois: Tensor, deltas: Tensor) -> Tensor:
    """`box_regression.apply_deltas`, without clipping."""
    (x, y, widths, heights), (dx, dy, dw, dh) = (
        _split_boxes(rois),
        deltas.clamp(-MAX_DELTA, MAX_DELTA).unbind(-1),
    )
    units = _compute_units(widths, heights, ROI_CROP)
    x, y = x + _CENTER_STD * dx * units, y + _CENTER_STD * dy * heights
    return _build_boxes(x, y, ASPECT * units * torch.exp(_SIZE_STD * dw), heights * torch.exp(_SIZE_STD * dh))


@compile_on_gpu
def compute_roi_losses(
    outputs: Tensor,
    classifier_logits: Tensor,
    rois: Tensor,
    targets: Targets,
    is_kept: Tensor,
    half_weight: float,
) -> dict[str, Tensor]:
    """The losses of the RoI network and the classifier. (B, K) `is_kept` is TFRP's mask.

    The target score rises from 0 to 1 as the refined box's IoU with a person goes from 0.35 to 0.75.
    """
    outputs = outputs.float().unflatten(0, rois.shape[:2])
    refined = apply_deltas(rois, outputs[..., 1:5])
    roi_iou, person_indices = losses.compute_person_iou(rois, targets).max(1)
    refined_iou = losses.compute_person_iou(refined.detach(), targets).amax(1)
    weights = torch.where(refined_iou > 0.5, 1.0, losses.compute_negative_weights(rois, targets) * is_kept)

    def compute_score_loss(logits: Tensor, scores: Tensor) -> Tensor:
        entropies = functional.binary_cross_entropy_with_logits(logits, scores.clamp(0, 1), reduction="none")
        return (entropies * weights).sum() / weights.sum().clamp(min=1)

    scores = (refined_iou - 0.35) / 0.4
    # A half has the target of its whole box. By IoU it is a negative, and SFRP would reject every box.
    left, right = (compute_score_loss(half, scores) for half in outputs[..., HALVES].unbind(-1))
    box_losses = losses.compute_box_loss(refined, gather_boxes(targets.boxes, person_indices))
    box_weights = (roi_iou > 0.3) * roi_iou
    return {
        "RoI score": 2 * compute_score_loss(outputs[..., LOGIT], scores),
        "RoI box": 2 * (box_losses * box_weights).sum() / box_weights.sum().clamp(min=1),
        "halves": 2 * half_weight * (left + right),
        # The classifier cannot move a box, so it predicts only whether the RoI network could make it fit.
        "classifier": compute_score_loss(classifier_logits, (roi_iou - 0.3) / 0.25),
    }
