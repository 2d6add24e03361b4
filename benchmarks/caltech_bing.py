"""The BING paper's Table 1 on Caltech's test set, for an SVM trained as docs/bing-paper.md describes.

python benchmarks/caltech_bing.py VBB_DIRECTORY NEW_LABELS_DIRECTORY IMAGE_DIRECTORY svm.npz

The boxes of selective search and HOG are cached, so the script may be stopped and started again.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time
from unittest import mock

from bingped.cli.console import console
from common import RESULTS, format_sweep_section, save_page

from bingped import Boxes, load_dataset
from bingped.boxes import geometry
from bingped.datasets import Dataset, Sample
from bingped.evaluation import miss_rate_curve, proposal_overlaps
from bingped.experiments import timing
from bingped.experiments.bing_sweep import draw_template, sweep_bing_threshold
from bingped.experiments.labelled import map_samples
from bingped.experiments.timing import describe_timing, load_timing_frames, measure_median_times
from bingped.runtime.tables import Row, format_markdown_table
from bingped.svm import SvmDetector

MAX_HEIGHT = 320  # The last of the paper's eight sizes.
PROPOSAL_COUNT, TIMED_FRAMES = 1000, 100


def load_detector(path: Path | None) -> SvmDetector:
    """Load the model at `path`, or the shipped one, with the paper's eight sizes."""
    detector = SvmDetector.load(path)
    return detector.with_proposer(detector.proposer.with_options(max_height=MAX_HEIGHT))


def measure_accuracy(detector: SvmDetector, original: Dataset, new: Dataset) -> Row:
    """Return the recall on the `original` labels, and the miss rates on those and on the `new` ones."""

    def evaluate_sample(sample: Sample) -> tuple[Boxes, Boxes]:
        image = sample.image()
        proposals = detector.proposer(image, PROPOSAL_COUNT)
        is_matched = geometry.compute_pairwise_iou(proposals.xyxy, sample.xyxy).max(axis=1, initial=0) >= 0.5
        return proposals[is_matched], detector(image, min_score=0)

    proposals, detections = zip(*map_samples(evaluate_sample, original, "Detection", console), strict=True)
    by_frame = {sample.video_frame: boxes for sample, boxes in zip(original, detections, strict=True)}
    curve = miss_rate_curve(original, detections)
    return {
        f"recall@{PROPOSAL_COUNT}": proposal_overlaps(original, proposals).recall(),
        "missed at 0.1 FPPI": curve.get_miss_rate(0.1),
        "log-average miss rate": curve.miss_rate,
        "the same, new labels": miss_rate_curve(
            new, [by_frame[sample.video_frame] for sample in new]
        ).miss_rate,
    }


@mock.patch.object(timing, "perf_counter", process_time)  # Other load would inflate the slow methods most.
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("labels", "new_labels", "images", "model"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--search-frames", type=int, default=500)
    arguments = parser.parse_args()
    original = replace(load_dataset(arguments.labels, arguments.images), name="Caltech test")
    new = load_dataset(arguments.new_labels)

    trained = load_detector(arguments.model)
    detectors = {"trained on Caltech": trained, "shipped": load_detector(None)}
    calls = {name: partial(detector, min_score=0) for name, detector in detectors.items()}
    times = measure_median_times(calls, load_timing_frames(original, TIMED_FRAMES))
    rows = [
        {"BING + SVM": name, **measure_accuracy(detector, original, new), "ms": times[name]}
        for name, detector in detectors.items()
    ]
    sweep = sweep_bing_threshold(original, trained, search_frames=arguments.search_frames, progress=console)
    draw_template(RESULTS / "template-caltech.png", trained.proposer)
    save_page(
        "caltech_bing",
        "The BING paper on Caltech",
        "All times are CPU time.",
        "## Default budgets",
        format_markdown_table(rows),
        f"Reasonable, in percent, with the paper's eight sizes. {describe_timing(TIMED_FRAMES)}",
        format_sweep_section(sweep, original.name, "table1-caltech.png"),
    )


if __name__ == "__main__":
    main()
