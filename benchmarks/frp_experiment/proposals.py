"""One detector's proposals for a whole split, as flat tensors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou

from bingped.datasets import Dataset, Sample
from frp import halves
from frp_experiment.benchmark import MIN_HEIGHT
from frp_experiment.detectors import Detector

POSITIVE_IOU = 0.5
# Each training label is added to the proposals this many times, shifted by this fraction of its size.
JITTER_COUNT, JITTER_STD = 4, 0.08


@dataclass(frozen=True)
class Proposals:
    """The N proposals of `detector` in `split`, in the order of the frames and at the working scale."""

    detector: Detector
    split: str

    @property
    def dataset(self) -> Dataset:
        return self.detector.benchmark.splits[self.split]

    @cached_property
    def frame_boxes(self) -> list[Tensor]:
        """The boxes of each frame."""
        boxes, counts = self._load_stage("boxes", self._compute_boxes)
        return list(boxes.split(counts))

    @cached_property
    def boxes(self) -> Tensor:
        """(N, 4) corners."""
        return torch.cat(self.frame_boxes)

    @cached_property
    def rois(self) -> Tensor:
        """(N, 3, ...) inputs of the RoI network: for the whole box, its left half and its right half."""
        return self._load_stage("rois", self._extract_rois)

    @cached_property
    def matches(self) -> tuple[Tensor, Tensor]:
        """For training frames: each box's (N,) highest IoU with a labelled person, and that (N, 4) label."""
        ious, matched_boxes = [], []
        for sample, boxes in zip(self.dataset, self.frame_boxes, strict=True):
            gt_boxes = torch.from_numpy(self.detector.benchmark.get_gt_boxes(sample))
            max_ious, gt_indices = box_iou(boxes, gt_boxes).max(dim=1)
            ious.append(max_ious)
            matched_boxes.append(gt_boxes[gt_indices])
        return torch.cat(ious), torch.cat(matched_boxes)

    def split_by_frame(self, values: Tensor) -> list[np.ndarray]:
        """(N, ...) `values` as one array for each frame."""
        return np.split(values.numpy(), np.cumsum([len(boxes) for boxes in self.frame_boxes])[:-1])

    def _load_stage(self, name, compute):
        return self.detector.benchmark.load_stage(f"{self.detector.name}/{self.split}-{name}", compute)

    def _compute_boxes(self) -> tuple[Tensor, list[int]]:
        torch.manual_seed(0)
        frame_boxes = []
        for sample in self.dataset:
            boxes = self.detector.compute_proposals(self.detector.load_encoding(sample))
            frame_boxes.append(
                torch.cat([boxes, self._jitter_labels(sample)]) if self.split == "train" else boxes
            )
        return torch.cat(frame_boxes), [len(boxes) for boxes in frame_boxes]

    def _jitter_labels(self, sample: Sample) -> Tensor:
        boxes = torch.from_numpy(self.detector.benchmark.get_gt_boxes(sample, MIN_HEIGHT)).repeat(
            JITTER_COUNT, 1
        )
        sizes = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
        return boxes + JITTER_STD * sizes * torch.randn_like(boxes)

    def _extract_rois(self) -> Tensor:
        rois = []
        for sample, boxes in zip(self.dataset, self.frame_boxes, strict=True):
            all_boxes = torch.stack([boxes, *halves(boxes)], dim=1).view(-1, 4)
            rois.append(self.detector.extract_rois(self.detector.load_encoding(sample), all_boxes))
        return torch.cat(rois).unflatten(0, (-1, 3))
