"""Training the cascade of HOG SVMs. Each one learns from the windows that the passes before it give."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from bingped.boxes import Boxes, geometry
from bingped.boxes.box_regression import ASPECT, DELTA_STD
from bingped.datasets import Sample
from bingped.errors import BingpedError
from bingped.evaluation.miss_rate import HIT, match_detections
from bingped.proposals.proposer import Proposer
from bingped.runtime.model_file import ModelFile
from bingped.runtime.parallel import map_in_threads
from bingped.svm.detector import Svm, SvmDetector
from bingped.svm.hog import MAX_FEATURE_VALUE, Pyramids, Window
from bingped.training.comparison import Comparison, Scorer, build_detection_scorer
from bingped.training.run import Run
from bingped.training.samples import TrainingSample, sample_positives
from bingped.training.svm.fitting import fit_components, fit_ridge
from bingped.training.trainer import Trainer


class Stage(NamedTuple):
    """One SVM of the cascade.

    It scores `window_count` windows of a 640x480 frame. A window is a positive example if it overlaps a
    person by the IoU `positive_iou` or more.
    """

    window: Window
    window_count: int
    components: int
    positive_iou: float


# Color features lower the miss rate on held-out Caltech videos. These window counts pay for their time.
STAGES = {
    "coarse": Stage(
        Window(rows=10, columns=6, pixels_per_cell=3, box_height=25, color_features=True), 480, 2, 0.5
    ),
    "fine": Stage(
        Window(rows=16, columns=8, pixels_per_cell=4, box_height=52, color_features=True), 80, 4, 0.6
    ),
    "finest": Stage(
        Window(
            rows=16,
            columns=8,
            pixels_per_cell=6,
            box_height=78,
            color_gradients=True,
            extra_cell_sizes=(8, 12),
            color_features=True,
        ),
        20,
        6,
        0.65,
    ),
}
# Four are worth a point of miss rate on validation images, for a twentieth of the time. More add little.
RESCORE_COUNT = 4
# The number of views in each round of mining. The first two rounds only bootstrap the cascade. Their
# negatives are too easy, so only the last three rounds are kept.
ROUND_VIEW_COUNTS = (600, 1200, 3000, 5000, 6000)
_RETAINED_ROUND_COUNT = 3
_BACKGROUND_IOU = 0.35  # A window with this IoU or more is not a negative, and trains the box regressor.
# The samples per view and SVM: windows on each person, the best-scoring negatives, and random negatives.
_POSITIVES_PER_BOX, _HARD_NEGATIVES, _RANDOM_NEGATIVES = 2, 7, 2
_CALIBRATION_IMAGES = 800
# These bound the memory and the time of fitting a regressor.
_BATCH_SIZE, _MAX_REGRESSION_SAMPLES = 2000, 40_000
# The fraction of the windows with the lowest margins that train no regressor.
_REGRESSION_DROP_FRACTION = 0.4
# Training stores each feature in one byte.
_FEATURE_UNIT = np.float32(MAX_FEATURE_VALUE / 255)


class _Examples(NamedTuple):
    """For N windows: (N, D) features, (N,) IoUs with a person, and (N, 4) box deltas towards that person.

    Features are kept as bytes and become floats one batch at a time, so that training needs little memory.
    """

    features: np.ndarray
    ious: np.ndarray
    targets: np.ndarray

    @classmethod
    def sample(
        cls,
        window: Window,
        view: TrainingSample,
        frame: Pyramids,
        ranked: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Choose among (N, 4) windows, given best first: a few near each person, and some negatives."""
        # The features ignore a window's width. So must the IoU, or no window would fit a wide pose.
        ranked = geometry.apply_aspect_ratio(ranked, ASPECT)
        overlaps = geometry.compute_pairwise_iou(ranked, geometry.apply_aspect_ratio(view.gt_boxes, ASPECT))
        ious = overlaps.max(axis=1, initial=0)
        negative_indices = np.flatnonzero(view.match_boxes(ranked).is_known & (ious < _BACKGROUND_IOU))
        selected_indices = [
            negative_indices[:_HARD_NEGATIVES],
            rng.permutation(negative_indices[_HARD_NEGATIVES:])[:_RANDOM_NEGATIVES],
        ]
        target_boxes = ranked.copy()
        for gt_box, gt_ious in zip(view.gt_boxes, overlaps.T, strict=True):
            is_candidate = (gt_ious >= _BACKGROUND_IOU) & (gt_ious == ious)
            selected_indices.append(sample_positives(is_candidate, gt_ious, _POSITIVES_PER_BOX, rng))
            target_boxes[is_candidate] = gt_box
        windows, target_boxes, ious = (
            array[np.concatenate(selected_indices)] for array in (ranked, target_boxes, ious)
        )
        shift = (
            geometry.compute_centers(target_boxes) - geometry.compute_centers(windows)
        ) / geometry.compute_heights(windows)[:, None]
        log_scales = np.log(geometry.compute_sizes(target_boxes) / geometry.compute_sizes(windows))
        features = np.rint(window.compute_features(frame, windows) / _FEATURE_UNIT).astype(np.uint8)
        return cls(features, ious, np.hstack([shift, log_scales]) / DELTA_STD)


def _fit_stage(stage: Stage, examples: Sequence[_Examples], rng: np.random.Generator) -> Svm:
    """Fit the stage's SVM and then its box regressor."""
    features, ious, targets = map(np.concatenate, zip(*examples, strict=True))
    positive_indices, negative_indices = (
        np.flatnonzero(ious >= stage.positive_iou),
        np.flatnonzero(ious < _BACKGROUND_IOU),
    )
    if not len(positive_indices):
        raise BingpedError(
            f"no positive samples: no window has IoU >= {stage.positive_iou} with a ground-truth box; "
            "are people 40 px or taller?"
        )
    if not len(negative_indices):
        raise BingpedError(
            f"no negative samples: no window has IoU < {_BACKGROUND_IOU} with all labelled boxes"
        )
    mirror, aspects = stage.window.mirror, targets[positive_indices, 2] - targets[positive_indices, 3]
    margins, biases = fit_components(
        features,
        float(_FEATURE_UNIT),
        positive_indices,
        aspects,
        negative_indices,
        mirror,
        stage.components,
        rng,
    )

    # The features of a seated or occluded person do not locate the box, and would bias the fit.
    regression_indices = rng.permutation(np.flatnonzero(ious >= _BACKGROUND_IOU))[:_MAX_REGRESSION_SAMPLES]
    parts = np.array_split(regression_indices, len(regression_indices) // _BATCH_SIZE + 1)
    slopes = (margins * _FEATURE_UNIT).astype(np.float32)
    scores = np.concatenate([(features[part] @ slopes.T + biases).max(axis=1) for part in parts])
    regression_indices = regression_indices[scores >= np.quantile(scores, _REGRESSION_DROP_FRACTION)]
    mean = features[regression_indices].mean(axis=0, dtype=np.float32) * _FEATURE_UNIT
    batches = np.array_split(regression_indices, len(regression_indices) // _BATCH_SIZE + 1)
    slopes, offsets = fit_ridge((features[b] * _FEATURE_UNIT - mean, targets[b], ious[b]) for b in batches)
    offsets = offsets - slopes @ mean
    sign = np.array([-1, 1, 1, 1])  # A mirror image must move the other way.
    slopes, offsets = (slopes + sign[:, None] * slopes[:, mirror]) / 2, offsets * (sign > 0)
    weights = np.ascontiguousarray(np.vstack([margins, slopes]), np.float32)
    return Svm(stage.window, weights, np.append(biases, offsets).astype(np.float32))


def train_svm(run: Run, proposer: str | Path = "paper") -> None:
    """Write an SVM detector for the windows of `proposer` to `run.output`."""
    loaded = Proposer.load(proposer)

    def train_model(trainer: Trainer) -> ModelFile:
        detector, samples = _train_cascade(trainer, loaded), trainer.validation_samples
        calibration_samples = samples[:: len(samples) // _CALIBRATION_IMAGES + 1]
        scored = map_in_threads(partial(_score_sample, detector), calibration_samples)
        detector = _calibrate_scores(
            detector, run.progress.track(scored, "Calibration", len(calibration_samples))
        )
        return detector.to_file()

    def build_scorer(path: Path) -> Scorer:
        return build_detection_scorer(SvmDetector.load(path), SvmDetector.min_score)

    run.execute("svm", {"views": ROUND_VIEW_COUNTS}, train_model, False, Comparison(build_scorer, None, 0))


def _train_cascade(trainer: Trainer, proposer: Proposer) -> SvmDetector:
    """In each round, mine examples from new random views with the cascade so far, and fit all SVMs again."""
    passes, rng = (
        [(name, stage.window_count) for name, stage in STAGES.items()],
        trainer.context.create_rng("SVM"),
    )
    detector = SvmDetector(proposer, {}, passes, rescore_count=RESCORE_COUNT)
    rounds: deque[list[list[_Examples]]] = deque(maxlen=_RETAINED_ROUND_COUNT)
    for index, views in enumerate(ROUND_VIEW_COUNTS):
        count = min(views, 2 * len(trainer.views.samples))
        name = f"SVM, round {index + 1} of {len(ROUND_VIEW_COUNTS)}"
        rounds.append(list(trainer.map_training(name, count, partial(_mine_examples, detector))))
        by_stage = zip(STAGES.items(), zip(*chain(*rounds), strict=True), strict=True)
        detector = replace(
            detector, svms={key: _fit_stage(stage, examples, rng) for (key, stage), examples in by_stage}
        )
    return detector


def _mine_examples(detector: SvmDetector, view: TrainingSample, rng: np.random.Generator) -> list[_Examples]:
    """A view's examples for each stage."""
    frame = Pyramids(view.image)
    xyxy = detector.propose_windows(frame)
    if detector.svms:
        first = detector.run_first_pass(frame, xyxy)
        passes = [(xyxy, first), *detector.run_later_passes(frame, first)]
        ranked = [Boxes(windows, detections.scores).sort_by_score().xyxy for windows, detections in passes]
    else:  # In the first round no SVM can rank or correct the windows yet.
        ranked = [np.concatenate([rng.permutation(xyxy), view.gt_boxes])] * len(STAGES)
    stages = zip(STAGES.values(), ranked, strict=True)
    return [_Examples.sample(stage.window, view, frame, windows, rng) for stage, windows in stages]


def _score_sample(detector: SvmDetector, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The margins of a frame's detections, and which of them are people."""
    view = TrainingSample.from_sample(sample)
    detections = detector(view.image, min_score=0)
    known, hits = (
        view.match_boxes(detections.xyxy).is_known,
        match_detections(detections.xyxy, view.gt_boxes, view.ignore_boxes) == HIT,
    )
    return logit(detections.scores[known].clip(1e-6, 1 - 1e-6)), hits[known]


def _calibrate_scores(detector: SvmDetector, scored: Iterable[tuple[np.ndarray, np.ndarray]]) -> SvmDetector:
    """Platt scaling. With too few hits or false positives, a margin of 0 keeps the score 0.5."""
    margins, hits = map(np.concatenate, zip(*scored, strict=True))
    if min(hits.sum(), (~hits).sum()) < 10:
        return detector
    curve = LogisticRegression().fit(margins[:, None], hits)
    slope, offset = float(curve.coef_[0, 0]), float(curve.intercept_[0])
    return replace(detector, slope=slope, offset=offset) if slope > 0 else detector
