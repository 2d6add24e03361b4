"""One training step of the frame network, the RoI network and the classifier, on the same mosaics.

The frame network's current false positives are the RoI network's hard negatives.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from bingped.proposals.anchors import AnchorLayout
from bingped.training.acceleration import autocast_on_gpu, compile_on_gpu
from bingped.training.context import Arrays
from bingped.training.mosaics.rendering import MosaicRenderer, downsample_canvas
from bingped.training.mosaics.sampling import IGNORE
from bingped.training.networks import frame_training
from bingped.training.networks.distillation import Teacher, build_projection, compute_distillation_loss
from bingped.training.networks.frame import CHANNELS_16, CHANNELS_32
from bingped.training.networks.frame_training import AnyFrameModule, Losses
from bingped.training.networks.losses import Targets, compute_person_iou
from frp.filters import tfrp
from frp.training import rois as roi_ops
from frp.training.networks import CLASSIFIER_CROP, ROI_CHANNELS, ROI_CROP, AnyRoiModule

# The teacher sees this fraction of a batch's mosaics and of its crops, as grids of this many patches.
_TEACHER_FRACTIONS, _FRAME_GRID, _ROI_GRID = (0.25, 0.2), (30, 30), (10, 6)
_DISTILLATION_WEIGHTS = 3, 1
_NOISE_NAMES = "gumbel", "priorities", "windows", "jitter"


class DetectorModules(nn.Module):
    """The three networks and, while there is a `teacher`, the projections onto its features."""

    def __init__(
        self, frame: AnyFrameModule, roi: AnyRoiModule, classifier: nn.Module, teacher: Teacher | None = None
    ) -> None:
        super().__init__()
        self.frame, self.roi, self.classifier = frame, roi, classifier
        channels = CHANNELS_16 + CHANNELS_32, ROI_CHANNELS
        self.projections = nn.ModuleList(
            [build_projection(count, teacher) for count in channels] if teacher else []
        )


class Proposals(NamedTuple):
    """The first half of a step: the frame network's results, (B, K, 4) RoIs and their classifier logits."""

    canvas: Tensor
    targets: Targets
    outputs: Tensor
    features: Tensor
    rois: Tensor
    roi_crops: Tensor
    classifier_crops: Tensor
    classifier_logits: Tensor


@dataclass(frozen=True)
class DetectorObjective:
    """A `tfrp_threshold` above 1 turns TFRP off. Without `trains_frame`, the frame network only proposes."""

    modules: DetectorModules
    layout: AnchorLayout
    renderer: MosaicRenderer
    half_weight: float
    tfrp_threshold: float
    trains_frame: bool
    teacher: Teacher | None = None

    def draw_batch(self, rng: np.random.Generator) -> Arrays:
        """The mosaics of a batch, and the random numbers that choose its RoIs."""
        return self.renderer.draw_batch(rng) | roi_ops.draw_roi_noise(self.renderer.config.batch_size, rng)

    def propose_rois(self, batch: dict[str, Tensor]) -> Proposals:
        """Render `batch`, run the frame network, sample RoIs and classify them."""
        canvas, targets = self.renderer.render_batch(batch)
        pixels, size = downsample_canvas(canvas), canvas.shape[-1]
        if self.trains_frame:
            outputs, features = frame_training.run_frame_module(self.modules.frame, pixels)
        else:
            with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                outputs, features = frame_training.run_frame_module(self.modules.frame.eval(), pixels)
        anchors, noise = (
            frame_training.get_canvas_anchors(self.layout, size, canvas.device),
            {n: batch[n] for n in _NOISE_NAMES},
        )
        rois = roi_ops.sample_rois(outputs.detach(), anchors, targets, noise, size)
        roi_crops, classifier_crops = _extract_crops(roi_ops.build_atlas(canvas), rois)
        logits = _run_classifier(self.modules.classifier, classifier_crops).reshape(rois.shape[:2])
        return Proposals(canvas, targets, outputs, features, rois, roi_crops, classifier_crops, logits)

    def compute_losses(self, batch: dict[str, Tensor]) -> Losses:
        """All named losses of a batch from `draw_batch`."""
        canvas, targets, outputs, features, rois, crops, _, logits = self.propose_rois(batch)
        is_positive = compute_person_iou(rois, targets).amax(1) > 0.35
        is_kept = tfrp(is_positive, logits.detach().sigmoid(), self.tfrp_threshold)
        roi_outputs, roi_features = _run_roi_module(self.modules.roi, crops)
        losses = roi_ops.compute_roi_losses(roi_outputs, logits, rois, targets, is_kept, self.half_weight)
        if self.trains_frame:
            anchors = frame_training.get_canvas_anchors(self.layout, canvas.shape[-1], canvas.device)
            if self.tfrp_threshold <= 1:  # The RoIs that TFRP drops are ignore regions here too.
                boxes, states = (
                    torch.cat([targets.boxes, rois], 1),
                    torch.cat([targets.states, IGNORE * ~is_kept], 1),
                )
                targets = targets._replace(boxes=boxes, states=states)
            assignment = frame_training.assign_anchors(outputs.detach(), anchors, targets)
            losses = frame_training.compute_frame_losses(outputs, anchors, *assignment) | losses
        if self.teacher and self.modules.training:
            # The weight falls to 0, so that the last steps optimize the detection losses alone.
            weight = (1 - batch["progress"]) ** 1.5
            distances = _distill(
                self.teacher, self.modules.projections, canvas, features, crops, roi_features
            )
            for name, scale, distance in zip(("frame", "RoI"), _DISTILLATION_WEIGHTS, distances, strict=True):
                losses[f"{name} distillation"] = scale * weight * distance
        return losses


@compile_on_gpu
def _extract_crops(atlas: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
    return roi_ops.extract_crops(atlas, rois, ROI_CROP), roi_ops.extract_crops(atlas, rois, CLASSIFIER_CROP)


@compile_on_gpu
def _run_classifier(classifier: nn.Module, crops: Tensor) -> Tensor:
    with autocast_on_gpu(crops):
        return classifier(crops).float()


@compile_on_gpu
def _run_roi_module(module: AnyRoiModule, crops: Tensor) -> tuple[Tensor, Tensor]:
    with autocast_on_gpu(crops):
        return module.predict_with_features(crops)


@compile_on_gpu
def _distill(
    teacher: Teacher,
    projections: nn.ModuleList,
    canvas: Tensor,
    frame_features: Tensor,
    crops: Tensor,
    roi_features: Tensor,
) -> list[Tensor]:
    inputs = (canvas, frame_features, _FRAME_GRID), (crops.permute(0, 3, 1, 2), roi_features, _ROI_GRID)
    distances = []
    for (pixels, features, grid_size), projection, fraction in zip(
        inputs, projections, _TEACHER_FRACTIONS, strict=True
    ):
        count = max(2, round(fraction * len(pixels)))
        with autocast_on_gpu(features):
            projected = projection(features[:count])
        distances.append(compute_distillation_loss(projected, teacher(pixels[:count].float(), grid_size)))
    return distances
