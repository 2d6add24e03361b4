"""Whether the scores of the `default` proposer and of the detector are the probabilities that they claim."""

import numpy as np
from common import load_test_sets, save_page

from bingped import Proposer
from bingped.boxes import geometry
from bingped.datasets import Dataset
from bingped.evaluation import find_subset
from bingped.evaluation.miss_rate import HIT, IGNORED, match_image
from bingped.runtime.tables import Row, format_markdown_table
from bingped.training.calibration import mark_true_positives
from bingped.training.samples import TrainingSample
from frp import Detector

PROPOSER_EDGES, DETECTOR_EDGES = (0, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 1), (0, 0.1, 0.3, 0.6, 0.9, 1)
HEIGHTS = {"under 80 px": (0, 80), "80 to 160 px": (80, 160), "160 px and more": (160, np.inf)}


def label_proposals(proposer: Proposer, labels: Dataset) -> np.ndarray:
    """(N, 2): each box's score, and whether it is a true positive."""
    rows = []
    for sample in labels.samples:
        view = TrainingSample(sample.image(), sample.people, sample.regions, sample.exhaustive)
        boxes = proposer(view.image)
        is_true_positive = mark_true_positives(view, boxes.xyxy, (0.5, 0.7))
        rows.append(np.c_[boxes.scores, is_true_positive][view.match_boxes(boxes.xyxy).is_known])
    return np.concatenate(rows)


def label_detections(detector: Detector, labels: Dataset) -> np.ndarray:
    """(N, 3): each box's score, whether it is a hit, and its height."""
    subset, rows = find_subset(labels, None), []
    for sample in labels.samples:
        detections = detector(sample.image(), min_score=0)
        boxes, marks, _ = match_image(sample, detections, subset.get_counted_mask(sample), subset)
        rows.append(np.c_[boxes.scores, marks == HIT, geometry.compute_heights(boxes.xyxy)][marks != IGNORED])
    return np.concatenate(rows)


def bin_by_score(boxes: np.ndarray, edges: tuple[float, ...]) -> list[Row]:
    bins = np.digitize(boxes[:, 0], edges[1:-1])
    return [
        {
            "score": f"{edges[index]} to {edges[index + 1]}",
            "boxes": int((bins == index).sum()),
            "mean score, %": 100 * float(boxes[bins == index, 0].mean()),
            "right, %": 100 * float(boxes[bins == index, 1].mean()),
        }
        for index in np.unique(bins)
    ]


def format_table(groups: dict[str, np.ndarray], edges: tuple[float, ...]) -> str:
    return format_markdown_table(
        [{"of": name} | row for name, boxes in groups.items() for row in bin_by_score(boxes, edges)]
    )


def main() -> None:
    sets, proposer, detector = load_test_sets(), Proposer.load(), Detector.load()
    detections_by_set = {labels.name: label_detections(detector, labels) for labels in sets}
    pooled = np.concatenate(list(detections_by_set.values()))
    by_height = {
        name: pooled[(low <= pooled[:, 2]) & (pooled[:, 2] < high)] for name, (low, high) in HEIGHTS.items()
    }
    save_page(
        "calibration",
        "Calibration",
        "## The detector",
        "A box is right if it is a hit by the rules of the miss rate. Ignored boxes are left out.",
        format_table(detections_by_set, DETECTOR_EDGES),
        "The five sets together, by the height of the box:",
        format_table(by_height, DETECTOR_EDGES),
        "## The default proposer",
        "The best 100 boxes of each frame, less those in ignore regions or where people may be unlabelled. "
        "A box is right if it is the first to overlap some person by IoU 0.5, or the first to do so by 0.7.",
        format_table({labels.name: label_proposals(proposer, labels) for labels in sets}, PROPOSER_EDGES),
    )


if __name__ == "__main__":
    main()
