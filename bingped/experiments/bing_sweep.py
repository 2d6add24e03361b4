"""Sweeping BING's threshold: Table 1 and Figure 6 of Zeng et al. (2019), for any data set."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import compute_pairwise_iou
from bingped.datasets import Dataset, Sample
from bingped.errors import BingpedError
from bingped.evaluation import Subset, find_subset, proposal_overlaps
from bingped.evaluation.plots import open_panels
from bingped.experiments.baselines.opencv import HogSlidingWindow, SelectiveSearch
from bingped.experiments.box_cache import CachedPredictor
from bingped.experiments.labelled import describe_labels, map_samples
from bingped.experiments.methods import HOG, SEARCH, skip_if_missing
from bingped.experiments.sweep import (
    LOG_AVERAGE,
    SAME_FRAMES,
    SEARCH_MS,
    SEARCH_RATE,
    Sweep,
    compute_miss_rates,
)
from bingped.experiments.timing import (
    describe_timing,
    load_timing_frames,
    measure_median_times,
    sample_evenly,
)
from bingped.proposals.proposer import Proposer
from bingped.runtime.progress import SILENT, Progress
from bingped.runtime.tables import Row, map_display_names
from bingped.svm import SvmDetector

# First-level windows per 640x480 frame: from saturated recall down to clearly too few.
DEFAULT_WINDOW_COUNTS = (2000, 1000, 500, 250, 100, 40)
BING_SVM = "BING + SVM"
_TIMED_SEARCH_COUNT = 3


def choose_thresholds(proposer: Proposer, frames: Sequence[np.ndarray]) -> list[float]:
    """The thresholds that leave `DEFAULT_WINDOW_COUNTS` windows in these frames, on average."""
    unfiltered = proposer.with_options(threshold=-math.inf)
    scores = np.sort(np.concatenate([unfiltered.scan_windows(frame)[1] for frame in frames]))[::-1]
    if not len(scores):
        raise BingpedError("the proposer finds no window in these frames")
    ranks = np.minimum(np.multiply(DEFAULT_WINDOW_COUNTS, len(frames)), len(scores) - 1)
    return sorted({round(float(score), 3) for score in scores[ranks]})


def sweep_bing_threshold(
    dataset: Dataset,
    detector: SvmDetector,
    thresholds: Sequence[float] | None = None,
    *,
    names: Sequence[str] = (),
    subset: str | Subset | None = None,
    timed_frames: int = 20,
    search_frames: int | None = None,
    progress: Progress = SILENT,
) -> Sweep:
    """For each threshold, give all windows that pass it to the SVM, and measure miss rate and time.

    `names` replace the method names of our rows and of HOG's. Selective search is scored on `search_frames`
    frames, and 0 skips it. With None it is timed, but scored only if its boxes for every frame are cached.
    """
    display_names = map_display_names([BING_SVM, HOG], names)
    subset = find_subset(dataset, subset)
    notes = [describe_labels(dataset, subset)]
    frames = load_timing_frames(dataset, timed_frames)
    thresholds = sorted(set(thresholds or choose_thresholds(detector.proposer, frames)))
    proposers = [detector.proposer.with_options(threshold=threshold) for threshold in thresholds]
    search = hog = None
    with skip_if_missing(SEARCH, progress):
        search = SelectiveSearch() if search_frames != 0 else None
    with skip_if_missing(HOG, progress):
        hog = HogSlidingWindow()

    run_hog = CachedPredictor(hog, hog.identity) if hog else lambda bgr: Boxes.empty()

    def evaluate_sample(sample: Sample) -> tuple[list[_FrameResult], Boxes]:
        bgr = sample.image()
        return _classify_windows(detector, sample, bgr, *_collect_windows(proposers, bgr)), run_hog(bgr)

    frame_results, hog_detections = zip(
        *map_samples(evaluate_sample, dataset, "Thresholds", progress), strict=True
    )
    timed_search_count = (
        min(search_frames or _TIMED_SEARCH_COUNT, _TIMED_SEARCH_COUNT, len(frames)) if search else 0
    )
    times = _measure_times(detector, proposers, frames, hog, search, timed_search_count, progress)
    rows: list[Row] = [
        {
            "method": display_names[BING_SVM],
            "threshold": float(thresholds[column]),
            **metrics,
            "ms": times[column],
        }
        for column, metrics in enumerate(_compute_metrics(dataset, frame_results, subset))
    ]
    notes += ["Windows are per frame; recall is theirs, at IoU 0.5.", describe_timing(len(frames))]
    baselines = []
    if hog:
        baselines.append(
            {
                "method": display_names[HOG],
                **compute_miss_rates(dataset, hog_detections, subset),
                "ms": times[HOG],
            }
        )
        for row in rows:
            row["HOG / ours"] = times[HOG] / row["ms"]

    if search:
        for column, row in enumerate(rows):
            row[SEARCH_MS] = times[SEARCH] + times[SEARCH, column]
            row["search / ours"] = row[SEARCH_MS] / row["ms"]
        bing_results = dict(zip(dataset.samples, frame_results, strict=True))
        scores, note = _evaluate_search(
            dataset, subset, detector, bing_results, search, search_frames, progress
        )
        for row, score in zip(rows, scores, strict=False):
            row |= score
        notes.append(
            '"Search" is selective search, then the same SVM on as many of its first boxes as BING gave. '
            f"It is timed on {timed_search_count} frames: one search, shared by the rows, plus each "
            f"row's own run of the SVM. {note}"
        )
    return Sweep("First-level threshold", rows, baselines, notes)


class _FrameResult(NamedTuple):
    """One frame at one threshold: its number of windows, those on a labelled box, and the detections."""

    windows: int
    matched_windows: Boxes
    detections: Boxes


def _classify_windows(
    detector: SvmDetector, sample: Sample, bgr: np.ndarray, windows: Boxes, subsets: Sequence[np.ndarray]
) -> list[_FrameResult]:
    """One frame at each threshold. `subsets` holds the indices of each threshold's windows."""
    # Recall needs only the windows on a labelled box, and all of them would not fit in memory.
    is_matched = compute_pairwise_iou(windows.xyxy, sample.xyxy).max(axis=1, initial=0) >= 0.5
    detections = detector.classify_subsets(bgr, windows.xyxy, subsets)
    return [
        _FrameResult(len(i), windows[i[is_matched[i]]], boxes)
        for i, boxes in zip(subsets, detections, strict=True)
    ]


def _compute_metrics(dataset: Dataset, frames: Sequence[list[_FrameResult]], subset: Subset) -> list[Row]:
    """For each threshold: the windows in a frame, their recall, and the miss rates."""
    return [
        {
            "windows": float(np.mean([frame.windows for frame in column])),
            "recall": proposal_overlaps(
                dataset, [frame.matched_windows for frame in column], subset
            ).recall(),
            **compute_miss_rates(dataset, [frame.detections for frame in column], subset),
        }
        for column in zip(*frames, strict=True)
    ]


def _evaluate_search(
    dataset: Dataset,
    subset: Subset,
    detector: SvmDetector,
    bing_results: Mapping[Sample, list[_FrameResult]],
    search: SelectiveSearch,
    frames: int | None,
    progress: Progress,
) -> tuple[list[Row], str]:
    """Each threshold's figures with selective search in place of BING, and a note on the frames used."""
    cached_search = CachedPredictor(search, search.identity)
    if frames is None and not all(cached_search.is_cached(sample.image()) for sample in dataset.samples):
        return [], "`--search-frames all` adds its recall and miss rate, at seconds a frame."
    if is_partial := frames is not None and frames < len(dataset.samples):
        positive_samples = [sample for sample in dataset.samples if subset.get_counted_mask(sample).any()]
        dataset = replace(dataset, samples=sample_evenly(positive_samples, frames or 0))

    def evaluate_sample(sample: Sample) -> list[_FrameResult]:
        bgr, counts = sample.image(), [result.windows for result in bing_results[sample]]
        windows = cached_search(bgr)[: max(counts)]
        return _classify_windows(
            detector, sample, bgr, windows, [np.arange(len(windows))[:n] for n in counts]
        )

    search_metrics = _compute_metrics(
        dataset, map_samples(evaluate_sample, dataset, SEARCH, progress), subset
    )
    rows = [{"search recall": row["recall"], SEARCH_RATE: row[LOG_AVERAGE]} for row in search_metrics]
    if is_partial:
        bing_metrics = _compute_metrics(dataset, [bing_results[sample] for sample in dataset.samples], subset)
        rows = [
            row | {SAME_FRAMES: bing_row[LOG_AVERAGE]}
            for row, bing_row in zip(rows, bing_metrics, strict=True)
        ]
    basis = f"only {len(dataset.samples)} evenly spread frames with people" if is_partial else "all frames"
    return rows, f"Its recall and log-average miss rate are for {basis}."


def _collect_windows(proposers: Sequence[Proposer], bgr: np.ndarray) -> tuple[Boxes, list[np.ndarray]]:
    """The windows of all thresholds together, and the indices of each threshold's own."""
    if proposers[0].reranker:  # Its networks move the boxes, so each threshold needs a run of its own.
        per_threshold = [proposer(bgr, top=None) for proposer in proposers]
        windows = Boxes.concatenate(per_threshold)
        return windows, np.split(
            np.arange(len(windows)), np.cumsum([len(boxes) for boxes in per_threshold[:-1]], dtype=int)
        )
    windows, scores = proposers[0].scan_windows(bgr)
    return windows, [np.flatnonzero(scores > proposer.bing.threshold) for proposer in proposers]


def _measure_times(
    detector: SvmDetector,
    proposers: Sequence[Proposer],
    frames: Sequence[np.ndarray],
    hog: HogSlidingWindow | None,
    search: SelectiveSearch | None,
    search_frames: int,
    progress: Progress,
) -> dict[Any, float]:
    """Milliseconds by threshold index, for HOG and SEARCH, and by (SEARCH, index) for the SVM after it."""
    search_boxes: dict[int, Boxes] = {}
    indices = range(len(frames))
    counts = {
        i: [len(p(frames[i], top=None)) for p in proposers] for i in sample_evenly(indices, search_frames)
    }

    def run_cascade(proposer: Proposer, i: int) -> Boxes:
        return detector.classify(frames[i], proposer(frames[i], top=None).xyxy)

    def classify_search_boxes(column: int, i: int) -> Boxes:
        return detector.classify(frames[i], search_boxes[i].xyxy[: counts[i][column]])

    methods: dict[Any, Callable[[int], object]] = {
        c: partial(run_cascade, p) for c, p in enumerate(proposers)
    }
    search_methods: dict[Any, Callable[[int], object]] = {}
    if hog:
        methods[HOG] = lambda i: hog(frames[i])
    if search:
        search_methods[SEARCH] = lambda i: search_boxes.setdefault(i, search(frames[i]))
        search_methods |= {
            (SEARCH, column): partial(classify_search_boxes, column) for column in range(len(proposers))
        }
    return measure_median_times(
        methods | search_methods, indices, dict.fromkeys(search_methods, search_frames), progress
    )


def draw_template(path: Path, proposer: Proposer) -> None:
    """Draw BING's template, with a panel for each gradient channel. Positive weights are white."""
    limit = np.abs(proposer.template).max()
    with open_panels(path, title="The learned 8x16 template: positive weights are white, negative black") as (
        axes,
    ):
        gap = np.full((proposer.template.shape[1], 1), np.nan)
        panels = np.hstack([part for channel in proposer.template for part in (channel, gap)][:-1])
        axes.imshow(panels, cmap="gray", vmin=-limit, vmax=limit)
        axes.set_axis_off()
