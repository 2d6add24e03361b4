"""TFRP, CFRP and SFRP in the RoI heads of a torchvision Faster R-CNN.

Needs the `torchvision` extra. The heads keep their weights and their keys in the state dict.
"""

from typing import Literal

import torch
from torch import Tensor
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss
from torchvision.ops import box_iou

from bingped.errors import BingpedError
from bingped.faster_rcnn import ImageSizes, check_two_stage_model, register_image_hook
from frp.classifier import Classifier
from frp.filters import cfrp, halves, sfrp, tfrp

Mode = Literal["compact", "full"]
Features = dict[str, Tensor]
Targets = list[dict[str, Tensor]]


def add_frp(
    model: FasterRCNN,
    mode: Mode,
    *,
    classifier: Classifier | None = None,
    sfrp_threshold: float = 0.1,
) -> FasterRCNN:
    """Add FRP's stages to a detector of people only (`num_classes=2`), and return it. Then train it.

    `mode` is "compact" (TFRP and SFRP) or "full" (also CFRP). It has no default, because either mode can
    raise the miss rate: compare with the unchanged model on validation data.

    `classifier`, the shipped one for None, holds the TFRP and CFRP thresholds. SFRP requires the model's
    `box_score_thresh` of the whole box, and `sfrp_threshold` of each half.
    """
    check_two_stage_model(model)
    heads = model.roi_heads
    if mode not in ("compact", "full"):
        raise BingpedError(f"mode must be 'compact' or 'full', got {mode!r}")
    if not (classifier is None or hasattr(classifier, "tfrp_threshold")):
        raise BingpedError(f"classifier must be an frp.Classifier, got {type(classifier).__name__}")
    if not 0 <= sfrp_threshold <= 1:
        raise BingpedError(f"sfrp_threshold must be from 0 to 1, got {sfrp_threshold:g}")
    if heads.box_predictor.cls_score.out_features != 2 or heads.has_mask() or heads.has_keypoint():
        raise BingpedError("model must have num_classes=2, and no mask or keypoint head")
    register_image_hook(model)
    model.roi_heads = FrpHeads(heads, mode, classifier or Classifier.load(), sfrp_threshold)
    return model


class FrpHeads(RoIHeads):
    """torchvision's RoI heads, with TFRP in training, and CFRP and SFRP in inference."""

    def __init__(self, heads: RoIHeads, mode: Mode, classifier: Classifier, sfrp_threshold: float) -> None:
        self.__dict__.update(heads.__dict__)  # The same layers and settings, under the same names.
        self.mode, self.classifier, self.sfrp_threshold = mode, classifier, sfrp_threshold

    def forward(
        self,
        features: Features,
        proposals: list[Tensor],
        image_sizes: ImageSizes,
        targets: Targets | None = None,
    ) -> tuple[Targets, dict[str, Tensor]]:
        """Each image's detections or, in training, the losses, as `RoIHeads.forward` returns them."""
        if self.training:
            return [], self._compute_losses(features, proposals, image_sizes, targets)
        if self.mode == "full":
            proposals = [
                boxes[cfrp(self._classify_boxes(image_sizes, index, boxes), self.classifier.cfrp_threshold)]
                for index, boxes in enumerate(proposals)
            ]
        logits, deltas = self._predict_boxes(features, proposals, image_sizes)

        # SFRP, before NMS. Halves are pooled only for boxes that reach `score_thresh`.
        scores = _compute_person_scores(logits)
        is_candidate = scores >= self.score_thresh
        candidates = _apply_batch_mask(proposals, is_candidate)
        left_scores, right_scores = (
            _compute_person_scores(self._predict_boxes(features, list(half_boxes), image_sizes)[0])
            for half_boxes in zip(*map(halves, candidates), strict=True)
        )
        keep = sfrp(scores[is_candidate], left_scores, right_scores, self.score_thresh, self.sfrp_threshold)
        detections = self.postprocess_detections(
            logits[is_candidate][keep],
            deltas[is_candidate][keep],
            _apply_batch_mask(candidates, keep),
            image_sizes,
        )
        keys = "boxes", "scores", "labels"
        return [dict(zip(keys, values, strict=True)) for values in zip(*detections, strict=True)], {}

    def _compute_losses(
        self, features: Features, proposals: list[Tensor], image_sizes: ImageSizes, targets: Targets | None
    ) -> dict[str, Tensor]:
        self.check_targets(targets)
        assert targets is not None
        filtered_proposals = []
        for index, (boxes, target) in enumerate(zip(proposals, targets, strict=True)):
            is_positive = (box_iou(boxes, target["boxes"]) >= self.proposal_matcher.high_threshold).any(dim=1)
            scores = self._classify_boxes(image_sizes, index, boxes)
            filtered_proposals.append(boxes[tfrp(is_positive, scores, self.classifier.tfrp_threshold)])
        samples, _, labels, target_deltas = self.select_training_samples(filtered_proposals, targets)
        class_loss, box_loss = fastrcnn_loss(
            *self._predict_boxes(features, samples, image_sizes), labels, target_deltas
        )

        # By IoU, half of a person is background, so SFRP would reject true positives. One half of each
        # sample, alternately left and right, is therefore trained with the label of the whole box.
        half_boxes = [torch.cat([left[::2], right[1::2]]) for left, right in map(halves, samples)]
        half_labels = torch.cat([torch.cat([label[::2], label[1::2]]) for label in labels])
        half_logits, _ = self._predict_boxes(features, half_boxes, image_sizes)
        half_loss = torch.nn.functional.cross_entropy(half_logits, half_labels)
        losses = {"loss_classifier": class_loss, "loss_box_reg": box_loss, "loss_halves": half_loss}
        # TFRP can drop every sample of a batch without people, and the mean of zero samples is NaN.
        return losses if len(half_labels) else {name: loss.nan_to_num() for name, loss in losses.items()}

    def _predict_boxes(
        self, features: Features, boxes: list[Tensor], image_sizes: ImageSizes
    ) -> tuple[Tensor, Tensor]:
        return self.box_predictor(self.box_head(self.box_roi_pool(features, boxes, image_sizes)))

    def _classify_boxes(self, image_sizes: ImageSizes, index: int, boxes: Tensor) -> Tensor:
        """The pedestrian classifier's scores of `boxes`, cropped from original image `index`."""
        xyxy = boxes.detach().float().cpu().numpy() / image_sizes.get_box_scale(index)
        return torch.from_numpy(self.classifier(image_sizes.original_images[index], xyxy)).to(boxes.device)


def _compute_person_scores(logits: Tensor) -> Tensor:
    return logits.softmax(dim=1)[:, 1]


def _apply_batch_mask(batch_boxes: list[Tensor], mask: Tensor) -> list[Tensor]:
    """Filter each image's boxes by its range of `mask`, which covers the boxes of all images."""
    image_masks = mask.split([len(boxes) for boxes in batch_boxes])
    return [boxes[image_mask] for boxes, image_mask in zip(batch_boxes, image_masks, strict=True)]
