"""Every measure of one result file as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from bingped.boxes import Boxes
from bingped.datasets import Dataset
from bingped.evaluation.bootstrap import miss_rate_interval
from bingped.evaluation.miss_rate import Curve, miss_rate_curve
from bingped.evaluation.protocols import Subset
from bingped.evaluation.recall import IOUS, Overlaps, proposal_overlaps
from bingped.evaluation.tracking import TrackingMetrics, combine_tracking_metrics, compute_tracking_metrics

BUDGETS = (10, 100, 1000)
Summary = dict[str, Any]
TRACKING_COLUMNS = {
    "idf1": "IDF1",
    "mota": "MOTA",
    "hota": "HOTA",
    "deta": "DetA",
    "assa": "AssA",
    "id_switches": "id switches",
    "false_positives": "FP",
    "false_negatives": "FN",
    "result_id_count": "ids",
    "gt_id_count": "labelled ids",
}
"""The JSON keys of the tracking metrics, and their column headers."""


@dataclass(frozen=True, eq=False)
class Report:
    """One method's results on a data set, measured both as detections and as proposals."""

    name: str
    dataset: Dataset
    curve: Curve
    overlaps: Overlaps

    @classmethod
    def from_results(
        cls, name: str, dataset: Dataset, results: Sequence[Boxes], subset: str | Subset | None = None
    ) -> Self:
        """Measure `results`, one `Boxes` for each sample."""
        return cls(
            name,
            dataset,
            miss_rate_curve(dataset, results, subset),
            proposal_overlaps(dataset, results, subset),
        )

    def summarize(
        self,
        budgets: Sequence[int] = BUDGETS,
        iou: float = 0.5,
        interval: bool = False,
        score: float | None = None,
        baseline: Self | None = None,
    ) -> Summary:
        """What `evaluate --json` prints. `iou` is used for the recall by height.

        Precision, recall and FPPI are for the boxes that score at least `score`, or else for all. With a
        `baseline`, the difference between the two miss rates is added, with its paired interval.
        """
        curve, counts, people = self.curve, self.overlaps.box_counts, len(self.overlaps.heights)
        operating_point = curve.at_score() if score is None else curve.at_score(score)
        paired: Summary = {}
        if baseline:
            paired["difference"] = curve.miss_rate - baseline.curve.miss_rate
            paired["difference_interval"] = miss_rate_interval(curve, baseline.curve)
        return {
            "results": self.name,
            "labels": self.dataset.name,
            "format": self.dataset.format,
            "protocol": curve.subset.protocol,
            "border_rule": curve.subset.border is not None,
            "subset": curve.subset.name,
            "images": len(counts),
            "people": people,
            "ignored": sum(len(sample.xyxy) for sample in self.dataset.samples) - people,
            "boxes": int(counts.sum()),
            "most_boxes": int(counts.max()),
            "miss_rate": curve.miss_rate,
            **({"miss_rate_interval": miss_rate_interval(curve)} if interval else {}),
            **paired,
            "average_precision": curve.average_precision,
            **({} if score is None else {"score": score}),
            "precision": operating_point.precision,
            "recall": operating_point.recall,
            "fppi": operating_point.fppi,
            "ends_early": curve.ends_early,
            "proposals": [self._summarize_budget(budget, iou) for budget in sorted(budgets)],
            "notes": self._collect_notes(budgets),
        }

    def _summarize_budget(self, budget: int, iou: float) -> Summary:
        overlaps = self.overlaps
        heights = overlaps.by_height(budget, iou).items()
        return {
            "budget": budget,
            "recall_by_iou": {f"{t:g}": overlaps.recall(budget, t) for t in sorted({*IOUS, iou})},
            "average_recall": overlaps.average_recall(budget),
            "mabo": overlaps.mabo(budget),
            "recall_by_height": {
                name: {"people": count, "recall": recall} for name, (count, recall) in heights
            },
        }

    def _collect_notes(self, budgets: Sequence[int]) -> list[str]:
        counts, notes, subset = self.overlaps.box_counts, list(self.dataset.notes), self.curve.subset
        if subset.protocol == "kitti":
            notes.append(
                "KITTI's subsets are matched by Caltech's rules, so this AP is not its leaderboard's"
            )
        if subset.clip and not all(sample.size for sample in self.dataset.samples):
            notes.append(
                "the benchmark cuts boxes to the frame, but the images' sizes are unknown; "
                "give --images for its figure"
            )
        if self.curve.ends_early:
            notes.append(
                f"the curve ends early, at {self.curve.at_score().fppi:.3g} false positives per image, "
                "and its last miss rate is used from there to 1; "
                "keep lower scores (detect --min-score 0) for a full curve"
            )
        if unreached_budgets := [str(budget) for budget in budgets if budget > counts.max()]:
            notes.append(
                f"holds at most {counts.max()} boxes per image, "
                f"below the budget of {', '.join(unreached_budgets)}"
            )
        if subset.protocol == "kaist" and (missed_count := self.curve.people[counts == 0].sum()):
            notes.append(
                f"{missed_count} people in images without boxes count as missed; "
                "the benchmark's Python script leaves them out, and so prints a lower miss rate"
            )
        occupied = self.curve.people > 0
        if 4 * (empty := (counts[occupied] == 0).sum()) > occupied.sum():
            notes.append(f"has no boxes for {empty} of the {occupied.sum()} images with people to find")
        return notes


def summarize_tracking(dataset: Dataset, results: Sequence[Boxes]) -> Summary:
    """Return the `tracking` object of `evaluate --json`: the combined metrics, and each sequence's."""
    sequences = compute_tracking_metrics(dataset, results)

    def to_dict(metrics: TrackingMetrics) -> Summary:
        return {key: getattr(metrics, key) for key in TRACKING_COLUMNS}

    combined = combine_tracking_metrics(sequences.values())
    return to_dict(combined) | {"sequences": {name: to_dict(one) for name, one in sequences.items()}}
