"""`extract` and `detect` beside their peers: accuracy on the five test sets, and time at two sizes.

python benchmarks/peers.py --yolo yolo11n.xml --intel person-detection-0201.xml --intel ...-0202.xml

The peers' boxes are cached, so a second run only times them.
"""

import argparse
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from bingped.cli.console import console
from common import RESULTS, TEST_SETS, load_benchmark_set, save_page
from release import IDLE, Release

from bingped import Proposer
from bingped.evaluation import find_subset
from bingped.evaluation.plots import open_panels
from bingped.experiments import bench, methods
from bingped.experiments.baselines.networks import Yolo11
from bingped.experiments.baselines.openvino import import_openvino
from bingped.experiments.labelled import describe_labels
from bingped.experiments.methods import MISS_RATE, PRECISION, RECALL, RECALLS, Method
from bingped.experiments.timing import LARGE_FRAME_SIZE, describe_timing, load_timing_frames, sample_evenly
from bingped.runtime.tables import Row, format_markdown_table
from frp import Detector

TIMED_FRAMES = 30
BINGPED_METHODS = {"extract": "bingped extract", "detect": "bingped detect"}
BySet = Mapping[str, Mapping[str, Row]]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--yolo", type=Path)
    parser.add_argument("--intel", type=Path, action="append", default=[])
    parser.add_argument("--release", type=Path, help="the python of an earlier bingped, to time it too")
    trial = parser.add_argument_group("for trials; with any of these, the page is printed and not saved")
    trial.add_argument("--model", help="a proposer's file")
    trial.add_argument("--detector", help="a detector's file")
    trial.add_argument("--sets", nargs="+")
    trial.add_argument("--only", choices=["accuracy", "time"])
    return parser.parse_args()


def tabulate_sets(metrics: BySet, column: str) -> str:
    """One measure, with a row for each method and a column for each set."""
    names = next(iter(metrics.values()))
    rows = {name: {labels: entry[name][column] for labels, entry in metrics.items()} for name in names}
    return f"### {column[0].upper()}{column[1:]}\n\n{format_markdown_table(bench.tabulate_by_method(rows))}"


def average_over_sets(metrics: BySet, column: str) -> dict[str, float]:
    names = next(iter(metrics.values()))
    return {name: float(np.mean([entry[name][column] for entry in metrics.values()])) for name in names}


def measure_method_times(all_methods: list[Method], python: Path | None) -> tuple[bench.Times, str]:
    street = load_benchmark_set("street")
    small = load_timing_frames(street, TIMED_FRAMES)
    large = [
        s.image()
        for s in sample_evenly([s for s in street.samples if s.size == LARGE_FRAME_SIZE], TIMED_FRAMES)
    ]
    note = describe_timing(
        len(small), f"of `street` stretched to {bench.SMALL} and its {len(large)} of {bench.LARGE}"
    )
    if any(not method.is_bingped for method in all_methods):
        note += f" The peers run on OpenVINO {import_openvino().__version__.partition('-')[0]}."
    if not python:
        times = bench.measure_times(all_methods, small, large, console)
        return times, f"{note}\n\n{format_markdown_table(bench.tabulate_times(times, Yolo11.name))}"
    with closing(Release(python, small + large)) as release:
        release_names = {command: f"{release.version} {command}" for command in BINGPED_METHODS}
        release_methods = [
            Method(name, partial(release.run, c)) for c, name in (release_names | {IDLE: IDLE}).items()
        ]
        times = bench.measure_times(all_methods + release_methods, small, large, console)
    for entry in times.values():
        round_trip_ms = entry.pop(IDLE)
        entry.update({name: entry[name] - round_trip_ms for name in release_names.values()})
    ratios = [
        {f"time over that of {release.version}": name}
        | {size: entry[name] / entry[release_names[command]] for size, entry in times.items()}
        for command, name in BINGPED_METHODS.items()
    ]
    return times, "\n\n".join(
        [note, format_markdown_table(bench.tabulate_times(times, Yolo11.name)), format_markdown_table(ratios)]
    )


def main() -> None:
    arguments = parse()
    proposer = Proposer.load(arguments.model or "default")
    all_methods = [
        methods.build_proposer_method(BINGPED_METHODS["extract"], proposer),
        methods.build_proposer_method("bingped extract, paper", Proposer.load("paper")),
        methods.build_detector_method(BINGPED_METHODS["detect"], Detector.load(arguments.detector)),
        *methods.load_baseline_networks(arguments.yolo, arguments.intel, console),
    ]
    if (
        arguments.yolo
    ):  # At 320 it takes about as long as `detect`, and at 1280 it sees most of a 1080p frame.
        all_methods += [methods.build_network_method(Yolo11(arguments.yolo, side)) for side in (320, 1280)]
    paragraphs = []
    if arguments.only != "accuracy":
        times, section = measure_method_times(all_methods, arguments.release)
        paragraphs += ["## Time", section]
    if arguments.only != "time":
        scored = list(all_methods)
        for yolo in (method.run for method in all_methods if method.name == Yolo11.name):
            loose = methods.build_network_method(yolo.with_nms_iou(0.7))  # As one would set it to propose.
            scored.append(replace(loose, name=f"{loose.name}, NMS 0.7", detections=None))
        sets = [load_benchmark_set(name) for name in arguments.sets or TEST_SETS]
        results = {labels.name: methods.measure_accuracy(scored, labels, progress=console) for labels in sets}
        proposers = {name: accuracy.proposers for name, accuracy in results.items()}
        detectors = {name: accuracy.detectors for name, accuracy in results.items()}
        paragraphs += [
            "## Sets",
            "\n".join(f"- {describe_labels(entry, find_subset(entry))}" for entry in sets),
        ]
        paragraphs += ["## Proposals", *(tabulate_sets(proposers, column) for column in RECALLS)]
        paragraphs += [
            "## Detections",
            *(tabulate_sets(detectors, c) for c in (MISS_RATE, RECALL, PRECISION)),
        ]
    if arguments.model or arguments.detector or arguments.sets or arguments.only:
        print("\n\n".join(paragraphs))
        return

    with open_panels(RESULTS / "peers.png", 2, "Mean of the five test sets") as (left, right):
        for axes, metrics, column in (left, proposers, bench.PLOTTED_RECALL), (right, detectors, MISS_RATE):
            rates = {
                n: rate for n, rate in average_over_sets(metrics, column).items() if n in times[bench.SMALL]
            }
            bench.plot_against_time(axes, times, rates, column)
    street = load_benchmark_set("street")
    stages = bench.measure_stages(
        {"default": proposer}, street, "Reasonable", load_timing_frames(street, TIMED_FRAMES)
    )
    paragraphs += ["## Recall@100 at IoU 0.5 on `street`, by height (number of people)"]
    paragraphs += [format_markdown_table(bench.tabulate_by_method(results["street"].heights))]
    paragraphs += ["## The proposer's stages on `street`", format_markdown_table(stages)]
    save_page("peers", "bingped and its peers", "![Accuracy against time](peers.png)", *paragraphs)


if __name__ == "__main__":
    main()
