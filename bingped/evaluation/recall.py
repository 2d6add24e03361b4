"""Proposals against people: recall by budget, IoU and height. Rates are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import compute_heights, compute_pairwise_iou
from bingped.datasets import Dataset
from bingped.evaluation.protocols import Subset, check_inputs, find_subset

IOUS = tuple(percent / 100 for percent in range(50, 100, 5))
HEIGHT_EDGES = (0, 30, 50, 80, 160, 320, np.inf)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """How well the best k boxes of an image overlap each of its people, for every k.

    `heights` has one value for each counted person, and `box_counts` one for each image. The `step_` arrays
    have one for each box that overlaps a person better than all boxes before it: the person's index, the
    box's rank from 0, and the IoU. In the methods, `budget` is k, and None means all boxes.
    """

    subset: Subset
    heights: np.ndarray
    box_counts: np.ndarray
    step_people: np.ndarray
    step_ranks: np.ndarray
    step_ious: np.ndarray

    def get_best_ious(self, budget: int | None = None) -> np.ndarray:
        """Each person's highest IoU with one of the best `budget` boxes."""
        within = slice(None) if budget is None else self.step_ranks < budget
        best = np.zeros(len(self.heights))
        np.maximum.at(best, self.step_people[within], self.step_ious[within])
        return best

    def recall(self, budget: int | None = None, iou: float = 0.5) -> float:
        """The fraction of people that one of their image's best `budget` boxes overlaps by `iou` or more."""
        return 100 * float(np.mean(self.get_best_ious(budget) >= iou))

    def average_recall(self, budget: int | None = None) -> float:
        """The mean recall over IoU 0.5, 0.55, ..., 0.95."""
        return 100 * float(np.mean(self.get_best_ious(budget)[:, None] >= IOUS))

    def mabo(self, budget: int | None = None) -> float:
        """The mean best overlap (Uijlings et al. 2013)."""
        return 100 * float(self.get_best_ious(budget).mean())

    def by_height(self, budget: int | None = None, iou: float = 0.5) -> dict[str, tuple[int, float]]:
        """The number of people and their recall in each range of heights that has any, such as "50-80"."""
        is_recalled = self.get_best_ious(budget) >= iou
        ranges = {
            f"{low:g}-{high:g}".replace("-inf", "+"): is_recalled[
                (self.heights >= low) & (self.heights < high)
            ]
            for low, high in pairwise(HEIGHT_EDGES)
        }
        return {name: (len(hits), 100 * float(hits.mean())) for name, hits in ranges.items() if len(hits)}


def proposal_overlaps(
    dataset: Dataset,
    results: Sequence[Boxes],
    subset: str | Subset | None = None,
    protocol: str | None = None,
) -> Overlaps:
    """Compare `results`, one `Boxes` for each sample, with the people who count in the subset.

    Boxes are not reshaped, and one box may cover several people. In the subset "Labelled" everyone counts.
    """
    subset = find_subset(dataset, subset, protocol)
    people = [sample.xyxy[subset.get_counted_mask(sample)] for sample in dataset.samples]
    counts = [len(xyxy) for xyxy in people]
    check_inputs(dataset, len(results), sum(counts), subset)
    steps = []
    for xyxy, boxes, first in zip(people, results, np.cumsum([0, *counts[:-1]]), strict=True):
        if len(xyxy):
            best = np.maximum.accumulate(
                compute_pairwise_iou(xyxy, boxes.sort_by_score().xyxy.astype(np.float64)), axis=1
            )
            person, rank = np.nonzero(np.diff(best, axis=1, prepend=0))
            steps.append((first + person, rank, best[person, rank]))
    step_people, step_ranks, step_ious = map(np.concatenate, zip(*steps, strict=True))
    return Overlaps(
        subset,
        compute_heights(np.concatenate(people)).round(9),
        np.array([len(boxes) for boxes in results]),
        step_people,
        step_ranks,
        step_ious,
    )
