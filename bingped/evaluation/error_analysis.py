"""A detector's worst errors: its lowest-scoring or unmatched people, and its top-scoring false positives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import compute_heights
from bingped.datasets import Dataset
from bingped.evaluation.miss_rate import FALSE_POSITIVE, HIT, Curve, match_image

FPPI = 0.1
"""Without a given score, a person is missed if not found at this many false positives per image."""


class DetectionError(NamedTuple):
    """A (4,) box in sample number `image`. The score of a miss is that of the box that finds it, or -inf."""

    image: int
    xyxy: np.ndarray
    score: float


def find_worst_errors(
    dataset: Dataset, results: Sequence[Boxes], curve: Curve, count: int, min_score: float | None = None
) -> tuple[list[DetectionError], list[DetectionError]]:
    """Up to `count` misses and as many false positives, worst first. `curve` is that of `results`.

    Among people who are never found, those with the most visible height come first.
    """
    score_floor = -np.inf if min_score is None else np.float32(min_score)
    point_count = np.searchsorted(curve.fppi, FPPI, side="right")
    score_threshold = score_floor if min_score is not None else curve.scores[:point_count].min(initial=np.inf)
    misses, false_positives = [], []
    for image, (sample, boxes) in enumerate(zip(dataset.samples, results, strict=True)):
        counted = curve.subset.get_counted_mask(sample)
        boxes, outcome, matched_indices = match_image(sample, boxes, counted, curve.subset)
        people, match_scores = sample.xyxy[counted], np.full(counted.sum(), -np.inf)
        match_scores[matched_indices[outcome == HIT]] = boxes.scores[outcome == HIT]
        visible_heights = compute_heights(people) * np.minimum(sample.visibility[counted], 1)
        for person in np.flatnonzero((match_scores < score_threshold) | np.isinf(match_scores)):
            misses.append(
                (
                    match_scores[person],
                    -visible_heights[person],
                    DetectionError(image, people[person], match_scores[person]),
                )
            )
        for row in np.flatnonzero((outcome == FALSE_POSITIVE) & (boxes.scores >= score_floor))[:count]:
            false_positives.append(DetectionError(image, boxes.xyxy[row], float(boxes.scores[row])))
    worst = [miss for *_, miss in sorted(misses, key=lambda miss: miss[:2])[:count]]
    return worst, sorted(false_positives, key=lambda error: -error.score)[:count]
