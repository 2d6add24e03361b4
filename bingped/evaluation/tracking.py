"""IDF1, MOTA, HOTA and id switches, by the rules of TrackEval's MOTChallenge evaluation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import compute_pairwise_iou
from bingped.datasets import Dataset, Sample
from bingped.errors import BingpedError
from bingped.runtime.extras import name_missing_extra

MATCH_IOU = 0.5
HOTA_IOUS = np.arange(0.05, 0.99, 0.05)
_EPSILON = np.finfo(float).eps
_CONTINUITY_BONUS = 1000  # Above any sum of IoUs, so CLEAR keeps the previous frame's matches where it can.


@dataclass(frozen=True, eq=False)
class TrackingMetrics:
    """Counts for one or more sequences, and the metrics that follow from them, in percent.

    `hota_matches` and `association_sum` have one value for each of `HOTA_IOUS`.
    """

    gt_box_count: int
    result_box_count: int
    gt_id_count: int
    result_id_count: int
    clear_matches: int
    id_switches: int
    identity_matches: int
    hota_matches: np.ndarray
    association_sum: np.ndarray

    @property
    def false_positives(self) -> int:
        """The number of result boxes without a CLEAR match."""
        return self.result_box_count - self.clear_matches

    @property
    def false_negatives(self) -> int:
        """The number of ground-truth boxes without a CLEAR match."""
        return self.gt_box_count - self.clear_matches

    @property
    def mota(self) -> float:
        """1 - (FN + FP + id switches) / ground-truth boxes (Bernardin and Stiefelhagen 2008)."""
        return (
            100 * (self.clear_matches - self.false_positives - self.id_switches) / max(self.gt_box_count, 1)
        )

    @property
    def idf1(self) -> float:
        """The F1 score of boxes under the best one-to-one mapping of ids (Ristani et al. 2016)."""
        return 200 * self.identity_matches / max(self.gt_box_count + self.result_box_count, 2)

    @property
    def hota(self) -> float:
        """The geometric mean of DetA and AssA, averaged over `HOTA_IOUS` (Luiten et al. 2021)."""
        return 100 * float(np.sqrt(self._detection_accuracy * self._association_accuracy).mean())

    @property
    def deta(self) -> float:
        """HOTA's detection accuracy."""
        return 100 * float(self._detection_accuracy.mean())

    @property
    def assa(self) -> float:
        """HOTA's association accuracy."""
        return 100 * float(self._association_accuracy.mean())

    @property
    def _detection_accuracy(self) -> np.ndarray:
        return self.hota_matches / np.maximum(
            self.gt_box_count + self.result_box_count - self.hota_matches, 1
        )

    @property
    def _association_accuracy(self) -> np.ndarray:
        return self.association_sum / np.maximum(self.hota_matches, 1)


class _Frame(NamedTuple):
    """The (G,) ids of the targets, the (R,) ids of the results, and their (G, R) IoUs."""

    gt_ids: np.ndarray
    result_ids: np.ndarray
    ious: np.ndarray


def has_track_labels(dataset: Dataset) -> bool:
    """Whether every frame of `dataset` has ground-truth track ids."""
    return all(sample.tracks is not None for sample in dataset)


def compute_tracking_metrics(dataset: Dataset, results: Sequence[Boxes]) -> dict[str, TrackingMetrics]:
    """Return the metrics of each sequence, by name. `results` has one `Boxes` with ids for each sample.

    Boxes with a negative id are untracked, and are not scored.
    """
    if len(results) != len(dataset):
        raise BingpedError(f"{dataset.name} has {len(dataset)} frames, but got {len(results)} results")
    if any(map(len, results)) and all(boxes.ids is None for boxes in results):
        raise BingpedError("results have no track ids: Boxes.ids is None in every frame")
    sequences = defaultdict(list)
    for sample, boxes in zip(dataset, results, strict=True):
        if sample.tracks is None or sample.video_frame is None:
            raise BingpedError(
                f"{dataset.name}: has no track ids; tracks need MOTChallenge or VisDrone labels"
            )
        sequences[sample.video_frame.video].append((sample.video_frame.number, _prepare_frame(sample, boxes)))
    return {
        name: _score_sequence([frame for _, frame in sorted(frames, key=lambda pair: pair[0])])
        for name, frames in sequences.items()
    }


def combine_tracking_metrics(sequences: Iterable[TrackingMetrics]) -> TrackingMetrics:
    """Return the metrics of all `sequences` together, as TrackEval's COMBINED_SEQ."""
    sequences = list(sequences)
    totals: list[Any] = [
        sum(getattr(one, field.name) for one in sequences) for field in fields(TrackingMetrics)
    ]
    return TrackingMetrics(*totals)


def _prepare_frame(sample: Sample, boxes: Boxes) -> _Frame:
    """Drop the results that match a distractor, and then the objects that are not targets."""
    assert sample.tracks is not None
    gt_boxes, gt_ids, is_target, is_distractor = sample.tracks
    all_ids = np.full(len(boxes), -1) if boxes.ids is None else boxes.ids
    result_ids, result_boxes = all_ids[all_ids >= 0], boxes.xyxy[all_ids >= 0].astype(np.float64)
    for owner, ids in (("labels", gt_ids[is_target]), ("results", result_ids)):
        if len(set(ids.tolist())) < len(ids):
            values, counts = np.unique(ids, return_counts=True)
            raise BingpedError(f"the {owner} have id {values[counts.argmax()]} twice in frame {sample.id}")
    ious = compute_pairwise_iou(gt_boxes, result_boxes)
    keep = np.ones(len(result_ids), bool)
    if is_distractor.any():
        rows, columns = _match(ious, ious)
        keep[columns[is_distractor[rows]]] = False
    return _Frame(gt_ids[is_target], result_ids[keep], ious[is_target][:, keep])


def _assign(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the one-to-one assignment with the largest sum of `weights`."""
    with name_missing_extra():
        from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(-weights)
    return rows, columns


def _match(weights: np.ndarray, ious: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`_assign` among the pairs whose IoU reaches `MATCH_IOU`."""
    is_allowed = ious >= MATCH_IOU - _EPSILON
    rows, columns = _assign(weights * is_allowed)
    return rows[is_allowed[rows, columns]], columns[is_allowed[rows, columns]]


def _score_sequence(frames: list[_Frame]) -> TrackingMetrics:
    gt_ids, gt_lengths = np.unique(np.concatenate([f.gt_ids for f in frames]), return_counts=True)
    result_ids, result_lengths = np.unique(np.concatenate([f.result_ids for f in frames]), return_counts=True)
    # From here on, ids are indices into the lengths. Frames without a possible match change no count.
    frames = [
        _Frame(gt_ids.searchsorted(frame.gt_ids), result_ids.searchsorted(frame.result_ids), frame.ious)
        for frame in frames
        if frame.ious.size
    ]
    return TrackingMetrics(
        int(gt_lengths.sum()),
        int(result_lengths.sum()),
        len(gt_ids),
        len(result_ids),
        *_count_clear_matches(frames, len(gt_ids)),
        _count_identity_matches(frames, len(gt_ids), len(result_ids)),
        *_count_hota_matches(frames, gt_lengths, result_lengths),
    )


def _count_clear_matches(frames: list[_Frame], gt_id_count: int) -> tuple[int, int]:
    """Return the number of matches and of id switches."""
    last_match, previous_frame_match = np.full((2, gt_id_count), -1)
    match_count = switch_count = 0
    for gt_ids, result_ids, ious in frames:
        is_continued = previous_frame_match[gt_ids, None] == result_ids
        rows, columns = _match(_CONTINUITY_BONUS * is_continued + ious, ious)
        matched_gt, matched_results = gt_ids[rows], result_ids[columns]
        match_count += len(rows)
        switch_count += int(
            ((last_match[matched_gt] >= 0) & (last_match[matched_gt] != matched_results)).sum()
        )
        previous_frame_match.fill(-1)
        last_match[matched_gt] = previous_frame_match[matched_gt] = matched_results
    return match_count, switch_count


def _count_identity_matches(frames: list[_Frame], gt_id_count: int, result_id_count: int) -> int:
    """Return IDTP: the boxes that match under the best one-to-one mapping of ids."""
    overlap_counts = np.zeros((gt_id_count, result_id_count), np.float32)
    for gt_ids, result_ids, ious in frames:
        overlap_counts[np.ix_(gt_ids, result_ids)] += ious >= MATCH_IOU
    return int(overlap_counts[_assign(overlap_counts)].sum(dtype=np.float64))


def _count_hota_matches(
    frames: list[_Frame], gt_lengths: np.ndarray, result_lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `HOTA_IOUS`, return the number of matches and the sum of their association IoUs."""
    soft_counts = np.zeros((len(gt_lengths), len(result_lengths)))
    for gt_ids, result_ids, ious in frames:
        totals = ious.sum(axis=0) + ious.sum(axis=1, keepdims=True) - ious
        soft_counts[np.ix_(gt_ids, result_ids)] += ious / np.maximum(totals, _EPSILON)
    length_sums = gt_lengths[:, None] + result_lengths
    alignment = soft_counts / (length_sums - soft_counts)

    # A pair of ids is stored as its index in the flattened matrices.
    pairs, pair_ious = [np.empty(0, int)], [np.empty(0)]
    for gt_ids, result_ids, ious in frames:
        rows, columns = _assign(alignment[np.ix_(gt_ids, result_ids)] * ious)
        pairs.append(gt_ids[rows] * len(result_lengths) + result_ids[columns])
        pair_ious.append(ious[rows, columns])
    all_pairs, all_ious = np.concatenate(pairs), np.concatenate(pair_ious)

    match_counts, association_sums = np.zeros((2, len(HOTA_IOUS)))
    for index, threshold in enumerate(HOTA_IOUS):
        matched_pairs, counts = np.unique(all_pairs[all_ious >= threshold - _EPSILON], return_counts=True)
        match_counts[index] = counts.sum()
        association_sums[index] = (counts * counts / (length_sums.ravel()[matched_pairs] - counts)).sum()
    return match_counts, association_sums
