"""The FRP paper's experiment on one benchmark, in a small Faster R-CNN and in a detector on crops.

docs/frp-paper.md has the commands. Every stage is cached, so an interrupted run resumes.
After a change to the code, delete the cached files that it affects.
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import torch
from frp_experiment import diagnostics, report
from frp_experiment.backbone import Backbone
from frp_experiment.benchmark import CONFIGS, Benchmark, build_benchmark
from frp_experiment.classifier import PedestrianClassifier, train_classifier
from frp_experiment.detectors import CropDetector, FasterRcnn
from frp_experiment.experiment import Experiment
from frp_experiment.proposals import Proposals

from bingped import BingpedError, load_dataset
from bingped.evaluation import find_subset
from bingped.experiments.timing import describe_machine
from bingped.runtime.tables import format_markdown_table, write_page


def build_experiments(benchmark: Benchmark, backbone_path: Path) -> list[Experiment]:
    detectors = FasterRcnn(benchmark, Backbone(benchmark, backbone_path)), CropDetector(benchmark)
    proposal_sets = [Proposals(detector, "train") for detector in detectors]
    classifier = PedestrianClassifier().eval()
    classifier.load_state_dict(benchmark.load_stage("classifier", partial(train_classifier, proposal_sets)))
    return [Experiment(detector, classifier) for detector in detectors]


def describe_splits(benchmark: Benchmark) -> str:
    rows = []
    for name, split in benchmark.splits.items():
        subset = find_subset(split)
        people_count = sum(int(subset.get_counted_mask(sample).sum()) for sample in split)
        rows.append({"split": name, "frames": len(split), "Reasonable people": people_count})
    return format_markdown_table(rows)


def write_results(benchmark: Benchmark, experiments: list[Experiment], page_path: Path) -> None:
    config = benchmark.config
    paragraphs = [
        f"# FRP on {config.title}",
        "Written by `benchmarks/frp_paper.py`. docs/frp-paper.md describes the experiment. Miss rates are "
        "log-averages on Reasonable, and means of three seeds. "
        "A change is against `plain` with the same seeds. "
        "Its interval resamples the test frames, not the seeds. "
        f"Times are medians on one thread of {describe_machine()}.",
        describe_splits(benchmark),
    ]
    for experiment in experiments:
        recall = report.compute_proposal_recall(experiment)
        paragraphs += [
            f"## {experiment.detector.title}",
            format_markdown_table(
                experiment.load_stage("results", partial(report.compute_result_rows, experiment))
            ),
            f"Its {config.proposal_count} proposals have a recall of {recall:.1f} at IoU 0.5.",
            diagnostics.describe_tfrp(experiment),
            "Of the plain detector's detections up to 1 false positive per image, the percentage that a "
            f"filter would remove at a threshold of {diagnostics.THRESHOLD}:",
            format_markdown_table(diagnostics.compute_removal_rows(experiment)),
            format_markdown_table(
                experiment.load_stage("costs", partial(report.compute_cost_rows, experiment))
            ),
        ]
    figure_path = page_path.with_suffix(".png")
    report.plot_curves(figure_path, experiments)
    page = "\n\n".join(
        [*paragraphs, "## Precision and recall", f"![Precision against recall]({figure_path.name})"]
    )
    write_page(page_path, page)
    print(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=CONFIGS)
    for split in ("train", "test"):
        parser.add_argument(f"--{split}", nargs=2, required=True, metavar=("LABELS", "IMAGE_DIRECTORY"))
    parser.add_argument("--backbone", type=Path, required=True, help="ResNet-18's weights, as safetensors")
    parser.add_argument("--cache", type=Path, required=True, help="the directory for features and networks")
    parser.add_argument("--output-directory", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--detector", choices=[FasterRcnn.name, CropDetector.name], help="default: both")
    arguments = parser.parse_args()
    if not arguments.backbone.is_file():
        parser.error(f"--backbone {arguments.backbone}: no such file")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        train, test = load_dataset(*arguments.train), load_dataset(*arguments.test)
        benchmark = build_benchmark(CONFIGS[arguments.benchmark], train, test, arguments.cache)
    except BingpedError as error:
        parser.error(str(error))
    page_path = arguments.output_directory / f"frp_{arguments.benchmark}.md"
    experiments = build_experiments(benchmark, arguments.backbone)
    write_results(
        benchmark, [e for e in experiments if arguments.detector in (None, e.detector.name)], page_path
    )


if __name__ == "__main__":
    main()
