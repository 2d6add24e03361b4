"""The FRP paper's Table II, for any data set: what each stage adds to the same detector."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bingped.boxes import Boxes
from bingped.datasets import Dataset, Sample
from bingped.evaluation import Subset, find_subset, miss_rate_curve, miss_rate_interval
from bingped.evaluation.plots import plot_miss_rate, plot_precision_recall
from bingped.experiments.labelled import describe_labels, map_samples
from bingped.experiments.report import ExperimentReport
from bingped.experiments.timing import describe_timing, load_timing_frames, measure_median_times
from bingped.runtime.progress import SILENT, Progress
from bingped.runtime.tables import Interval, format_code_span, map_display_names
from frp.detector import Detector

PLOTS = {"miss-rate": plot_miss_rate, "precision-recall": plot_precision_recall}
_STAGES = {"baseline": "none", "plain": "TFRP", "compact": "TFRP, SFRP", "full": "TFRP, CFRP, SFRP"}
_FILTER_ONLY = "full, filter only"


def ablate(
    dataset: Dataset,
    detector: Detector,
    *,
    names: Sequence[str] = (),
    subset: str | Subset | None = None,
    timed_frames: int = 20,
    progress: Progress = SILENT,
) -> ExperimentReport:
    """Measure each mode of the detector against the baseline. `names` replace the rows' names, in order."""
    subset = find_subset(dataset, subset)
    labels = describe_labels(dataset, subset)
    variants = {mode: detector.with_options(mode=mode) for mode in _STAGES}
    variants[_FILTER_ONLY] = replace(variants["full"], weights={"full": detector.weights["compact"]})
    display_names = map_display_names(variants, names)

    def evaluate_sample(sample: Sample) -> dict[str, Boxes]:
        bgr = sample.image()
        candidates = {mode: variants[mode].compute_candidates(bgr) for mode in ("baseline", "plain", "full")}
        return {
            name: v.postprocess_detections(candidates.get(v.mode, candidates["plain"]), min_score=0)
            for name, v in variants.items()
        }

    detections = map_samples(evaluate_sample, dataset, "Ablation", progress)
    curves = {
        name: miss_rate_curve(dataset, [frame[name] for frame in detections], subset) for name in variants
    }

    frames = load_timing_frames(dataset, timed_frames)
    times = measure_median_times(
        {name: partial(v, min_score=0) for name, v in variants.items()}, frames, None, progress
    )
    # The baseline's recall at 0.1 false positives per image, or as much of it as every row reaches.
    max_common_recall = min(curve.at_score().recall for curve in curves.values())
    recall = float(np.floor(min(100 - curves["baseline"].get_miss_rate(0.1), max_common_recall)))
    parameter_counts = detector.parameter_counts
    rows = [
        {
            "detector": display_names[name],
            "stages": _STAGES[variants[name].mode],
            "miss rate": curve.miss_rate,
            "95% interval": Interval(*miss_rate_interval(curve)),
            "change": curve.miss_rate - curves["baseline"].miss_rate,
            "its interval": Interval(*miss_rate_interval(curve, curves["baseline"])),
            f"false positives per 100 images at {recall:g}% recall": 100 * curve.get_fppi(recall),
            "parameters": parameter_counts["roi"]
            + parameter_counts["classifier"] * (variants[name].mode == "full"),
            "ms": times[name],
        }
        for name, curve in curves.items()
    ]
    notes = [
        labels,
        "Miss rates are log-averages, and changes are from the baseline. Intervals come from resampling the "
        "images, or a video's clips, with replacement. They exclude the variance between training runs.",
        f"{format_code_span(display_names['full'])} also adds the classifier's logit to the score; "
        f"{format_code_span(display_names[_FILTER_ONLY])} does not, as in the paper.",
        "Parameters leave out the proposer, and times include it. " + describe_timing(len(frames)),
    ]
    curves = {display_names[name]: curve for name, curve in curves.items()}
    plots = {name: partial(plot, curves=curves) for name, plot in PLOTS.items()}
    return ExperimentReport("FRP ablation", rows, notes, plots)
