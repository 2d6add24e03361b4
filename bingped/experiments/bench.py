"""Time beside accuracy, for our methods and their peers in one run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from bingped.boxes import Boxes
from bingped.datasets import Dataset, Sample
from bingped.evaluation import Subset, find_subset, proposal_overlaps
from bingped.evaluation.plots import get_line_style
from bingped.experiments.labelled import describe_labels, map_samples
from bingped.experiments.methods import (
    MISS_RATE,
    RECALLS,
    TIMED_TOP,
    Method,
    build_proposer_method,
    measure_accuracy,
)
from bingped.experiments.report import ExperimentReport
from bingped.experiments.timing import (
    describe_timing,
    load_timing_frames,
    measure_median_times,
    measure_stage_times,
)
from bingped.proposals.proposer import Proposer
from bingped.runtime.progress import SILENT, Progress
from bingped.runtime.tables import Row, map_display_names

PLOTTED_RECALL = "recall@100, IoU 0.5"
SMALL, LARGE = "640x480", "1920x1080"

# Milliseconds a frame, by the frame's size and then by the method's name.
Times = dict[str, dict[str, float]]


def run_bench(
    dataset: Dataset,
    proposers: Mapping[str, Proposer],
    others: Sequence[Method],
    names: Sequence[str] = (),
    subset: str | Subset | None = None,
    timed_frames: int = 20,
    progress: Progress = SILENT,
) -> ExperimentReport:
    """Time all methods at both frame sizes, and score them. `names` replace their names, in order."""
    subset = find_subset(dataset, subset)
    labels = describe_labels(dataset, subset)
    display_names = map_display_names([*proposers, *(method.name for method in others)], names)
    proposers = {display_names[name]: proposer for name, proposer in proposers.items()}
    methods = [build_proposer_method(*item) for item in proposers.items()]
    methods += [replace(method, name=display_names[method.name]) for method in others]
    accuracy = measure_accuracy(methods, dataset, subset, progress)
    frames = load_timing_frames(dataset, timed_frames)
    times = measure_times(methods, frames, load_timing_frames(dataset, timed_frames, large=True), progress)

    rows, plots = (
        tabulate_times(times, next((method.name for method in methods if not method.is_bingped), None)),
        {},
    )
    headline = {"recall": (accuracy.proposers, PLOTTED_RECALL), "miss-rate": (accuracy.detectors, MISS_RATE)}
    for plot, (metrics, measure) in headline.items():
        if rates := {name: row[measure] for name, row in metrics.items()}:
            rows = [row | {measure: rates.get(row["method"])} for row in rows]
            plots[plot] = partial(plot_against_time, times=times, rates=rates, measure=measure)
    details = {
        "Proposers": tabulate_by_method(accuracy.proposers),
        "Heights": tabulate_by_method(accuracy.heights),
        "Detectors": tabulate_by_method(accuracy.detectors),
        "Stages": measure_stages(proposers, dataset, subset, frames, progress),
    }
    search_note = "".join(
        f" Selective search gets {min(m.max_frames, len(frames))} of them." for m in methods if m.max_frames
    )
    notes = [
        labels,
        describe_timing(len(frames), "stretched to each size") + search_note,
        f'"Heights" gives {PLOTTED_RECALL}, by the height of people, with their number in brackets.',
    ]
    return ExperimentReport(
        "Bench", rows, notes, plots, {heading: table for heading, table in details.items() if table}
    )


def tabulate_by_method(rows: Mapping[str, Row]) -> list[Row]:
    """Rows by name, as a table whose first column is the name."""
    return [{"method": name} | row for name, row in rows.items()]


def measure_times(
    methods: Sequence[Method],
    small: Sequence[np.ndarray],
    large: Sequence[np.ndarray],
    progress: Progress = SILENT,
) -> Times:
    """Time the methods on `small` and on `large` frames. Slow methods get only the small ones."""
    limits = {method.name: method.max_frames for method in methods if method.max_frames}
    return {
        SMALL: measure_median_times({m.name: m.run for m in methods}, small, limits, progress),
        LARGE: measure_median_times({m.name: m.run for m in methods if not m.is_slow}, large, None, progress),
    }


def tabulate_times(times: Times, peer: str | None) -> list[Row]:
    """Each method's time at each size, and how many times as fast as `peer` it is."""
    rows: dict[str, Row] = {}
    for size, at_size in times.items():
        for name, ms in at_size.items():
            rows.setdefault(name, {})[f"ms, {size}"] = ms
            if peer in at_size:
                rows[name][f"times as fast as {peer}, {size}"] = at_size[peer] / ms
    return tabulate_by_method(rows)


def plot_against_time(axes: Axes, times: Times, rates: Mapping[str, float], measure: str) -> None:
    """Each method's rate against its time at 640x480. A method has the same marker in every plot."""
    for name, rate in rates.items():
        marker_style: dict[str, Any] = {"linestyle": "", "markersize": 8, "markeredgewidth": 2}
        axes.plot(times[SMALL][name], rate, **get_line_style(list(times[SMALL]).index(name)) | marker_style)
    axes.set(xscale="log", xlabel=f"ms per {SMALL} frame, one thread", ylabel=f"{measure} (%)")
    axes.margins(0.2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.9")
    axes.legend(axes.lines, list(rates), fontsize="small")


def measure_stages(
    proposers: Mapping[str, Proposer],
    dataset: Dataset,
    subset: str | Subset,
    frames: Sequence[np.ndarray],
    progress: Progress = SILENT,
) -> list[Row]:
    """The time of each stage, and the recall of the boxes that it outputs."""
    rows = []
    for model, proposer in proposers.items():
        stages = partial(proposer.iter_stages, top=TIMED_TOP)
        stage_boxes = map_samples(
            partial(_collect_stage_boxes, stages), dataset, f"Stages of {model}", progress
        )
        for stage, ms in measure_stage_times(stages, frames).items():
            row: Row = {"model": model, "stage": stage, "ms": ms}
            if stage in stage_boxes[0]:
                overlaps = proposal_overlaps(dataset, [frame[stage] for frame in stage_boxes], subset)
                row |= {
                    "boxes": round(overlaps.box_counts.mean()),
                    "recall of all, IoU 0.5": overlaps.recall(),
                }
                row |= {
                    name: overlaps.recall(*arguments)
                    for name, arguments in RECALLS.items()
                    if arguments[0] <= TIMED_TOP
                }
            rows.append(row)
    return rows


def _collect_stage_boxes(
    stages: Callable[[np.ndarray], Iterable[tuple[str, Boxes | None]]], sample: Sample
) -> dict[str, Boxes]:
    return {stage: boxes for stage, boxes in stages(sample.image()) if boxes is not None}
