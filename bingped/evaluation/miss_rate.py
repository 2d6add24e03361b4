"""Detections against people: matching, the curve, and the log-average miss rate. Rates are in percent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import compute_pairwise_ioa, compute_pairwise_iou
from bingped.datasets import Dataset, Sample
from bingped.evaluation.clips import assign_clips
from bingped.evaluation.protocols import Subset, check_inputs, find_subset

HIT, FALSE_POSITIVE, IGNORED = 1, 0, -1


def match_detections(
    detections: np.ndarray, people: np.ndarray, regions: np.ndarray, overlap: float = 0.5
) -> np.ndarray:
    """(N,) HIT, FALSE_POSITIVE or IGNORED for one image's (N, 4) detections, which must be best first.

    A detection matches the unmatched person with the highest IoU, if that is at least `overlap`. On a tie it
    matches the later person. Otherwise it is ignored if the fraction `overlap` of its area is in one region.
    A region can match any number of detections.
    """
    return _assign_detections(detections, people, regions, overlap)[0]


def match_image(
    sample: Sample, boxes: Boxes, counted: np.ndarray, subset: Subset
) -> tuple[Boxes, np.ndarray, np.ndarray]:
    """Match one image's boxes by the rules of `subset`. `counted` is `subset.counted(sample)`.

    It returns the N boxes that the subset considers, their (N,) outcomes as in `match_detections`, and (N,)
    indices that say which of the counted people each hit matched.
    """
    boxes = subset.filter_detections(boxes)
    detections, labels = subset.clip_boxes(boxes.xyxy, sample), subset.clip_boxes(sample.xyxy, sample)
    people, regions = subset.reshape_boxes(labels[counted]), labels[~counted]
    detections = (
        subset.reshape_boxes(detections) if subset.reshape_detections else detections.astype(np.float64)
    )
    return boxes, *_assign_detections(detections, people, regions, subset.overlap)


def _assign_detections(
    detections: np.ndarray, people: np.ndarray, regions: np.ndarray, overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    outcome, matched_indices = (
        np.full(len(detections), FALSE_POSITIVE, np.int8),
        np.zeros(len(detections), np.int32),
    )
    if len(regions):
        outcome[compute_pairwise_ioa(detections, regions).max(axis=1) >= overlap] = IGNORED
    if len(people):
        overlaps = compute_pairwise_iou(detections, people[::-1])
        for row in np.flatnonzero(overlaps.max(axis=1) >= overlap):
            person = overlaps[row].argmax()
            if overlaps[row, person] >= overlap:
                outcome[row], matched_indices[row] = HIT, len(people) - 1 - person
                overlaps[:, person] = -1
    return outcome, matched_indices


class OperatingPoint(NamedTuple):
    """What a detector gives at one score threshold. `miss_rate` is FN / (FN + TP), in percent."""

    miss_rate: float
    recall: float
    precision: float
    fppi: float


@dataclass(frozen=True, eq=False)
class Curve:
    """A miss-rate curve, with one point for each detection that was not ignored, best first.

    `scores`, `hits` (True or False) and `images` (the index of the detection's image) have one value for each
    point. `people` (how many count) and `clips` (see `assign_clips`) have one for each image.
    """

    subset: Subset
    scores: np.ndarray
    hits: np.ndarray
    images: np.ndarray
    people: np.ndarray
    clips: np.ndarray | None = None

    @cached_property
    def fppi(self) -> np.ndarray:
        """False positives per image, up to each point."""
        return np.cumsum(~self.hits) / len(self.people)

    @cached_property
    def recall(self) -> np.ndarray:
        """The percentage of people found, up to each point."""
        return 100 * np.cumsum(self.hits) / max(self.people.sum(), 1)

    @cached_property
    def precision(self) -> np.ndarray:
        """The percentage of detections that are hits, up to each point."""
        return 100 * np.cumsum(self.hits) / np.arange(1, len(self.hits) + 1)

    @property
    def miss_rate(self) -> float:
        """The log-average miss rate: the geometric mean at nine FPPIs from 0.01 to 1."""
        rates = self._get_miss_rates(self.subset.references)
        return math.prod(rates) ** (1 / len(rates)) if min(rates) < max(rates) else rates[0]

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, with precision made monotonic as in VOC 2010."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(envelope[self.hits].sum() / max(self.people.sum(), 1))

    @property
    def ends_early(self) -> bool:
        """Whether the curve stops short of 1 FPPI, so that lower scores could have lowered the miss rate."""
        end = self.at_score()
        return end.fppi < self.subset.references[-1] and end.recall < 100

    def get_miss_rate(self, fppi: float) -> float:
        """The miss rate at the last point with at most `fppi` false positives per image."""
        return self._get_miss_rates([fppi])[0]

    def get_fppi(self, recall: float) -> float:
        """False positives per image where the curve first reaches `recall`; NaN if it never does."""
        point = np.searchsorted(self.recall, recall - 1e-9)
        return float(self.fppi[point]) if point < len(self.hits) else float("nan")

    def at_score(self, min_score: float = -np.inf) -> OperatingPoint:
        """The operating point of the detections that score at least `min_score`; by default, of all."""
        return self._get_operating_point(int((self.scores >= np.float32(min_score)).sum()))

    def resample_images(self, counts: np.ndarray) -> Self:
        """The curve of a data set that holds image i `counts[i]` times. It is cut well past 1 FPPI."""
        # Three times the FPPI that the miss rate needs is enough for any likely draw.
        end = np.searchsorted(self.fppi, 3 * self.subset.references[-1] + 200 / len(self.people))
        points = np.repeat(np.arange(end), counts[self.images[:end]])
        point_fields = {name: getattr(self, name)[points] for name in ("scores", "hits", "images")}
        return replace(self, people=np.repeat(self.people, counts), **point_fields)

    def _get_miss_rates(self, fppis: Sequence[float] | np.ndarray) -> list[float]:
        return (100 - np.append(0.0, self.recall)[np.searchsorted(self.fppi, fppis, side="right")]).tolist()

    def _get_operating_point(self, detections: int) -> OperatingPoint:
        if not detections:
            return OperatingPoint(100.0, 0.0, 0.0, 0.0)
        recall, precision, fppi = (float(a[detections - 1]) for a in (self.recall, self.precision, self.fppi))
        return OperatingPoint(100 - recall, recall, precision, fppi)


def miss_rate_curve(
    dataset: Dataset,
    results: Sequence[Boxes],
    subset: str | Subset | None = None,
    protocol: str | None = None,
) -> Curve:
    """Match `results`, one `Boxes` for each sample, with the people of `dataset`.

    `subset` and `protocol` are as in `find_subset`. By default they are those of the data set's benchmark.
    """
    subset = find_subset(dataset, subset, protocol)
    counted = [subset.get_counted_mask(sample) for sample in dataset.samples]
    people = np.array([mask.sum() for mask in counted])
    check_inputs(dataset, len(results), people.sum(), subset)
    scores, outcomes = [], []
    for sample, mask, boxes in zip(dataset.samples, counted, results, strict=True):
        boxes, image_outcomes, _ = match_image(sample, boxes, mask, subset)
        outcomes.append(image_outcomes)
        scores.append(boxes.scores)
    images = np.repeat(np.arange(len(scores)), [len(in_image) for in_image in scores])
    score, outcome = np.concatenate(scores), np.concatenate(outcomes)
    order = np.argsort(-score, kind="stable")
    order = order[outcome[order] != IGNORED]
    return Curve(subset, score[order], outcome[order] == HIT, images[order], people, assign_clips(dataset))
