"""Training examples, mined from augmented frames and memory-mapped so that they may exceed the memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bingped.boxes import geometry
from bingped.boxes.box_regression import ASPECT
from bingped.errors import BingpedError
from bingped.training.context import Arrays
from bingped.training.samples import TrainingSample, ViewFunction, sample_positives
from bingped.training.trainer import Trainer

# A window with at least this IoU with a ground-truth box is a positive: box regression can align it.
POSITIVE_IOU = 0.3
# The examples of one frame: patches, their windows, and each window's ground-truth box (zeros for none).
MinedExamples = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Examples:
    """(N, C, H, W) uint8 `patches` and their (N, 4) `gt_boxes`, which are zeros for a patch without one.

    A box is relative to the patch's window, whose center is 0 and whose height is 1.
    """

    patches: np.ndarray
    gt_boxes: np.ndarray

    def sample_indices(self, size: int, positive_fraction: float, rng: np.random.Generator) -> np.ndarray:
        """The sorted indices of a batch of `size` examples, of which `positive_fraction` are positives."""
        positives, negatives = self._indices_by_class
        count = round(size * positive_fraction) if len(negatives) else size
        return np.sort(np.concatenate([rng.choice(positives, count), rng.choice(negatives, size - count)]))

    @cached_property
    def _indices_by_class(self) -> tuple[np.ndarray, np.ndarray]:
        is_positive = compute_window_iou(self.gt_boxes) >= POSITIVE_IOU
        return np.flatnonzero(is_positive), np.flatnonzero(~is_positive)


def compute_window_iou(gt_boxes: np.ndarray) -> np.ndarray:
    """The IoU of relative `gt_boxes` with their window, whose aspect ratio is taken to be ASPECT."""
    return geometry.compute_pairwise_iou(
        gt_boxes, np.array([[-ASPECT / 2, -0.5, ASPECT / 2, 0.5]], np.float32)
    )[:, 0]


def mine_examples(
    trainer: Trainer, name: str, view_count: int, extract_examples: ViewFunction[MinedExamples]
) -> Examples:
    """Store what `extract_examples` returns for each frame. `view_count` applies to a large data set."""
    path = trainer.context.directory / f"{name}.patches"

    def write_patches() -> Arrays:
        gt_boxes = []
        with path.open("wb") as file:
            for patches, windows, matched_boxes in trainer.map_training(
                name, trainer.scale_count(view_count, trainer.views.person_count), extract_examples
            ):
                file.write(np.ascontiguousarray(patches).data)
                origin, heights = (
                    np.tile(geometry.compute_centers(windows), 2),
                    geometry.compute_heights(windows)[:, None],
                )
                gt_boxes.append((matched_boxes - origin) / heights * matched_boxes.any(axis=1, keepdims=True))
        if not any((compute_window_iou(boxes) >= POSITIVE_IOU).any() for boxes in gt_boxes):
            raise BingpedError(
                f"no positive samples: no window has IoU >= {POSITIVE_IOU} with a ground-truth box; "
                "are people 32 px or taller?"
            )
        return {"gt_boxes": np.concatenate(gt_boxes), "shape": np.array(patches.shape[1:])}

    index = trainer.context.run_step(name, write_patches)
    patches = np.memmap(path, np.uint8, "r", shape=(len(index["gt_boxes"]), *index["shape"]))
    return Examples(np.asarray(patches), index["gt_boxes"].astype(np.float32))


def sample_windows(
    view: TrainingSample,
    xyxy: np.ndarray,
    rng: np.random.Generator,
    positives_per_box: int,
    hard_negative_count: int,
    random_negative_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample positives, hard negatives and random negatives from the windows `xyxy`, sorted by score.

    Returns their indices and ground-truth boxes (zeros for none). A negative that overlaps a ground-truth box
    keeps it, so that a shifted copy of the window can still be labelled.
    """
    ious, gt_boxes, is_known = view.match_boxes(xyxy)
    negatives = np.flatnonzero(is_known & (ious < POSITIVE_IOU))
    groups = [
        negatives[:hard_negative_count],
        rng.permutation(negatives[hard_negative_count:])[:random_negative_count],
    ]
    for gt_box in view.gt_boxes:
        is_positive = is_known & (ious >= POSITIVE_IOU) & (gt_boxes == gt_box).all(axis=1)
        groups.append(sample_positives(is_positive, ious, positives_per_box, rng))
    indices = np.concatenate(groups)
    return indices, gt_boxes[indices]
