"""Rejecting boxes that would fit the labels far better if their four numbers meant something else."""

from collections.abc import Iterable, Sequence

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import build_boxes, compute_pairwise_iou, compute_sizes, convert_xyxy_to_xywh
from bingped.datasets import Dataset
from bingped.datasets.parsing.box_checks import CORNERS_MESSAGE, could_be_corners
from bingped.errors import BingpedError

MAX_CHECKED_FRAMES = 100
"""The number of frames with people that the plausibility checks sample."""


def count_matched_people(frames: Iterable[tuple[np.ndarray, np.ndarray]]) -> int:
    """How many people a box overlaps by IoU 0.5. Each frame is its (P, 4) people and its (N, 4) boxes."""
    return sum(
        int((compute_pairwise_iou(people, boxes) >= 0.5).any(axis=1).sum()) for people, boxes in frames
    )


def check_box_format(results: Sequence[Boxes], dataset: Dataset, source: object) -> None:
    """Reject results or labels that give corners in place of sizes, and results that give centres."""
    indices = [
        index for index, boxes in enumerate(results) if len(boxes) and len(dataset.samples[index].people)
    ]
    indices = indices[:: len(indices) // MAX_CHECKED_FRAMES + 1]
    people, boxes = [dataset.samples[i].people for i in indices], [results[i].xyxy for i in indices]
    match_count = count_matched_people(zip(people, boxes, strict=True))
    if 2 * match_count >= sum(map(len, people)):
        return

    def matches_better(people: Iterable[np.ndarray], boxes: Iterable[np.ndarray], min_count: int) -> bool:
        return count_matched_people(zip(people, boxes, strict=True)) >= max(min_count, 3 * match_count)

    if could_be_corners(frame.xyxy for frame in results) and matches_better(
        people, map(convert_xyxy_to_xywh, boxes), 1
    ):
        raise BingpedError(f"{source}: {CORNERS_MESSAGE}: read that way, they match the labelled people")
    if could_be_corners(s.xyxy for s in dataset.samples) and matches_better(
        map(convert_xyxy_to_xywh, people), boxes, 1
    ):
        raise BingpedError(
            f"{dataset.name}: {CORNERS_MESSAGE}: read that way, they match the boxes of {source}"
        )
    if matches_better(people, (build_boxes(frame[:, :2], compute_sizes(frame)) for frame in boxes), 10):
        raise BingpedError(
            f"{source}: its x and y seem to be a box's centre, where its top left corner belongs: "
            "read that way, the boxes match the labelled people"
        )
