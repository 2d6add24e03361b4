"""Sweeping the CFRP or the SFRP threshold of a detector."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from bingped.boxes import Boxes
from bingped.datasets import Dataset, Sample
from bingped.evaluation import Subset, find_subset
from bingped.experiments.labelled import describe_labels, map_samples
from bingped.experiments.sweep import Sweep, compute_miss_rates
from bingped.experiments.timing import describe_timing, load_timing_frames, measure_median_times
from bingped.runtime.network import sigmoid
from bingped.runtime.progress import SILENT, Progress
from bingped.runtime.tables import map_display_names
from frp.detector import Detector
from frp.filters import cfrp

DEFAULT_THRESHOLDS = (0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7)


def sweep_filter(
    dataset: Dataset,
    detector: Detector,
    stage: Literal["cfrp", "sfrp"],
    thresholds: Sequence[float] | None = None,
    *,
    names: Sequence[str] = (),
    subset: str | Subset | None = None,
    timed_frames: int = 20,
    progress: Progress = SILENT,
) -> Sweep:
    """Vary the threshold of one filter in the `full` mode. The default list includes the model's own."""
    subset = find_subset(dataset, subset)
    labels, option = describe_labels(dataset, subset), f"{stage}_threshold"
    (method,) = map_display_names(["FRP full"], names).values()
    default = getattr(detector, option)
    thresholds = sorted(set(thresholds or (*DEFAULT_THRESHOLDS, default)))
    variants = [detector.with_options(mode="full", **{option: threshold}) for threshold in thresholds]

    def evaluate_sample(sample: Sample) -> list[tuple[int, Boxes]]:
        """The networks run once, at the lowest threshold, which keeps a superset of the others."""
        candidates = variants[0].compute_candidates(sample.image())
        keep_masks = [
            cfrp(sigmoid(candidates.classifier_logits), variant.cfrp_threshold) for variant in variants
        ]
        return [
            (mask.sum(), v.postprocess_detections(candidates[mask], 0))
            for v, mask in zip(variants, keep_masks, strict=True)
        ]

    columns = zip(*map_samples(evaluate_sample, dataset, "Thresholds", progress), strict=True)
    frames = load_timing_frames(dataset, timed_frames)
    calls = {column: partial(variant, min_score=0) for column, variant in enumerate(variants)}
    times = measure_median_times(calls, frames, progress=progress)
    rows = [
        {
            "method": method,
            "threshold": float(thresholds[column]),
            "after CFRP": float(np.mean([count for count, _ in frame_results])),
            "detections": float(np.mean([len(boxes) for _, boxes in frame_results])),
            **compute_miss_rates(dataset, [boxes for _, boxes in frame_results], subset),
            "ms": times[column],
        }
        for column, frame_results in enumerate(columns)
    ]
    settings = f"Counts are per frame, at a minimum score of 0. The model's own threshold is {default:g}."
    return Sweep(f"{stage.upper()} threshold", rows, [], [labels, settings, describe_timing(len(frames))])
