"""Scoring a trained model on held-out frames, against the model that it was fine-tuned from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.datasets.dataset import Dataset, Sample
from bingped.evaluation import miss_rate_curve, proposal_overlaps
from bingped.proposals.proposer import Proposer
from bingped.runtime.parallel import map_in_threads
from bingped.runtime.tables import Row, format_text_table
from bingped.training.samples import TrainingSample, load_unaugmented_sample

_PROPOSAL_COUNT = 100


@dataclass(frozen=True)
class Scorer:
    """Runs one model. The first column of `summarize`'s row is an error in percent: lower is better."""

    predict: Callable[[np.ndarray], Boxes]
    summarize: Callable[[Dataset, list[Boxes]], Row]


@dataclass(frozen=True)
class Comparison:
    """`build_scorer` scores the new model. It is worse if its error exceeds `old`'s by over `tolerance`."""

    build_scorer: Callable[[Path], Scorer]
    old: Scorer | None
    tolerance: float

    def run(self, new_path: Path, samples: Sequence[Sample], min_height: float) -> tuple[str, bool]:
        """A report on `samples`, and whether the model at `new_path` is worse."""
        scorers = {"before": self.old} if self.old else {}
        scorers["after" if self.old else "new"] = self.build_scorer(new_path)

        def predict_sample(sample: Sample) -> tuple[TrainingSample, list[Boxes]]:
            view = load_unaugmented_sample(sample)
            return view.drop_image(), [
                drop_unverifiable(view, s.predict(view.image)) for s in scorers.values()
            ]

        results = list(map_in_threads(predict_sample, samples))
        labels = build_dataset([view for view, _ in results], min_height)
        if not (person_count := sum(len(sample.people) for sample in labels.samples)):
            return (
                f"No held-out frame has a person of {min_height} px or more to score the model on.",
                False,
            )
        rows = [
            s.summarize(labels, [boxes[i] for _, boxes in results]) for i, s in enumerate(scorers.values())
        ]
        table = format_text_table([{"model": name} | row for name, row in zip(scorers, rows, strict=True)], 1)
        errors = [next(iter(row.values())) for row in rows]
        report = f"On {len(samples)} held-out frames with {person_count} people, in percent:\n{table}"
        return report, bool(errors[-1] > errors[0] + self.tolerance)


def compare_proposers(old: Proposer | None) -> Comparison:
    """Compare by 100 minus the average recall over IoU thresholds from 0.5 to 0.95."""

    def summarize(labels: Dataset, results: list[Boxes]) -> Row:
        overlaps = proposal_overlaps(labels, results, "All")
        return {
            f"100 - AR@{_PROPOSAL_COUNT}": 100 - overlaps.average_recall(_PROPOSAL_COUNT),
            f"recall@{_PROPOSAL_COUNT}": overlaps.recall(_PROPOSAL_COUNT),
        }

    def build_scorer(proposer: Proposer) -> Scorer:
        return Scorer(lambda image: proposer(image, _PROPOSAL_COUNT), summarize)

    return Comparison(lambda path: build_scorer(Proposer.load(path)), build_scorer(old) if old else None, 2)


def build_detection_scorer(detector: Callable[..., Boxes], min_score: float) -> Scorer:
    """Score `detector` by its miss rate. Recall and precision are at `min_score`."""

    def summarize(labels: Dataset, results: list[Boxes]) -> Row:
        curve = miss_rate_curve(labels, results, "All")
        point = curve.at_score(min_score)
        return {"miss rate": curve.miss_rate, "recall": point.recall, "precision": point.precision}

    return Scorer(lambda image: detector(image, min_score=0), summarize)


def drop_unverifiable(view: TrainingSample, detections: Boxes) -> Boxes:
    """Drop the `detections` that may be unlabelled people, since they are not known to be false."""
    return detections if view.exhaustive else detections[view.match_boxes(detections.xyxy).is_known]


def build_dataset(views: Sequence[TrainingSample], min_height: float) -> Dataset:
    """The labels of `views`, for scoring. People under `min_height` are not searched for, and are ignored."""
    samples = []
    for index, view in enumerate(views):
        xyxy = np.concatenate([view.gt_boxes, view.ignore_boxes]).astype(np.float64)
        ignore = (np.arange(len(xyxy)) >= len(view.gt_boxes)) | (geometry.compute_heights(xyxy) < min_height)
        samples.append(Sample(index, Path(), None, xyxy, ignore, np.ones(len(xyxy))))
    return Dataset("validation", samples)
