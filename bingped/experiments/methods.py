"""The methods that `bench` compares, and their accuracy on a data set."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bingped.boxes import Boxes
from bingped.datasets import Dataset, Sample
from bingped.evaluation import Subset, find_subset, miss_rate_curve, proposal_overlaps
from bingped.experiments.baselines.networks import BaselineNetwork, IntelPersonDetector, Yolo11
from bingped.experiments.baselines.opencv import HogSlidingWindow, MissingContribError, SelectiveSearch
from bingped.experiments.box_cache import CachedPredictor
from bingped.experiments.labelled import map_samples
from bingped.proposals.proposer import Proposer
from bingped.runtime.progress import SILENT, Progress
from bingped.runtime.tables import Row

SEARCH, HOG = "selective search", "HOG sliding window"
TIMED_TOP, SCORED_TOP = 100, 1000
RECALLS = {f"recall@{k}, IoU {iou}": (k, iou) for k, iou in ((10, 0.5), (100, 0.5), (100, 0.7), (1000, 0.5))}
MISS_RATE, RECALL, PRECISION = "miss rate", "recall at the default score", "precision at the default score"

Predictor = Callable[[np.ndarray], Boxes]


@dataclass(frozen=True)
class Method:
    """One row of `bench`. Each of its functions takes a BGR frame.

    `run` is timed. `proposals` are scored by recall. `detections` are scored by miss rate, and by precision
    and recall at `min_score`. An `is_slow` method is timed at 640x480 only, and on `max_frames` frames if
    that is given. The first method that lacks `is_bingped` is the one that all times are compared with.
    """

    name: str
    run: Callable[[np.ndarray], object]
    proposals: Predictor | None = None
    detections: Predictor | None = None
    min_score: float | None = None
    is_bingped: bool = False
    is_slow: bool = False
    max_frames: int | None = None


def build_proposer_method(name: str, proposer: Proposer) -> Method:
    """A proposer, timed for 100 boxes and scored on 1000."""
    return Method(name, partial(proposer, top=TIMED_TOP), partial(proposer, top=SCORED_TOP), is_bingped=True)


def build_detector_method(name: str, detector: Any) -> Method:
    """A detector of ours, timed and scored with all its boxes, as a full curve needs."""
    run = partial(detector, min_score=0)
    return Method(name, run, detections=run, min_score=detector.min_score, is_bingped=True)


def build_network_method(network: BaselineNetwork) -> Method:
    """A peer's network, scored both as a proposer and as a detector. Only the scoring uses the cache."""
    cached_network = CachedPredictor(network, network.identity)
    return Method(network.name, network, cached_network, cached_network, network.min_score)


def load_baseline_networks(
    yolo: Path | None, intel: Sequence[Path], progress: Progress = SILENT
) -> list[Method]:
    """The networks whose weights are given. The others are skipped, with a message."""
    if not yolo:
        progress.log_message(f"Skipping {Yolo11.name}: no weights given (--yolo)")
    if not intel:
        progress.log_message("Skipping Intel's person detectors: no weights given (--intel)")
    networks: list[BaselineNetwork] = [Yolo11(yolo)] if yolo else []
    return [build_network_method(network) for network in (*networks, *map(IntelPersonDetector, intel))]


def build_classic_baselines(search_frames: int, progress: Progress = SILENT) -> list[Method]:
    """The BING paper's two peers: the HOG sliding window, and selective search.

    Selective search is only timed, on `search_frames` frames. Its recall on so few would mean nothing.
    """
    methods = []
    with skip_if_missing(HOG, progress):
        hog = HogSlidingWindow()
        methods.append(Method(HOG, hog, detections=CachedPredictor(hog, hog.identity), is_slow=True))
    if search_frames:
        with skip_if_missing(SEARCH, progress):
            methods.append(Method(SEARCH, SelectiveSearch(), is_slow=True, max_frames=search_frames))
    return methods


@contextmanager
def skip_if_missing(name: str, progress: Progress) -> Iterator[None]:
    """Leave the block with a message if this build of OpenCV lacks the method `name`."""
    try:
        yield
    except MissingContribError as error:
        progress.log_message(f"Skipping {name}: {error}")


@dataclass(frozen=True)
class Accuracy:
    """Rows by method: recall by budget and IoU, recall by height, and the measures of detections."""

    proposers: dict[str, Row]
    heights: dict[str, Row]
    detectors: dict[str, Row]


def measure_accuracy(
    methods: Sequence[Method],
    dataset: Dataset,
    subset: str | Subset | None = None,
    progress: Progress = SILENT,
) -> Accuracy:
    """Score the methods on the frames of `dataset`, at their own size. Each frame is decoded once."""
    subset = find_subset(dataset, subset)
    predictors = {
        predictor for method in methods for predictor in (method.proposals, method.detections) if predictor
    }

    def predict_sample(sample: Sample) -> dict[Predictor, Boxes]:
        bgr = sample.image()
        return {predictor: predictor(bgr)[:SCORED_TOP] for predictor in predictors}

    frames = map_samples(predict_sample, dataset, f"Accuracy on {dataset.name}", progress)
    accuracy = Accuracy({}, {}, {})
    for method in methods:
        if method.proposals:
            overlaps = proposal_overlaps(dataset, [frame[method.proposals] for frame in frames], subset)
            accuracy.proposers[method.name] = {
                name: overlaps.recall(*arguments) for name, arguments in RECALLS.items()
            }
            accuracy.heights[method.name] = {
                f"{name} px ({people})": recall for name, (people, recall) in overlaps.by_height(100).items()
            }
        if method.detections:
            curve = miss_rate_curve(dataset, [frame[method.detections] for frame in frames], subset)
            row = accuracy.detectors[method.name] = {MISS_RATE: curve.miss_rate}
            if method.min_score is not None:
                point = curve.at_score(method.min_score)
                row |= {RECALL: point.recall, PRECISION: point.precision}
    return accuracy
